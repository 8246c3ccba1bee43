"""The labels of a CT slice, and how a run of slices becomes regions in anatomical order."""

import numpy as np
from numpy.typing import NDArray

from preread_inference.decision import Floats, log_odds

REGIONS = ("brain", "neck", "chest", "abdomen", "pelvis")
PHASES = ("plain", "contrast")
NO_REGION = "none"
LABELS = (NO_REGION, *(f"{region}-{phase}" for region in REGIONS for phase in PHASES))

# No one slice may outvote its neighbours, however sure the networks are.
_LEAST_CHANCE = 0.01
_COST_OF_A_BOUNDARY = 0.3
_COST_OF_A_SKIPPED_REGION = 6.0


def region_chances(classes: Floats) -> Floats:
    """[..., labels] to the chance of no region, then of each one."""
    return np.concatenate([classes[..., :1], classes[..., 1::2] + classes[..., 2::2]], axis=-1)


def contrast_odds(classes: Floats) -> Floats:
    """The log-odds of enhancement, whatever the region."""
    plain, enhanced = classes[..., 1::2].sum(axis=-1), classes[..., 2::2].sum(axis=-1)
    return log_odds(enhanced / (plain + enhanced + 1e-12))


def in_anatomical_order(chances: Floats) -> NDArray[np.intp]:
    """The likeliest state of each slice from the head down, by Viterbi's algorithm.

    `chances` is as from `region_chances`. State 0 is above the head, 1 to 5 are the regions and 6 is below
    the pelvis. A state never falls.
    """
    costs = -np.log(np.column_stack([chances, chances[:, 0]]) + _LEAST_CHANCE)
    states = np.arange(costs.shape[1])
    steps = states - states[:, None]
    moves = np.where(steps > 0, _COST_OF_A_BOUNDARY + _COST_OF_A_SKIPPED_REGION * (steps - 1), 0)
    moves[steps < 0] = np.inf
    total, origins = costs[0], []
    for cost in costs[1:]:
        ways = total[:, None] + moves
        origins.append(ways.argmin(axis=0))
        total = ways.min(axis=0) + cost
    path = [int(total.argmin())]
    for origin in reversed(origins):
        path.append(int(origin[path[-1]]))
    return np.array(path[::-1])
