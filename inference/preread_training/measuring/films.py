"""Analyses of radiographs, by the same path that a study takes."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import cohen_kappa_score

from preread_inference.analyses.sinusitis import Sinusitis
from preread_inference.bundle import Figure, Manifest
from preread_inference.findings import Status
from preread_inference.reader import Reader
from preread_training.cases import Case
from preread_training.datasets import Row
from preread_training.figures import (
    Array,
    auc,
    balanced_accuracy,
    bootstrap,
    calibration_bins,
    figure_of,
    in_order,
    share,
)


def cases(row: Row, reader: Reader) -> Iterator[Case]:
    (reading,) = reader.read(row.open())
    if reading.status is not Status.ANALYSED:
        yield Case(row, np.empty(0), 0, (), declined=reading.reason)
        return
    findings = reading.findings
    sides = np.array([finding.label_probabilities for finding in findings])
    # A film is at least of a grade when either side is.
    at_least = sides[:, ::-1].cumsum(axis=1)[:, ::-1].max(axis=0)
    labels = reader.bundles[reading.analysis or ""].manifest.labels
    yield Case(
        row,
        classes=-np.diff(at_least, append=0).clip(max=0),
        called=max(labels.index(finding.value) for finding in findings),
        findings=findings,
        needs_review=any(finding.needs_review for finding in findings),
    )


def figures(all_cases: Sequence[Case], manifest: Manifest) -> dict[str, Figure]:
    analysed = [case for case in all_cases if not case.declined]
    cases = [case for case in analysed if case.label.settled]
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
    if manifest.analysis == Sinusitis.name:
        return in_order(figures | _of_sinuses(analysed, manifest.labels))
    if manifest.decision.grade_cuts:
        figures |= _of_grades([case for case in cases if case.label.grade is not None])
    one_sided = [case for case in cases if case.label.only_side is not None]
    likelier = [np.argmax([finding.probability or 0 for finding in case.findings]) for case in one_sided]
    figures["side"] = share(
        [side == case.label.only_side for side, case in zip(likelier, one_sided, strict=True)]
    )
    figures["peak_in_box"] = share(
        [case.label.box.contains(*case.heat.peak) for case in one_sided if case.label.box and case.heat]
    )
    return in_order(figures)


def _of_sinuses(cases: Sequence[Case], labels: Sequence[str]) -> dict[str, Figure | None]:
    sides = [
        (case, side, finding)
        for case in cases
        for side, finding in enumerate(case.findings)
        if case.label.low[side] or not case.label.high[side]
    ]
    if not sides:
        return {}
    owners = [case for case, _, _ in sides]
    truth = np.array([case.label.low[side] > 0 for case, side, _ in sides])
    return {
        "side_auc": bootstrap(owners, auc, truth, np.array([finding.probability for _, _, finding in sides])),
        "side_accuracy": share(truth == [finding.present for _, _, finding in sides]),
        "side_grade_accuracy": share(
            [
                labels[case.label.low[side]] == finding.value
                for case, side, finding in sides
                if case.label.low[side] == case.label.high[side]
            ]
        ),
        "peak_in_organ": share(
            [
                case.label.organs[side].contains(*finding.heat.peak)
                for case, side, finding in sides
                if case.label.low[side] and case.label.organs and finding.heat
            ]
        ),
    }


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
    return figure_of(median, low, high, len(truth))
