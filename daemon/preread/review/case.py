"""One result as a reader is asked about it."""

from dataclasses import dataclass
from typing import Any

from preread.results.places import Place
from preread_inference import analyses
from preread_inference.analyses.ct_region import BODY_REGION, CONTRAST
from preread_inference.analyses.film import FilmAnalysis
from preread_inference.findings import Doubt
from preread_inference.regions import NO_REGION, PHASES, REGIONS
from preread_inference.schema import Record

Answers = dict[int, str]
"""A value for each finding that was asked about, by its index."""


@dataclass(frozen=True)
class Question:
    index: int
    prompt: str
    """It does not give the model's answer away."""
    choices: tuple[str, ...]


class ReviewCase(Record):
    id: int
    """Of the model's result."""
    job_id: int
    series_id: int
    analysis: str
    source_uid: str
    study_uid: str
    patient_id: str
    accession_number: str
    pixel_digest: str
    summary: dict[str, Any]
    places: tuple[Place, ...]
    paths: tuple[str, ...]
    """The file that each finding lies in."""
    stratum: str | None
    weight: float
    standing_id: int
    standing_identity: str | None
    """Of the model's result or its latest amendment, if that went to the destinations."""
    last_revision: int
    blind_answers: dict[str, Answers]
    final_answers: Answers | None

    @property
    def is_film(self) -> bool:
        return isinstance(analyses.installed().get(self.analysis), FilmAnalysis)

    @property
    def may_be_flipped(self) -> bool:
        return any(Doubt.SIDE_UNCERTAIN in each["review_reasons"] for each in self.summary["findings"])

    @property
    def questions(self) -> list[Question]:
        if not (analysis := analyses.installed().get(self.analysis)):
            return []
        questions = []
        for index, (finding, place) in enumerate(zip(self.summary["findings"], self.places, strict=True)):
            if self.is_film:
                side = finding["side"]
                questions.append(
                    Question(index, f"Patient's {side}" if side else analysis.title, analysis.labels)
                )
            elif finding["finding"] == BODY_REGION:
                questions.append(Question(index, "Region of this slice", (*REGIONS, NO_REGION)))
            elif finding["finding"] == CONTRAST:
                questions.append(Question(index, "Contrast in this series", PHASES))
            elif place.sample:
                questions.append(Question(index, "Pattern in the square", analysis.labels))
        return sorted(questions, key=lambda question: self.places[question.index].sample or ())

    @property
    def model_answers(self) -> Answers:
        return {each.index: self.summary["findings"][each.index]["value"] for each in self.questions}

    def needs_amendment(self, answers: Answers) -> bool:
        return self.standing_identity is not None and answers != (self.final_answers or self.model_answers)
