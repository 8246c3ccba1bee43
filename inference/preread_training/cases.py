"""What a bundle said about one labelled image."""

from dataclasses import dataclass

from preread_inference.decision import Floats
from preread_inference.findings import Finding, Heat
from preread_inference.imaging.geometry import Pixels
from preread_training.datasets import Row
from preread_training.labels import Label


@dataclass(frozen=True, eq=False)
class Case:
    row: Row
    classes: Floats
    """The probability of each label for the film as a whole."""
    called: int
    findings: tuple[Finding, ...]
    needs_review: bool = False
    declined: str | None = None
    pixels: Pixels | None = None
    """What was read, where that is not the row's own image."""

    @property
    def heat(self) -> Heat | None:
        """Of the likelier side."""
        return max(self.findings, key=lambda each: each.probability or 0).heat if self.findings else None

    @property
    def label(self) -> Label:
        return self.row.label

    @property
    def probability(self) -> float:
        return float(1 - self.classes[0])
