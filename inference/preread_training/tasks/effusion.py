"""Effusion labels: from as little as present or absent, up to a grade and a box for each side."""

from collections.abc import Mapping
from typing import TypeVar

from preread_inference.analyses.pleural_effusion import PleuralEffusion
from preread_training.labels import Label
from preread_training.tasks.base import YES_NO, Task, box_in

T = TypeVar("T")

_SIDES = ("right", "left")
_AFFECTED = {"right": (True, False), "left": (False, True), "bilateral": (True, True), "none": (False, False)}


class EffusionTask(Task):
    labels = PleuralEffusion.labels
    sides = len(_SIDES)
    column = "grade"

    def label(self, cells: Mapping[str, str]) -> Label:
        cells = {**cells, **self._columns_of(cells.get("label", ""))}
        top = len(self.labels) - 1
        # Each filled cell narrows the range of grades of the film, or of a side.
        worst, ceiling = 0, top
        if value := cells.get("effusion"):
            worst, ceiling = (1, top) if _choice(YES_NO, value, "effusion") else (0, 0)
        if value := cells.get("grade"):
            worst, ceiling = max(worst, self.index(value)), min(ceiling, self.index(value))
        low, high = [0, 0], [ceiling, ceiling]
        for index, side in enumerate(_SIDES):
            if value := cells.get(f"grade_{side}"):
                low[index], high[index] = self.index(value), min(ceiling, self.index(value))
            if value := cells.get("side"):
                if _choice(_AFFECTED, value, "side")[index]:
                    low[index] = max(low[index], 1)
                else:
                    high[index] = 0
        worst = max(worst, *low)
        if worst > max(high) or low[0] > high[0] or low[1] > high[1]:
            raise ValueError("effusion, grade, side, grade_right and grade_left contradict each other")
        if worst == 0 < max(high):
            raise ValueError("no label: fill 'effusion', 'grade', or both 'grade_right' and 'grade_left'")
        if not cells.get("box_xywh"):
            return Label(tuple(low), tuple(high), worst)
        box_side = _choice({"right": 0, "left": 1}, cells.get("box_side", ""), "box_side")
        return Label(tuple(low), tuple(high), worst, box_in(cells, "box_xywh"), box_side)

    def _columns_of(self, label: str) -> dict[str, str]:
        """A label in one word, as in a folder's name: `small`, `right-small` or `right-small_left-large`."""
        if not label:
            return {}
        if not label.startswith(_SIDES):
            return {"grade": label}
        grades = dict.fromkeys(_SIDES, "none")
        for part in label.split("_"):
            side, _, grade = part.partition("-")
            _choice(grades, side, "side")
            grades[side] = self.labels[self.index(grade)]
        return {f"grade_{side}": grade for side, grade in grades.items()}


def _choice(choices: Mapping[str, T], value: str, column: str) -> T:
    if value not in choices:
        raise ValueError(f"{column} '{value}' is not one of {', '.join(choices)}")
    return choices[value]
