"""What every analysis of a radiograph has in common."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import NamedTuple

from preread_inference import saliency
from preread_inference.ensemble import Ensemble
from preread_inference.findings import Doubt, Finding, Side
from preread_inference.imaging.geometry import Box
from preread_inference.imaging.radiograph import Radiograph
from preread_inference.views import View

# Drawn a little inside the field, where a viewer can show the outline.
_REGIONS = {
    Side.RIGHT: Box(0.04, 0.04, 0.49, 0.96),
    Side.LEFT: Box(0.51, 0.04, 0.96, 0.96),
    None: Box(0.04, 0.04, 0.96, 0.96),
}


class Concept(NamedTuple):
    """A coded concept, PS3.3 8."""

    value: str
    scheme: str
    meaning: str


class Analysis(ABC):
    """Grades one finding, on each side or for the whole film."""

    name: str
    title: str
    probability_of: str
    """Follows the words "Probability of"."""
    view: View
    """The only view that it accepts."""
    labels: tuple[str, ...]
    """The absence of the finding, then its grades."""
    sides: tuple[Side | None, ...] = (None,)
    concept: Concept
    site: Concept
    grade_concepts: tuple[Concept, ...] = ()
    """One for each label, where the finding has grades."""
    shipped_bundle: Path

    @abstractmethod
    def statement(self, side: Side | None, value: str) -> str:
        """The finding in words, without a full stop."""

    def findings(self, film: Radiograph, ensemble: Ensemble, *, mirrored: bool) -> tuple[Finding, ...]:
        preprocessing, decision = ensemble.manifest.preprocessing, ensemble.manifest.decision
        scores = ensemble.score(preprocessing.square(film))
        classes = scores.classes
        findings = []
        for index, side in enumerate(self.sides):
            grade = int(decision.grade(classes)[index])
            doubts = {
                Doubt.CLOSE_CALL: decision.is_close(classes)[index],
                Doubt.MEMBERS_DISAGREE: decision.is_disputed(scores.member_classes)[index],
                Doubt.SIDE_UNCERTAIN: mirrored and side is not None,
            }
            heat = saliency.heatmap(scores, index, ensemble.manifest)
            findings.append(
                Finding(
                    finding=self.name,
                    side=side,
                    value=self.labels[grade],
                    present=grade > 0,
                    probability=float(decision.probability(classes)[index]),
                    statement=self.statement(side, self.labels[grade]),
                    box=film.field.part(saliency.hot_region(heat) if grade else _REGIONS[side]),
                    doubts=tuple(doubt for doubt, raised in doubts.items() if raised),
                    severity=float(decision.severity(classes)[index]) if self.grade_concepts else None,
                    label_probabilities=tuple(decision.calibrated(classes)[index].tolist()),
                    heat=heat,
                )
            )
        return tuple(findings)
