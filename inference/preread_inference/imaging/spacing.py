"""What the positions of a run of slices say."""

from collections.abc import Iterable, Sequence

import numpy as np

# A step that holds for this many slices is a slice thickness, not slices that are missing.
_STEADY_STEPS = 3


def has_gap(positions_mm: Iterable[float]) -> bool:
    """A gap is a brief run of steps much longer than those on either side of it."""
    runs: list[list[float]] = []
    for step in np.diff(np.unique(np.round(list(positions_mm), 2))):
        if runs and abs(step - runs[-1][0]) <= 0.15 * runs[-1][0]:
            runs[-1].append(step)
        else:
            runs.append([step])
    for index, run in enumerate(runs):
        neighbours = [other[0] for other in runs[max(0, index - 1) : index] + runs[index + 1 : index + 2]]
        if neighbours and len(run) < _STEADY_STEPS and run[0] > 1.6 * max(neighbours):
            return True
    return False


def spread(positions_mm: Sequence[float], step_mm: float, least: int = 2, most: int = 200) -> list[int]:
    """The indices of slices about `step_mm` apart, with the first and the last. Positions are in order."""
    along = np.abs(np.array(positions_mm) - positions_mm[0])
    wanted = np.linspace(0, along[-1], int(np.clip(np.ceil(along[-1] / step_mm) + 1, least, most)))
    nearest = np.rint(np.interp(wanted, along, np.arange(len(along))))
    return sorted(set(nearest.astype(int).tolist()))
