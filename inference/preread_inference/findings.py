"""What an analysis says about a radiograph or a CT series."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from preread_inference.bundle import BundleId
from preread_inference.imaging.geometry import Box, Pixels
from preread_inference.imaging.slices import Slice


class Side(StrEnum):
    """The patient's."""

    RIGHT = "right"
    LEFT = "left"


class Status(StrEnum):
    ANALYSED = "analysed"
    DECLINED = "declined"
    FAILED = "failed"
    DEFERRED = "deferred"
    """It applies, and the caller asked for it not to be run now. This is never reported."""


class Doubt(StrEnum):
    """Why a finding needs review."""

    TIED_VOTE = "tied vote"
    CLOSE_CALL = "close call"
    MEMBERS_DISAGREE = "models disagree"
    DENSE_LUNG = "dense lung (shallow breath or haze)"
    SIDE_UNCERTAIN = "side uncertain"


class Concept(NamedTuple):
    """A coded concept, PS3.3 8."""

    value: str
    scheme: str
    meaning: str


@dataclass(frozen=True, eq=False)
class Heat:
    values: Pixels
    """From 0 to 1."""
    frame: Box
    """Where it lies on the upright picture."""

    @property
    def peak(self) -> tuple[float, float]:
        row, column = (
            np.array(np.unravel_index(self.values.argmax(), self.values.shape)) + 0.5
        ) / self.values.shape
        return self.frame.left + column * self.frame.width, self.frame.top + row * self.frame.height


@dataclass(frozen=True)
class Extent:
    """A run of slices. Every pair is its top, then its bottom."""

    first: int
    last: int
    """Counted from 1 at the head end of the series."""
    image_numbers: tuple[int, int] | None
    z_mm: tuple[float, float]

    @classmethod
    def of(cls, stack: Sequence[Slice], first: int, last: int) -> "Extent":
        top, bottom = stack[first], stack[last]
        # Numbers that repeat, as the frames of several objects do, would not lead a reader to the slice.
        distinct = len({each.number for each in stack} - {None}) == len(stack)
        numbers = (top.number or 0, bottom.number or 0) if distinct else None
        return cls(first + 1, last + 1, numbers, (top.z_mm, bottom.z_mm))

    @property
    def length_mm(self) -> float:
        return self.z_mm[0] - self.z_mm[1]

    @property
    def words(self) -> str:
        noun, (top, bottom) = (
            ("image", self.image_numbers) if self.image_numbers else ("slice", (self.first, self.last))
        )
        high, low = map(round, self.z_mm)
        if top == bottom:
            return f"{noun} {top}, z {high} mm"
        return f"{noun}s {top} to {bottom}, z {high} to {low} mm"


@dataclass(frozen=True)
class Measure:
    key: str
    """Its name in JSON."""
    concept: Concept
    side: Side | None
    share: float


@dataclass(frozen=True, eq=False)
class KeySlice:
    on: Slice
    labels: NDArray[np.int8]
    """For each pixel of the upright slice, the index of its label, or -1."""


@dataclass(frozen=True)
class Finding:
    finding: str
    side: Side | None
    value: str
    present: bool
    probability: float | None
    """None where the finding was not determined."""
    statement: str
    """Short, and starting with the side if there is one."""
    box: Box
    """On the upright picture: around the evidence or, for a negative, the region that was analysed."""
    doubts: tuple[Doubt, ...] = ()
    severity: float | None = None
    label_probabilities: tuple[float, ...] = ()
    heat: Heat | None = field(default=None, compare=False, repr=False)
    on: Slice | None = field(default=None, compare=False, repr=False)
    """In a CT series, the slice that `box` and `heat` lie on."""
    extent: Extent | None = None
    measures: tuple[Measure, ...] = ()
    sample: Box | None = field(default=None, compare=False, repr=False)
    """For a finding that is spread over a series, a typical place on the slice `on`."""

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
    summary: str | None = None
    """The findings in one word."""
    alerts: tuple[str, ...] = ()
    """Sentences that stand out as findings do."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """Further fields of its JSON."""
    key_slices: tuple[KeySlice, ...] = field(default=(), compare=False, repr=False)

    @classmethod
    def failed(cls, reason: str) -> "Reading":
        return cls(None, Status.FAILED, reason)

    @classmethod
    def out_of_scope(cls, reason: str) -> "Reading":
        return cls(None, Status.DECLINED, reason, in_scope=False)


def percent_text(probability: float | None) -> str:
    if probability is None:
        return ""
    # No model is certain, so never print 0% or 100%.
    percent = round(100 * probability)
    return "<1%" if percent < 1 else ">99%" if percent > 99 else f"{percent}%"
