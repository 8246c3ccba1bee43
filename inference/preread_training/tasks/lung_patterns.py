"""The pattern of one square ROI of lung."""

from collections.abc import Iterator, Sequence

import numpy as np

from preread_inference.analyses.lung_patterns import LungPatterns
from preread_inference.decision import Decision, Floats
from preread_inference.errors import OperatorError
from preread_inference.imaging.geometry import Pixels
from preread_training import sections
from preread_training.augmentation import Batch
from preread_training.datasets import Row
from preread_training.examples import Example
from preread_training.figures import balanced_accuracy
from preread_training.labels import Label
from preread_training.recipe import Augmentation, DecisionRecipe, Recipe
from preread_training.simulation.lung_patterns import painted
from preread_training.tasks.base import Task

PICTURE_WINDOW = (-1250.0, 250.0)
"""What an 8-bit picture is taken to show: a lung window with centre -500 and width 1500."""


class LungPatternsTask(Task):
    labels = LungPatterns.labels
    column = "pattern"
    changes = frozenset({"rewindow", "simulated"})
    in_hu = True
    graded = False

    def index(self, value: str) -> int:
        return super().index(value.replace(" ", "_").replace("-", "_"))

    def caveat(self, rows: Sequence[Row], recipe: Recipe) -> str | None:
        if not recipe.augmentation.simulated:
            return None
        unseen = [
            name.replace("_", " ")
            for index, name in enumerate(self.labels)
            if all(row.label.worst != index for row in rows)
        ]
        never = f" It has seen no real {' or '.join(unseen)}." if unseen else ""
        return f"This model was trained mostly on simulated patterns.{never}"

    def examples(self, row: Row, recipe: Recipe, rng: np.random.Generator) -> Iterator[Example]:
        return self.real_and_simulated(
            row, recipe.preprocessing.size_px, round(recipe.augmentation.simulated), rng
        )

    def real_and_simulated(
        self, row: Row, size_px: int, each: int, rng: np.random.Generator
    ) -> Iterator[Example]:
        """The row's ROI and, if it is normal lung in HU, `each` simulations of every pattern in it."""
        section = sections.open_section(row, PICTURE_WINDOW)
        if section.hu.shape != (size_px, size_px):
            raise OperatorError(f"{row.path}: an ROI must be {size_px} by {size_px} pixels")
        yield Example(section.hu, row.label, windowed=section.windowed)
        for index, name in enumerate(() if row.label.present or section.windowed else self.labels):
            for _ in range(each):
                yield Example(painted(section.hu, name, rng), Label.exactly(index), extra_set="simulated")

    def augment(self, batch: Sequence[Example], recipe: Augmentation, rng: np.random.Generator) -> Batch:
        squares = [
            _changed(square, recipe, rng)
            for square in sections.moved([each.square for each in batch], recipe, rng, "reflection")
        ]
        return np.stack(squares), np.zeros_like(squares), [each.label for each in batch]

    def figures(self, classes: Floats, labels: Sequence[Label]) -> dict[str, float]:
        truth = np.array([label.worst for label in labels])
        return {"accuracy": balanced_accuracy(truth, classes[:, 0].argmax(axis=1))}

    def decision(self, classes: Floats, labels: Sequence[Label], recipe: DecisionRecipe) -> Decision:
        # The likeliest pattern is called. Validation is mostly simulated, so calibration would mean little.
        return Decision()


def _changed(square: Pixels, recipe: Augmentation, rng: np.random.Generator) -> Pixels:
    # Lung kernels are far sharper and noisier than those for soft tissue.
    square = sections.rescanned(square, recipe.intensity * rng.choice((1, 1, 2.5)), rng).clip(-1024)
    if rng.random() >= recipe.rewindow:
        return square
    return sections.rewindowed(square, (rng.uniform(-1400, -1100), rng.uniform(0, 400)), PICTURE_WINDOW)
