"""The measures by which one bundle is held against another, or against a bar, on the same cases."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from preread_inference.analyses.ct_region import CONTRAST, CtRegion
from preread_inference.bundle import Bundle, Figure, Manifest
from preread_training.cases import Case
from preread_training.figures import Array, auc, balanced_accuracy, bootstrap
from preread_training.tasks import task_for
from preread_training.tasks.ct_region import contrast_of, region_of

LEAST_PATIENTS, LEAST_OF_EACH = 20, 5
PRESENCE, AUC, GRADE = "presence", "AUC", "grade"
# For a film that was declined, which is wrong whatever its label.
_NO_CALL = -1


@dataclass(frozen=True)
class Measure:
    """Balanced accuracy or AUC, so that the mix of cases does not decide."""

    statistic: Callable[[Array, Array], float]
    cases: list[Case]
    truth: Array
    answers: Array

    @property
    def value(self) -> float:
        return self.statistic(self.truth, self.answers)


@dataclass(frozen=True)
class Difference:
    measure: str
    active: float
    candidate: float
    gain: Figure | None


@dataclass(frozen=True)
class Verdict:
    patients: int
    differences: list[Difference]
    objections: list[str]
    """None, if the candidate may be promoted."""


def measures(cases: Sequence[Case], manifest: Manifest) -> dict[str, Measure]:
    units = defaultdict(list)
    for case in (case for case in cases if not case.row.simulated):
        for name, truth, answer in _units(case, manifest):
            units[name].append((case, truth, answer))
    found = {}
    for name, own in units.items():
        owners, truths, answers = zip(*own, strict=True)
        if name != AUC or len(set(truths)) == 2:
            statistic = auc if name == AUC else balanced_accuracy
            found[name] = Measure(statistic, list(owners), np.array(truths), np.array(answers))
    return found


def too_few(cases: Sequence[Case], manifest: Manifest, share: str) -> list[str]:
    """Why these cases can prove nothing."""
    real = [case for case in cases if not case.row.simulated]
    if (count := _patients(real)) < LEAST_PATIENTS:
        return [f"there are {count} {share} patients, and it takes {LEAST_PATIENTS}"]
    if task_for(manifest.analysis).graded:
        for present, words in ((True, "with"), (False, "without")):
            if (count := _patients([case for case in real if case.label.present == present])) < LEAST_OF_EACH:
                return [
                    f"there are {count} {share} patients {words} the finding, and it takes {LEAST_OF_EACH}"
                ]
    elif len({case.label.worst for case in real}) < 2:
        return [f"all {share} patients have the same label"]
    return []


def judge(
    active: Bundle,
    its_cases: Sequence[Case],
    candidate: Bundle,
    cases: Sequence[Case],
    *,
    accept_trade: bool = False,
) -> Verdict:
    """With `accept_trade`, a candidate that differs only in its threshold may be worse."""
    before, after = measures(its_cases, active.manifest), measures(cases, candidate.manifest)
    differences = [_difference(name, old, after[name]) for name, old in before.items()]
    objections, is_trade = too_few(cases, candidate.manifest, "test"), _ranking(active) == _ranking(candidate)
    way_out = ". Only its threshold differs: --accept-trade promotes it all the same" * is_trade
    objections += [
        f"it is worse on {each.measure}: {each.candidate:.3f} against {each.active:.3f}{way_out}"
        for each in differences
        if each.candidate < each.active - 1e-9 and not (is_trade and accept_trade)
    ]
    # These are shown, and decide nothing.
    for name in before.keys() & {PRESENCE, CONTRAST}:
        for rate, truth in (("sensitivity", True), ("specificity", False)):
            old, new = (replace(each[name], statistic=partial(_recall, truth)) for each in (before, after))
            differences += [_difference(rate, old, new)] if truth in old.truth else []
    bar = max((floor.at_least for floor in active.manifest.floors if floor.finding == CONTRAST), default=0)
    # Where the active bundle falls short of the floor here, "not determined" is the truer answer.
    earned = active.manifest.determines(CONTRAST) and (
        CONTRAST not in before or before[CONTRAST].value >= bar
    )
    if earned and not candidate.manifest.determines(CONTRAST):
        objections.append("it has not reached its floor for contrast, which would read as not determined")
    return Verdict(_patients(cases), differences, objections)


def _ranking(bundle: Bundle) -> object:
    """All that decides its answers, but for the threshold."""
    return bundle.manifest.model_dump(
        include={"preprocessing", "members", "locator", "combination", "decision"},
        exclude={"decision": {"threshold"}},
    )


def _difference(name: str, old: Measure, new: Measure) -> Difference:
    def gain(truth: Array, before: Array, after: Array) -> float:
        return old.statistic(truth, after) - old.statistic(truth, before)

    return Difference(
        name, old.value, new.value, bootstrap(old.cases, gain, old.truth, old.answers, new.answers)
    )


def _recall(wanted: bool, truth: Array, called: Array) -> float:
    return float(np.mean(called[truth == wanted] == wanted))


def _patients(cases: Sequence[Case]) -> int:
    return len({case.row.patient_key for case in cases})


def _units(case: Case, manifest: Manifest) -> Iterator[tuple[str, int, float]]:
    label = case.label
    if manifest.analysis == CtRegion.name:
        yield "region", region_of(label), (case.called + 1) // 2
        if (enhanced := contrast_of(label)) is not None:
            yield CONTRAST, enhanced, case.called % 2 == 0 if case.called else _NO_CALL
    elif not task_for(manifest.analysis).graded:
        yield "pattern", label.worst, case.called
    else:
        known = [side for side, low in enumerate(label.low) if low or not label.high[side]]
        # A finding without a side is looked for on either.
        groups = [([side], label.low[side] > 0) for side in known] or [(list(range(len(label.low))), True)]
        for sides, present in groups:
            own = [case.findings[side] for side in sides if case.findings]
            yield PRESENCE, present, any(each.present for each in own) if own else _NO_CALL
            yield AUC, present, max((each.probability or 0 for each in own), default=0.5)
        for side in (
            side for side in known if len(manifest.labels) > 2 and label.low[side] == label.high[side] > 0
        ):
            yield (
                GRADE,
                label.low[side],
                manifest.labels.index(case.findings[side].value) if case.findings else _NO_CALL,
            )
