"""What a bundle said about one labelled film."""

from dataclasses import dataclass

from preread_inference.decision import Floats
from preread_inference.findings import Finding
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
    peak: tuple[float, float] | None = None
    """Of the likelier side's heatmap, in pixels."""
    declined: str | None = None

    @property
    def label(self) -> Label:
        return self.row.label

    @property
    def probability(self) -> float:
        return float(1 - self.classes[0])
