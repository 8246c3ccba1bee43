"""The body regions that a CT series covers, and whether it is contrast-enhanced."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from preread_inference import saliency
from preread_inference.analyses.base import Coding
from preread_inference.analyses.series import SeriesAnalysis
from preread_inference.bundle import SHIPPED
from preread_inference.claims import disagreements
from preread_inference.decision import Decision, Floats, sigmoid
from preread_inference.ensemble import Ensemble, Scores
from preread_inference.errors import DeclinedError, OutOfScopeError
from preread_inference.findings import Concept, Doubt, Extent, Finding, Heat, Reading, Status
from preread_inference.imaging.radiograph import Radiograph
from preread_inference.imaging.series import Series, Stack
from preread_inference.imaging.slices import Slice
from preread_inference.imaging.spacing import spread
from preread_inference.regions import (
    LABELS,
    PHASES,
    REGIONS,
    contrast_odds,
    in_anatomical_order,
    region_chances,
)

BODY_REGION, CONTRAST = "body_region", "contrast"
NOT_DETERMINED = "not_determined"

_STEP_MM, _LEAST_SAMPLES = 20, 9
_BOUNDARY_MM = 2.5
_MOST_PHASES = 6
_SURE_FROM = 0.7
_SITES = {
    "brain": Concept("12738006", "SCT", "Brain"),
    "neck": Concept("45048000", "SCT", "Neck"),
    "chest": Concept("816094009", "SCT", "Chest"),
    "abdomen": Concept("818981001", "SCT", "Abdomen"),
    "pelvis": Concept("816092008", "SCT", "Pelvis"),
}
_CONTRAST_WORDS = {
    "plain": "Contrast: none detected",
    "contrast": "Contrast: enhanced",
    NOT_DETERMINED: "Contrast: not determined",
}


def contrast_probability(classes: Floats, decision: Decision) -> float:
    """Of one pass, from [slices, labels]. Slices are far from independent, so their odds are averaged."""
    return float(sigmoid(decision.scaled(contrast_odds(classes)).mean()))


class _Scorer:
    """Scores each slice once, in batches."""

    def __init__(self, series: Series, ensemble: Ensemble) -> None:
        self._series, self._ensemble = series, ensemble
        self.scores: dict[Slice, Scores] = {}
        self._nobody: set[Slice] = set()

    def classes(self, slices: Sequence[Slice]) -> Floats:
        size, squares = self._ensemble.manifest.preprocessing.size_px, {}
        for each in slices:
            if each not in self.scores and each not in self._nobody:
                section = self._series.section(each)
                if section.tissue.any():
                    squares[each] = section.square(size)
                else:
                    self._nobody.add(each)
        scored = self._ensemble.score_each(np.array(list(squares.values())), CtRegion.batch_size)
        self.scores |= zip(squares, scored, strict=True)
        empty = np.eye(len(LABELS))[0]
        return np.array([self.scores[each].classes[0] if each in self.scores else empty for each in slices])

    def heat(self, on: Slice, wanted: Iterable[int], against: Iterable[int]) -> Heat | None:
        if on not in self.scores:
            return None
        evidence = saliency.between(self.scores[on], list(wanted), list(against), self._ensemble.manifest)
        return Heat(evidence, self._series.section(on).view)


class CtRegion(SeriesAnalysis):
    name = "ct_region"
    title = "CT region and contrast"
    probability_of = "the region, or of contrast"
    labels = LABELS
    shipped_bundle = SHIPPED / name
    batch_size = 8
    scope = "Only the body region and contrast were judged. No disease was looked for."

    def coding(self, finding: Finding) -> Coding:
        if finding.finding == BODY_REGION:
            return Coding(Concept("BODY-REGION", "99PREREAD", "Body region covered"), _SITES[finding.value])
        body = Concept("38266002", "SCT", "Entire body")
        return Coding(Concept("ENHANCEMENT", "99PREREAD", "Intravenous contrast enhancement"), body)

    def corrected(self, finding: Finding, value: str, film: Radiograph | None) -> Finding:
        if finding.extent is None:
            return replace(finding, value=value, present=value == PHASES[1], statement=_CONTRAST_WORDS[value])
        if value in REGIONS:
            return replace(finding, value=value, statement=f"{value.capitalize()}: {finding.extent.words}")
        return replace(
            finding,
            present=False,
            statement=f"Not {finding.value}, nor another region: {finding.extent.words}",
        )

    def body_part(self, reading: Reading) -> str:
        longest = max(
            reading.findings, key=lambda finding: finding.extent.length_mm if finding.extent else -1
        )
        return longest.value.upper()

    def read(self, series: Series, ensemble: Ensemble, earlier: Mapping[str, Reading]) -> Reading:
        _refuse_what_has_no_region(series)
        scorer = _Scorer(series, ensemble)
        states = _refined_states(series.slices, scorer)
        regions = [
            _region(number, own, series, scorer)
            for number in range(1, len(REGIONS) + 1)
            if (own := [index for index, state in states.items() if state == number])
        ]
        if not regions:
            raise OutOfScopeError("no slice shows the head, neck or trunk: limbs only, or not a patient")
        contrast, notes = _contrast(series, scorer, ensemble)
        disagreeing = disagreements(series.header, regions, contrast)
        return Reading(
            self.name,
            Status.ANALYSED,
            findings=(*regions, contrast),
            notes=notes,
            alerts=tuple(disagreeing.values()),
            details={
                "slices": len(series.slices),
                "phases": len(series.phases),
                "header_disagrees": list(disagreeing),
            },
        )


def _sample(stack: Stack) -> list[int]:
    return spread([each.z_mm for each in stack], _STEP_MM, _LEAST_SAMPLES)


def _refuse_what_has_no_region(series: Series) -> None:
    sections = [
        series.section(series.slices[index]) for index in spread(series.positions_mm, np.inf, least=5)
    ]
    if all(np.ptp(section.hu) == 0 for section in sections):
        raise DeclinedError("the images are blank")
    if all(section.is_small_field for section in sections):
        raise OutOfScopeError("a small field of view, which does not show the patient's outline")


def _refined_states(stack: Stack, scorer: _Scorer) -> dict[int, int]:
    """Read a sparse sample, then halve every interval that holds a boundary until it is short."""
    indices = _sample(stack)
    while True:
        chances = region_chances(scorer.classes([stack[index] for index in indices]))
        states = dict(zip(indices, in_anatomical_order(chances).tolist(), strict=True))
        between = [
            (above + below) // 2
            for above, below in pairwise(indices)
            if states[above] != states[below]
            and below - above > 1
            and stack[above].z_mm - stack[below].z_mm > _BOUNDARY_MM
        ]
        if not between:
            # Slices inside an interval that was too short to halve go with the one below.
            return {above + 1: states[below] for above, below in pairwise(indices)} | states
        indices = sorted([*indices, *between])


def _region(number: int, indices: list[int], series: Series, scorer: _Scorer) -> Finding:
    name, stack = REGIONS[number - 1], series.slices
    extent = Extent.of(stack, min(indices), max(indices))
    read = [stack[index] for index in sorted(indices) if stack[index] in scorer.scores] or [stack[indices[0]]]
    chances = region_chances(scorer.classes(read))[:, number]
    # The upper quartile, because many of the slices that were read lie at a boundary.
    probability = float(np.quantile(chances, 0.75))
    key = min(read, key=lambda each: abs(each.z_mm - np.mean(extent.z_mm)))
    own = (2 * number - 1, 2 * number)
    return Finding(
        finding=BODY_REGION,
        side=None,
        value=name,
        present=True,
        probability=probability,
        statement=f"{name.capitalize()}: {extent.words}",
        box=series.section(key).body,
        doubts=() if probability >= _SURE_FROM else (Doubt.CLOSE_CALL,),
        heat=scorer.heat(key, own, set(range(len(LABELS))) - set(own)),
        on=key,
        extent=extent,
    )


def _contrast(series: Series, scorer: _Scorer, ensemble: Ensemble) -> tuple[Finding, tuple[str, ...]]:
    """A series is enhanced if any of its passes is."""
    decision = ensemble.manifest.decision
    phases = [series.phases[index] for index in spread(range(len(series.phases)), 1, most=_MOST_PHASES)]
    verdicts = []
    for phase in phases:
        sample = [phase[index] for index in _sample(phase)]
        classes = scorer.classes(sample)
        in_region = np.isin(in_anatomical_order(region_chances(classes)), range(1, len(REGIONS) + 1))
        if in_region.any():
            key = sample[int(np.where(in_region, contrast_odds(classes), -np.inf).argmax())]
            verdicts.append((contrast_probability(classes[in_region], decision), key))
    probability, key = max(verdicts, key=lambda verdict: verdict[0], default=(0.5, series.slices[0]))
    present = probability >= decision.threshold
    finding = Finding(
        finding=CONTRAST,
        side=None,
        value=PHASES[present],
        present=present,
        probability=probability,
        statement=_CONTRAST_WORDS[PHASES[present]],
        box=series.section(key).body,
        doubts=(Doubt.CLOSE_CALL,) if decision.is_near(np.array(probability)) else (),
        heat=scorer.heat(key, range(2, len(LABELS), 2), range(1, len(LABELS), 2)) if present else None,
        on=key,
    )
    notes = [f"The series holds {len(series.phases)} passes over the same place."] * (len(series.phases) > 1)
    if not (verdicts and ensemble.manifest.determines(CONTRAST)):
        undetermined = replace(
            finding, value=NOT_DETERMINED, statement=_CONTRAST_WORDS[NOT_DETERMINED], probability=None
        )
        return replace(undetermined, present=False, doubts=(), heat=None), tuple(notes)
    if len(verdicts) > 1:
        read = ", ".join(PHASES[chance >= decision.threshold] for chance, _ in verdicts)
        notes.append(f"In the order of scanning, {len(verdicts)} of them read as: {read}.")
    return finding, tuple(notes)
