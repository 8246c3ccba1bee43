"""Body region and contrast of one CT slice."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from preread_inference.bundle import Window
from preread_inference.decision import Decision, Floats
from preread_inference.imaging.geometry import Pixels
from preread_inference.regions import LABELS, NO_REGION, PHASES, REGIONS, contrast_odds, region_chances
from preread_training import sections
from preread_training.augmentation import Batch
from preread_training.calibration import fit_scaling
from preread_training.datasets import Row
from preread_training.examples import Example
from preread_training.labels import Label
from preread_training.recipe import Augmentation, DecisionRecipe, Recipe
from preread_training.simulation.enhancement import enhanced
from preread_training.simulation.limbs import limb_section
from preread_training.tasks.base import YES_NO, Task

PICTURE_WINDOW = (-160.0, 240.0)
"""What an 8-bit picture is taken to show: the usual soft-tissue window."""
_BRAIN_WINDOW, _BONE_WINDOW, _LUNG_WINDOW = (-5.0, 85.0), (-500.0, 1300.0), (-1300.0, 200.0)


def region_of(label: Label) -> int:
    """0 for none, then as in REGIONS from 1."""
    return (label.worst + 1) // 2


def contrast_of(label: Label) -> bool | None:
    return label.worst % 2 == 0 if label.present and label.grade is not None else None


class CtRegionTask(Task):
    labels = LABELS
    column = "region"
    changes = frozenset({"rewindow", "coarsen", "enhancement", "simulated"})
    in_hu = True
    graded = False

    def label(self, cells: Mapping[str, str]) -> Label:
        region, _, phase = (cells.get("label") or cells.get("region", "")).partition("-")
        if region == NO_REGION:
            return Label.exactly(0)
        if region not in REGIONS:
            raise ValueError(f"region '{region}' is not one of {', '.join([*REGIONS, NO_REGION])}")
        plain = self.index(f"{region}-plain")
        phase = phase or cells.get("contrast", "")
        if phase in ("", "unknown"):
            return Label((plain,), (plain + 1,), plain)
        if phase not in (*PHASES, *YES_NO):
            raise ValueError(f"contrast '{phase}' is not one of plain, contrast, unknown")
        return Label.exactly(plain + YES_NO.get(phase, phase == "contrast"))

    def stratum(self, row: Row) -> str:
        return f"{row.cells.get('source', '')}/{contrast_of(row.label)}"

    def examples(self, row: Row, recipe: Recipe, rng: np.random.Generator) -> Iterator[Example]:
        size, section = recipe.preprocessing.size_px, sections.open_section(row, PICTURE_WINDOW)
        yield Example(section.square(size), row.label, windowed=section.windowed)
        for _ in range(rng.poisson(recipe.augmentation.simulated)):
            yield Example(limb_section(rng).square(size), Label.exactly(0))

    def augment(self, batch: Sequence[Example], recipe: Augmentation, rng: np.random.Generator) -> Batch:
        changed = [_changed(example, recipe, rng) for example in batch]
        squares = sections.moved([square for square, _ in changed], recipe, rng, "border")
        return squares, np.zeros_like(squares), [label for _, label in changed]

    def figures(self, classes: Floats, labels: Sequence[Label]) -> dict[str, float]:
        real = np.array([label.present for label in labels])
        regions = region_chances(classes[:, 0]).argmax(axis=1) == [region_of(label) for label in labels]
        odds, truth = _known_contrast(classes, labels)
        return {"accuracy": float(regions[real].mean()), "contrast": float(((odds > 0) == truth).mean())}

    def decision(self, classes: Floats, labels: Sequence[Label], recipe: DecisionRecipe) -> Decision:
        """The bundle's scaling and threshold are those of contrast."""
        return fit_scaling(*_known_contrast(classes, labels), recipe)


def _known_contrast(classes: Floats, labels: Sequence[Label]) -> tuple[Floats, np.typing.NDArray[np.bool_]]:
    known = [index for index, label in enumerate(labels) if contrast_of(label) is not None]
    return contrast_odds(classes[known, 0]), np.array([contrast_of(labels[index]) for index in known], bool)


def _changed(example: Example, recipe: Augmentation, rng: np.random.Generator) -> tuple[Pixels, Label]:
    """Spread windows and resolutions over all labels: in the public data they give the source away."""
    square, label = example.square, example.label
    region = (NO_REGION, *REGIONS)[region_of(label)]
    if example.windowed:
        square = sections.rewindowed(
            square, _near(PICTURE_WINDOW, 0.5 * recipe.intensity, rng), PICTURE_WINDOW
        )
    elif contrast_of(label) is False and rng.random() < recipe.enhancement:
        square, label = enhanced(square, region, rng), Label.exactly(label.worst + 1)
    if rng.random() < recipe.coarsen:
        square = sections.coarsened(
            square, int(rng.integers(40, 64) if region in REGIONS[:2] else rng.integers(72, 110))
        )
    square = sections.rescanned(square, recipe.intensity, rng)
    if not example.windowed and rng.random() < recipe.rewindow:
        other = {"brain": _BRAIN_WINDOW, "chest": _LUNG_WINDOW}.get(region, PICTURE_WINDOW)
        shown = (PICTURE_WINDOW, other, _BONE_WINDOW)[rng.choice(3, p=[0.6, 0.3, 0.1])]
        square = sections.rewindowed(square, _near(shown, 1, rng), PICTURE_WINDOW)
    return square, label


def _near(window: Window, strength: float, rng: np.random.Generator) -> Window:
    width = (window[1] - window[0]) * np.exp(strength * rng.uniform(-0.35, 0.35))
    centre = sum(window) / 2 + strength * width * rng.uniform(-0.1, 0.1)
    return centre - width / 2, centre + width / 2
