"""What an analysis says about an image."""

from dataclasses import dataclass, field
from enum import StrEnum

from preread_inference.bundle import BundleId
from preread_inference.imaging.geometry import Box, Pixels


class Side(StrEnum):
    """The patient's."""

    RIGHT = "right"
    LEFT = "left"


class Status(StrEnum):
    ANALYSED = "analysed"
    DECLINED = "declined"
    FAILED = "failed"


class Doubt(StrEnum):
    """Why a finding needs review."""

    CLOSE_CALL = "close call"
    MEMBERS_DISAGREE = "models disagree"
    SIDE_UNCERTAIN = "side uncertain"


@dataclass(frozen=True)
class Finding:
    finding: str
    side: Side | None
    value: str
    present: bool
    probability: float
    statement: str
    """Short, and starting with the side if there is one."""
    box: Box
    """On the upright picture: around the evidence or, for a negative, the region that was analysed."""
    doubts: tuple[Doubt, ...] = ()
    severity: float | None = None
    label_probabilities: tuple[float, ...] = ()
    heat: Pixels | None = field(default=None, compare=False, repr=False)
    """Over the exposed field, from 0 to 1."""

    @property
    def needs_review(self) -> bool:
        return bool(self.doubts)

    @property
    def sentence(self) -> str:
        review = f" Needs review: {', '.join(self.doubts)}." if self.doubts else ""
        return f"{self.statement}.{review}"

    @property
    def probability_text(self) -> str:
        return percent_text(self.probability)


@dataclass(frozen=True)
class Reading:
    """One analysis of one image or series. `analysis` is None when no analysis got to see it."""

    analysis: str | None
    status: Status
    reason: str | None = None
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    bundle: BundleId | None = None
    in_scope: bool = True
    """False where nobody expects a result, as for a film of a hand."""

    @classmethod
    def failed(cls, reason: str) -> "Reading":
        return cls(None, Status.FAILED, reason)

    @classmethod
    def out_of_scope(cls, reason: str) -> "Reading":
        return cls(None, Status.DECLINED, reason, in_scope=False)


def percent_text(probability: float) -> str:
    # No model is certain, so never print 0% or 100%.
    percent = round(100 * probability)
    return "<1%" if percent < 1 else ">99%" if percent > 99 else f"{percent}%"
