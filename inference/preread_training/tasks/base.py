"""What training needs to know about one kind of bundle."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from preread_inference.decision import Decision, Floats
from preread_inference.imaging.geometry import Pixels
from preread_training.calibration import fit_decision
from preread_training.labels import Label
from preread_training.recipe import DecisionRecipe


class Task:
    """One label for each film, by name."""

    labels: tuple[str, ...]
    sides = 1
    column: str
    """The manifest's column, beside `label`, that holds it."""
    synonyms: Mapping[str, str] = {}

    def label(self, cells: Mapping[str, str]) -> Label:
        """Read one row, whose names and values are in lower case. Raises ValueError with the cause."""
        value = cells.get("label") or cells.get(self.column)
        if not value:
            raise ValueError(f"no label: fill the column 'label' or '{self.column}'")
        return Label.exactly(self.index(value))

    def index(self, value: str) -> int:
        name = self.synonyms.get(value, value)
        if name not in self.labels:
            raise ValueError(f"'{value}' is not one of {', '.join([*self.labels, *self.synonyms])}")
        return self.labels.index(name)

    def decision(self, classes: Floats, labels: Sequence[Label], recipe: DecisionRecipe) -> Decision:
        return fit_decision(classes, labels, recipe)

    def derived(
        self, square: Pixels, label: Label, rng: np.random.Generator
    ) -> Iterator[tuple[Pixels, Label]]:
        """Further examples that can be made from a real one."""
        return iter(())


YES_NO = {"0": False, "0.0": False, "no": False, "false": False} | {
    "1": True,
    "1.0": True,
    "yes": True,
    "true": True,
}
