"""The state of each maxillary sinus on a Waters' view, and the locator that finds the two."""

import logging
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from torch import Tensor

from preread_inference.analyses.sinusitis import Sinusitis
from preread_inference.decision import Decision, Floats
from preread_inference.errors import DeclinedError
from preread_inference.imaging.geometry import Box
from preread_inference.patch import WHOLE_FILM_PX, locate, padded, patch
from preread_inference.runtime import Session
from preread_inference.views import View
from preread_training.calibration import fit_decision
from preread_training.datasets import Row
from preread_training.examples import Example, box_mask
from preread_training.labels import Label
from preread_training.losses import outline_loss
from preread_training.recipe import DecisionRecipe, Fitting, Recipe
from preread_training.tasks.base import Task, box_in

log = logging.getLogger(__name__)

_SIDES = ("right", "left")
_UNGRADED = "sinusitis"
_SUMMARIES = {
    "normal": ("normal", "normal"),
    "right": (_UNGRADED, "normal"),
    "left": ("normal", _UNGRADED),
    "bilateral": (_UNGRADED, _UNGRADED),
}


class SinusitisTask(Task):
    labels = Sinusitis.labels
    sides = len(_SIDES)
    changes = frozenset({"clahe", "histogram_swap"})

    def __init__(self, locator: Session | None = None) -> None:
        self._locator = locator

    def label(self, cells: Mapping[str, str]) -> Label | None:
        if cells.get("view") not in (None, "", View.WATERS):
            return None
        top, states = len(self.labels) - 1, [cells.get(side, "") for side in _SIDES]
        if not any(states):
            if (summary := cells.get("label", "")) == _UNGRADED:
                return Label((0, 0), (top, top), 1)
            if summary not in _SUMMARIES:
                known = ", ".join([*_SUMMARIES, _UNGRADED])
                raise ValueError(f"no label: fill 'right' and 'left', or 'label' with one of {known}")
            states = list(_SUMMARIES[summary])
        ranges = [
            {"": (0, top), _UNGRADED: (1, top)}.get(state)
            or (self.index(state.replace(" ", "_").replace("-", "_")),) * 2
            for state in states
        ]
        low, high = zip(*ranges, strict=True)
        if not all(cells.get(f"box_{side}") for side in _SIDES):
            return Label(low, high, max(low))
        organs = tuple(box_in(cells, f"box_{side}") for side in _SIDES)
        worse = int(np.argmax(low))
        return Label(low, high, max(low), organs[worse] if max(low) else None, worse, organs)

    def stratum(self, row: Row) -> str:
        return f"{row.cells.get('source', '')}/{row.label.worst}"

    def caveat(self, rows: Sequence[Row], recipe: Recipe) -> str | None:
        simulated = [row.simulated for row in rows]
        if all(simulated):
            return "This model was trained on simulated films only, made from head CT."
        return "This model was trained in part on simulated films." if any(simulated) else None

    def examples(self, row: Row, recipe: Recipe, rng: np.random.Generator) -> Iterator[Example]:
        assert self._locator is not None
        film = row.open()
        try:
            square, frame = patch(film, locate(film, self._locator), recipe.preprocessing.size_px)
        except DeclinedError as error:
            log.warning("%s is left out: %s", row.path, error)
        else:
            yield Example(square, row.label, box_mask(row.label.box, frame, len(square)))

    def decision(self, classes: Floats, labels: Sequence[Label], recipe: DecisionRecipe) -> Decision:
        # A fluid level does not lie between thickening and opacification, so there is no scale to cut.
        return fit_decision(classes, labels, recipe).model_copy(update={"grade_cuts": ()})


class LocatorTask(Task):
    labels = ("elsewhere", "sinuses")

    def examples(self, row: Row, recipe: Recipe, rng: np.random.Generator) -> Iterator[Example]:
        right, left = row.label.organs
        both = Box(right.left, min(right.top, left.top), left.right, max(right.bottom, left.bottom))
        square, frame = padded(row.open())
        yield Example(square, Label.exactly(1), box_mask(both, frame, WHOLE_FILM_PX))

    def loss(
        self, logits: Tensor, maps: Tensor, masks: Tensor, labels: list[Label], fitting: Fitting
    ) -> Tensor:
        return outline_loss(maps[:, 0], masks[:, 0])

    def figures(self, classes: Floats, labels: Sequence[Label]) -> dict[str, float]:
        return {}
