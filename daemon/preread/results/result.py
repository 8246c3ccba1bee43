"""Everything that goes into one result's objects, and the words that they share."""

from dataclasses import dataclass

from preread import __version__
from preread.results.identity import Identity
from preread.results.kinds import ObjectKind
from preread_inference import analyses
from preread_inference.analyses.base import Analysis
from preread_inference.findings import Reading, Status
from preread_inference.imaging.radiograph import Radiograph
from preread_inference.imaging.series import Series

DISCLAIMER = "Unverified software output. preread is not a certified medical device."


@dataclass(frozen=True)
class Verifier:
    name: str
    """A DICOM person name."""
    organization: str


@dataclass(frozen=True)
class Result:
    reading: Reading
    subject: Radiograph | Series | None
    identity: Identity
    replaces: Identity | None = None
    verifier: Verifier | None = None
    """The reader, if the findings are a reader's correction."""

    @property
    def change(self) -> str:
        return "AMENDED" if self.verifier else "REVISED" if self.replaces else ""

    @property
    def change_note(self) -> str:
        return self.change and f"{self.change}: this replaces an earlier preread result for the same images."

    @property
    def disclaimer(self) -> str:
        if not self.verifier:
            return DISCLAIMER
        return (
            "Software output, corrected and verified by a reader. preread is not a certified medical device."
        )

    @property
    def analysed(self) -> bool:
        return self.reading.status is Status.ANALYSED

    @property
    def kinds(self) -> tuple[ObjectKind, ...]:
        """What was not analysed has no measurements, and so no TID 1500 report."""
        return tuple(kind for kind in ObjectKind if self.analysed or kind is not ObjectKind.SR)

    @property
    def analysis(self) -> Analysis:
        """Only of a result that was analysed."""
        return analyses.installed()[self.reading.analysis or ""]

    @property
    def title(self) -> str:
        return self.analysis.title if self.analysed else "Not analysed"

    @property
    def probability_caption(self) -> str:
        return f"Probability of {self.analysis.probability_of}"

    @property
    def notes(self) -> tuple[str, ...]:
        return (self.analysis.scope, *self.reading.notes) if self.analysed else ()

    @property
    def headlines(self) -> tuple[str, ...]:
        """What stands beside the findings, as prominently."""
        summary = [f"Summary: {self.reading.summary}."] if self.reading.summary else []
        return (*summary, *self.reading.alerts)

    @property
    def not_analysed_text(self) -> str:
        return f"Not analysed: {self.reading.reason}. This says nothing about the patient."

    @property
    def provenance(self) -> str:
        bundle = self.reading.bundle
        model = f"Model {bundle.name}, version {bundle.version}, SHA-256 {bundle.sha256}. " if bundle else ""
        return f"{model}preread {__version__}."
