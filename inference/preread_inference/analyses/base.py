"""What every analysis has in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path

from preread_inference.findings import Concept, Finding, Reading
from preread_inference.imaging.radiograph import Radiograph


@dataclass(frozen=True)
class Coding:
    """A finding in coded concepts."""

    concept: Concept
    site: Concept
    grade: Concept | None = None


class Analysis(ABC):
    """Subclass `FilmAnalysis` or `SeriesAnalysis`."""

    name: str
    title: str
    probability_of: str
    """Follows the words "Probability of"."""
    labels: tuple[str, ...]
    shipped_bundle: Path
    follows: str | None = None
    """The analysis whose reading decides whether this one runs."""

    @property
    def scope(self) -> str:
        return f"Only {self.title.lower()} was looked for. A negative does not mean that the image is normal."

    @abstractmethod
    def coding(self, finding: Finding) -> Coding: ...

    def corrected(self, finding: Finding, value: str, film: Radiograph | None) -> Finding:
        """The finding with the value that a reader has given it."""
        words = f"{value.capitalize()}: seen where the model called {finding.value}"
        return replace(finding, value=value, statement=words.replace("_", " "))

    def body_part(self, reading: Reading) -> str:
        """The BodyPartExamined of its picture, PS3.16 annex L."""
        return "CHEST"
