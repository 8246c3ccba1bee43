"""The statistics that give each figure its n and a 95% interval."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest, rankdata

from preread_inference.bundle import Figure
from preread_inference.figures import TITLES
from preread_training.cases import Case

CALIBRATION_BINS = 5
_RESAMPLES = 1000

Array = NDArray[Any]


def share(hits: Sequence[bool] | Array) -> Figure | None:
    """With Wilson's interval: a bootstrap of 11 hits in 11 would claim certainty."""
    if not (n := len(hits)):
        return None
    count = int(np.sum(hits))
    low, high = binomtest(count, n).proportion_ci(method="wilson")
    return figure_of(count / n, low, high, n)


def bootstrap(cases: Sequence[Case], statistic: Callable[..., Any], *columns: Array) -> Figure | None:
    """Resamples patients, because the films of one patient are alike."""
    patients = np.array([case.row.patient_key for case in cases])
    groups = [np.flatnonzero(patients == patient) for patient in np.unique(patients)]
    rng = np.random.default_rng(0)
    with warnings.catch_warnings(action="ignore"):
        value = statistic(*columns)
        if not np.isfinite(value):
            return None
        draws = (rng.integers(len(groups), size=len(groups)) for _ in range(_RESAMPLES))
        samples = (np.concatenate([groups[index] for index in draw]) for draw in draws)
        values = [statistic(*(column[sample] for column in columns)) for sample in samples]
    low, high = np.nanpercentile(values, [2.5, 97.5])
    return figure_of(value, low, high, len(cases))


def auc(truth: Array, score: Array) -> float:
    """From ranks (Mann-Whitney), which is quick enough to resample. NaN without both classes."""
    positives, negatives = truth.sum(), (~truth).sum()
    return float((rankdata(score)[truth].sum() - positives * (positives + 1) / 2) / (positives * negatives))


def balanced_accuracy(truth: Array, called: Array) -> float:
    return float(np.mean([np.mean(called[truth == grade] == grade) for grade in np.unique(truth)]))


def calibration_bins(truth: Array, chance: Array) -> list[tuple[float, float, int]]:
    """Mean probability, share with the finding and count, for each bin that has films."""
    bins = np.minimum((chance * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    masks = (bins == index for index in np.unique(bins))
    return [(float(chance[mask].mean()), float(truth[mask].mean()), int(mask.sum())) for mask in masks]


def figure_of(value: float, low: float, high: float, n: int) -> Figure:
    return Figure(value=round(float(value), 4), low=round(float(low), 4), high=round(float(high), 4), n=n)


def in_order(figures: dict[str, Figure | None]) -> dict[str, Figure]:
    return {name: figure for name in TITLES if (figure := figures.get(name))}
