"""What training needs to know about one kind of bundle."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from torch import Tensor

from preread_inference.decision import Decision, Floats
from preread_inference.errors import OperatorError
from preread_inference.imaging.geometry import Box, Pixels
from preread_inference.preprocessing import Layout
from preread_training.augmentation import Batch, augment
from preread_training.calibration import fit_decision, presence_accuracy, presence_auc
from preread_training.datasets import Row
from preread_training.examples import Example, box_mask
from preread_training.labels import Label
from preread_training.losses import box_loss, grade_loss
from preread_training.recipe import Augmentation, DecisionRecipe, Fitting, Recipe

_MOVES = {"crop", "shift", "rotation_degrees", "right_angles", "mirror", "intensity"}


class Task:
    """As it stands: a radiograph with one label, by name."""

    labels: tuple[str, ...]
    sides = 1
    column: str
    """The manifest's column, beside `label`, that holds it."""
    synonyms: Mapping[str, str] = {}
    changes = frozenset({"clahe", "histogram_swap", "surround_swap"})
    """The keys of `[augmentation]` that apply, beside those that always do."""
    in_hu = False
    graded = True
    """Label 0 is the absence of a finding, and the others are its grades."""

    def label(self, cells: Mapping[str, str]) -> Label | None:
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

    def check(self, recipe: Recipe) -> None:
        """Refuse what would teach a wrong label, or would silently do nothing."""
        if recipe.augmentation.right_angles and self.sides > 1:
            raise OperatorError("augmentation.right_angles: a turned film has no left and right")
        for key in recipe.augmentation.model_dump(exclude_defaults=True).keys() - _MOVES - self.changes:
            raise OperatorError(f"augmentation.{key}: it does not apply to {recipe.analysis}")
        if recipe.decision.combination == "majority" and len(recipe.members) < 2:
            raise OperatorError("decision.combination: a majority takes at least two members")
        for member in recipe.members:
            if bool(member.windows_hu) != (self.in_hu and member.layout is not Layout.TEXTURE):
                raise OperatorError("members.windows_hu: a network needs it for CT pictures, and only then")

    def caveat(self, rows: Sequence[Row], recipe: Recipe) -> str | None:
        """What every result of a bundle that was trained on these rows has to say."""
        return None

    def stratum(self, row: Row) -> str:
        """Validation takes its share of the patients of each."""
        return str(row.label.worst)

    def examples(self, row: Row, recipe: Recipe, rng: np.random.Generator) -> Iterator[Example]:
        film = row.open()
        square = recipe.preprocessing.square(film)
        yield Example(square, row.label, box_mask(row.label.box, film.field, len(square)))
        for pixels, label in self.derived(square, row.label, rng):
            yield Example(pixels, label)

    def augment(self, batch: Sequence[Example], recipe: Augmentation, rng: np.random.Generator) -> Batch:
        return augment(batch, recipe, rng)

    def loss(
        self, logits: Tensor, maps: Tensor, masks: Tensor, labels: list[Label], fitting: Fitting
    ) -> Tensor:
        """`logits`, `maps` and `masks` all start with the axes [images, sides]."""
        loss = grade_loss(logits, labels, fitting.loss)
        boxed = [index for index, label in enumerate(labels) if label.box]
        if fitting.box_weight and boxed:
            sides = [labels[index].box_side for index in boxed]
            loss += fitting.box_weight * box_loss(maps[boxed, sides], masks[boxed, sides]) / len(labels)
        return loss

    def figures(self, classes: Floats, labels: Sequence[Label]) -> dict[str, float]:
        """For the log, on validation images. A member's `AUC` and `accuracy` go into the bundle."""
        return {"AUC": presence_auc(classes, labels), "accuracy": presence_accuracy(classes, labels)}

    def decision(self, classes: Floats, labels: Sequence[Label], recipe: DecisionRecipe) -> Decision:
        return fit_decision(classes, labels, recipe)

    def derived(
        self, square: Pixels, label: Label, rng: np.random.Generator
    ) -> Iterator[tuple[Pixels, Label]]:
        """Further examples that can be made from a real one."""
        return iter(())


def box_in(cells: Mapping[str, str], column: str) -> Box:
    try:
        x, y, width, height = map(float, cells[column].split())
    except ValueError:
        raise ValueError(f"{column} '{cells[column]}' is not four numbers with spaces between them") from None
    return Box(x, y, x + width, y + height)


YES_NO = {"0": False, "0.0": False, "no": False, "false": False} | {
    "1": True,
    "1.0": True,
    "yes": True,
    "true": True,
}
