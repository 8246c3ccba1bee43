"""The figures of a set of cases, each with its n and a 95% interval."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binomtest, rankdata
from sklearn.metrics import cohen_kappa_score

from preread_inference.bundle import Figure
from preread_inference.views import View
from preread_training.cases import Case

TITLES = {
    "declined": "Declined before the analysis, and in no other figure",
    "auc": "Finding present: AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "flagged": "Flagged, in a set without the finding",
    "accuracy": "Accuracy, present or absent",
    "referred": "Referred (needs review)",
    "accuracy_unreferred": "Accuracy on the films not referred",
    "ppv_at_0.1_percent": "Positive predictive value at 0.1% prevalence",
    "ppv_at_1_percent": "Positive predictive value at 1% prevalence",
    "brier": "Brier score",
    "calibration_error": "Expected calibration error, 5 bins",
    "grade_accuracy": "Grades: accuracy",
    "balanced_accuracy": "Grades: balanced accuracy",
    "quadratic_kappa": "Grades: quadratic kappa",
    "severity_rank_correlation": "Severity score against grade: Spearman",
    "side": "Likelier side is the labelled one, one-sided cases",
    "peak_in_box": "Heatmap peak in the box, one-sided cases",
    "wrong_views_declined": "Wrong views declined",
    "frontal_chests_kept": "Frontal chests kept",
    "taken_for_mirrored": "Frontal chests taken for mirrored",
}
CALIBRATION_BINS = 5
_RESAMPLES = 1000

Array = NDArray[Any]


def of_findings(all_cases: Sequence[Case]) -> dict[str, Figure]:
    cases = [case for case in all_cases if not case.declined]
    truth = np.array([case.label.present for case in cases], bool)
    called = np.array([case.called > 0 for case in cases], bool)
    referred = np.array([case.needs_review for case in cases], bool)
    chance = np.array([case.probability for case in cases])
    figures = {
        "declined": share([bool(case.declined) for case in all_cases]),
        "sensitivity": share(called[truth]),
        "specificity" if truth.any() else "flagged": share(called[~truth] != truth.any()),
        "referred": share(referred),
    }
    if truth.any() and not truth.all():
        figures |= {
            "auc": bootstrap(cases, auc, truth, chance),
            "accuracy": share(called == truth),
            "accuracy_unreferred": share((called == truth)[~referred]),
            "brier": bootstrap(cases, np.mean, (chance - truth) ** 2),
            "calibration_error": bootstrap(cases, _calibration_error, truth, chance),
            "ppv_at_0.1_percent": _predictive_value(truth, called, 0.001),
            "ppv_at_1_percent": _predictive_value(truth, called, 0.01),
        }
    if cases and len(cases[0].classes) > 2:
        figures |= _of_grades([case for case in cases if case.label.grade is not None])
    one_sided = [case for case in cases if case.label.only_side is not None]
    likelier = [np.argmax([finding.probability for finding in case.findings]) for case in one_sided]
    figures["side"] = share(
        [side == case.label.only_side for side, case in zip(likelier, one_sided, strict=True)]
    )
    figures["peak_in_box"] = share(
        [case.label.box.contains(*case.peak) for case in one_sided if case.label.box and case.peak]
    )
    return _in_order(figures)


def of_views(cases: Sequence[Case]) -> dict[str, Figure]:
    views = list(View)
    readable = (View.CHEST_FRONTAL, View.CHEST_MIRRORED)
    pairs = [(views[case.label.worst], views[case.called]) for case in cases]
    return _in_order(
        {
            "wrong_views_declined": share(
                [called not in readable for true, called in pairs if true not in readable]
            ),
            "frontal_chests_kept": share([called in readable for true, called in pairs if true in readable]),
            "taken_for_mirrored": share(
                [called is View.CHEST_MIRRORED for true, called in pairs if true is View.CHEST_FRONTAL]
            ),
        }
    )


def share(hits: Sequence[bool] | Array) -> Figure | None:
    """With Wilson's interval: a bootstrap of 11 hits in 11 would claim certainty."""
    if not (n := len(hits)):
        return None
    count = int(np.sum(hits))
    low, high = binomtest(count, n).proportion_ci(method="wilson")
    return _figure(count / n, low, high, n)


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
    return _figure(value, low, high, len(cases))


def auc(truth: Array, score: Array) -> float:
    """From ranks (Mann-Whitney), which is quick enough to resample. NaN without both classes."""
    positives, negatives = truth.sum(), (~truth).sum()
    return float((rankdata(score)[truth].sum() - positives * (positives + 1) / 2) / (positives * negatives))


def _of_grades(cases: Sequence[Case]) -> dict[str, Figure | None]:
    truth, called = np.array([case.label.grade for case in cases]), np.array([case.called for case in cases])
    if 0 not in truth or len(set(truth)) < 2:
        return {}
    severity = np.array([max(finding.severity or 0 for finding in case.findings) for case in cases])
    grades = list(range(len(cases[0].classes)))
    return {
        "grade_accuracy": share(truth == called),
        "balanced_accuracy": bootstrap(cases, balanced_accuracy, truth, called),
        "quadratic_kappa": bootstrap(
            cases, lambda *pair: cohen_kappa_score(*pair, labels=grades, weights="quadratic"), truth, called
        ),
        "severity_rank_correlation": bootstrap(
            cases, lambda *pair: np.corrcoef(rankdata(pair, axis=1))[0, 1], truth, severity
        ),
    }


def balanced_accuracy(truth: Array, called: Array) -> float:
    return float(np.mean([np.mean(called[truth == grade] == grade) for grade in np.unique(truth)]))


def calibration_bins(truth: Array, chance: Array) -> list[tuple[float, float, int]]:
    """Mean probability, share with the finding and count, for each bin that has films."""
    bins = np.minimum((chance * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    masks = (bins == index for index in np.unique(bins))
    return [(float(chance[mask].mean()), float(truth[mask].mean()), int(mask.sum())) for mask in masks]


def _calibration_error(truth: Array, chance: Array) -> float:
    return sum(abs(said - seen) * count for said, seen, count in calibration_bins(truth, chance)) / len(truth)


def _predictive_value(truth: Array, called: Array, prevalence: float) -> Figure:
    """From Jeffreys posteriors of both rates, since no false alarm in a small set is not a rate of zero."""
    rng = np.random.default_rng(0)
    hit, false_alarm = (
        rng.beta(part.sum() + 0.5, (~part).sum() + 0.5, 20_000) for part in (called[truth], called[~truth])
    )
    values = hit * prevalence / (hit * prevalence + false_alarm * (1 - prevalence))
    median, low, high = np.percentile(values, [50, 2.5, 97.5])
    return _figure(median, low, high, len(truth))


def _figure(value: float, low: float, high: float, n: int) -> Figure:
    return Figure(value=round(float(value), 4), low=round(float(low), 4), high=round(float(high), 4), n=n)


def _in_order(figures: dict[str, Figure | None]) -> dict[str, Figure]:
    return {name: figure for name in TITLES if (figure := figures.get(name))}
