"""View labels, and the wrong pictures that can be made from a right one."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from preread_inference.decision import Decision, Floats
from preread_inference.imaging.geometry import Pixels, resample
from preread_inference.preprocessing import stretch
from preread_inference.views import View
from preread_training.labels import Label
from preread_training.recipe import DecisionRecipe
from preread_training.simulation.film import collimate
from preread_training.tasks.base import Task


class ViewTask(Task):
    labels = tuple(map(str, View))
    column = "category"
    graded = False
    synonyms = dict.fromkeys(("other-body-part", "not-a-radiograph", "skull-frontal"), View.OTHER)

    def label(self, cells: Mapping[str, str]) -> Label | None:
        return super().label({self.column: cells.get("view", ""), **cells})

    def decision(self, classes: Floats, labels: Sequence[Label], recipe: DecisionRecipe) -> Decision:
        # Views are not grades of one finding: all that is decided is how sure a view must be to be read.
        return Decision(threshold=recipe.threshold or 0.5)

    def derived(
        self, square: Pixels, label: Label, rng: np.random.Generator
    ) -> Iterator[tuple[Pixels, Label]]:
        def labelled(pixels: Pixels, view: View) -> tuple[Pixels, Label]:
            return pixels, Label.exactly(self.index(view))

        mirrored = square[:, ::-1]
        either = (square, mirrored)[rng.integers(2)]
        match View(self.labels[label.worst]):
            case View.CHEST_FRONTAL:
                yield labelled(mirrored, View.CHEST_MIRRORED)
                turns = int(rng.integers(4))
                yield labelled(np.rot90(either, turns) if turns else 1 - either, View.CHEST_MISDISPLAYED)
                if rng.random() < 0.3:
                    yield labelled(_fragment(either, rng), View.OTHER)
                if rng.random() < 0.1:
                    yield labelled(_texture(len(square), rng), View.OTHER)
            case View.CHEST_LATERAL:
                yield mirrored, label
            case View.WATERS:
                if rng.random() < 0.3:
                    turns = int(rng.integers(4))
                    yield labelled(np.rot90(either, turns) if turns else 1 - either, View.OTHER)
            case View.OTHER:
                # Else a round cone, or a white border, would pass for a Waters' view.
                yield collimate(np.ascontiguousarray(either), rng), label
                yield mirrored, label
                yield labelled(np.rot90(either, int(rng.integers(1, 4))), View.OTHER)
                yield labelled(1 - either, View.OTHER)


def _fragment(chest: Pixels, rng: np.random.Generator) -> Pixels:
    """A shoulder, one side's ribs, the spine or the upper abdomen: films that show part of a chest."""
    size = len(chest)
    left, top, right, bottom = (
        (0, 0, 0.5, 0.5),
        (0, 0.05, 0.52, 0.95),
        (0.33, 0, 0.67, 1),
        (0.05, 0.66, 0.95, 1),
    )[rng.integers(4)]
    part = chest[round(top * size) : round(bottom * size), round(left * size) : round(right * size)]
    return stretch(resample(part, size, size))


def _texture(size: int, rng: np.random.Generator) -> Pixels:
    """Noise, an unexposed plate's shading, or speckle in the fan of an ultrasound probe."""
    coarse = int(rng.integers(2, 12))
    shading = stretch(resample(rng.random((coarse, coarse), np.float32), size, size))
    speckle = resample(rng.rayleigh(size=(size, size // 2)).astype(np.float32), size, size)
    pixels = (rng.random() + shading) * (1 + rng.random() * speckle)
    if rng.random() < 0.5:
        y, x = np.mgrid[0 : 1 : size * 1j, -0.5 : 0.5 : size * 1j]
        y += rng.uniform(0, 0.3)
        pixels *= (np.abs(np.arctan2(x, y)) < rng.uniform(0.5, 0.8)) & (np.hypot(x, y) < y.max())
    return stretch(pixels.astype(np.float32))
