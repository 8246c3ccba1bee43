"""What every analysis of a radiograph has in common."""

from abc import abstractmethod
from dataclasses import replace

from preread_inference import saliency
from preread_inference.analyses.base import Analysis, Coding
from preread_inference.ensemble import Ensemble
from preread_inference.findings import Concept, Doubt, Finding, Heat, Reading, Side, Status
from preread_inference.imaging.geometry import Box, Pixels
from preread_inference.imaging.radiograph import Radiograph
from preread_inference.views import View

# Drawn a little inside the field, where a viewer can show the outline.
_REGIONS = {
    Side.RIGHT: Box(0.04, 0.04, 0.49, 0.96),
    Side.LEFT: Box(0.51, 0.04, 0.96, 0.96),
    None: Box(0.04, 0.04, 0.96, 0.96),
}


class FilmAnalysis(Analysis):
    """Grades one finding, on each side or for the whole film."""

    view: View
    """The only view that it accepts."""
    labels: tuple[str, ...]
    """The absence of the finding, then its grades."""
    sides: tuple[Side | None, ...] = (None,)
    concept: Concept
    site: Concept
    grade_concepts: tuple[Concept, ...] = ()
    """One for each label, where the finding has grades."""

    @property
    def finding_name(self) -> str:
        return self.name

    @abstractmethod
    def statement(self, side: Side | None, value: str) -> str:
        """The finding in words, without a full stop."""

    def coding(self, finding: Finding) -> Coding:
        graded = self.grade_concepts and finding.present
        return Coding(
            self.concept, self.site, self.grade_concepts[self.labels.index(finding.value)] if graded else None
        )

    def corrected(self, finding: Finding, value: str, film: Radiograph | None) -> Finding:
        assert film is not None
        present = value != self.labels[0]
        # The model's box stands only for a change of grade.
        box = finding.box if present and finding.present else film.field.part(_REGIONS[finding.side])
        return replace(
            finding, value=value, present=present, statement=self.statement(finding.side, value), box=box
        )

    def prepare(self, film: Radiograph, ensemble: Ensemble) -> tuple[Pixels, Box]:
        """The square that the members read, and where it lies on the film."""
        return ensemble.manifest.preprocessing.square(film), film.field

    def read(self, film: Radiograph, ensemble: Ensemble, *, mirrored: bool) -> Reading:
        manifest, decision = ensemble.manifest, ensemble.manifest.decision
        square, frame = self.prepare(film, ensemble)
        scores = ensemble.score(square)
        findings = []
        for index, side in enumerate(self.sides):
            classes, member_classes = scores.classes[index], scores.member_classes[:, index]
            by_majority = manifest.combination == "majority"
            grade, tied = (
                decision.vote(member_classes) if by_majority else (int(decision.grade(classes)), False)
            )
            doubts = {
                Doubt.TIED_VOTE: tied,
                Doubt.CLOSE_CALL: decision.is_close(classes),
                Doubt.MEMBERS_DISAGREE: decision.is_disputed(member_classes),
                Doubt.SIDE_UNCERTAIN: mirrored and side is not None,
            }
            heat = saliency.heatmap(scores, index, manifest, present=grade > 0)
            findings.append(
                Finding(
                    finding=self.finding_name,
                    side=side,
                    value=self.labels[grade],
                    present=grade > 0,
                    probability=float(decision.probability(classes)),
                    statement=self.statement(side, self.labels[grade]),
                    box=frame.part(saliency.hot_region(heat) if grade else _REGIONS[side]).within(film.field),
                    doubts=tuple(doubt for doubt, raised in doubts.items() if raised),
                    severity=float(decision.severity(classes)) if decision.grade_cuts else None,
                    label_probabilities=tuple(decision.calibrated(classes).tolist()),
                    heat=Heat(heat, frame),
                )
            )
        return Reading(self.name, Status.ANALYSED, findings=tuple(findings))
