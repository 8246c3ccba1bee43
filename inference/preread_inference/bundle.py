"""A bundle is a folder: ONNX members and a manifest that holds their hashes."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from preread_inference.decision import Decision
from preread_inference.errors import OperatorError
from preread_inference.preprocessing import Layout, Preprocessing
from preread_inference.schema import Record

MANIFEST = "manifest.json"
SHIPPED = Path(__file__).parent / "models"
# Names and versions are written into DICOM text and into pictures.
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,39}$"

Window = tuple[float, float]
Combination = Literal["weighted_average", "majority"]


class Architecture(Record):
    """Enough to rebuild a member in torch."""

    network: str
    layout: Layout = Layout.WHOLE
    pooling: Literal["average", "peak"] = "average"
    stages: int | None = Field(default=None, ge=1)
    """Only this many of the network's stages, each of which halves the picture."""
    windows_hu: tuple[Window, Window, Window] | None = None
    """For CT: the lowest and highest HU of each of the network's three channels."""


class Member(Record):
    file: str = Field(pattern=r"^\w[\w.-]*\.onnx$")
    sha256: str
    architecture: Architecture
    weight: float = Field(gt=0)
    pretrained_from: str | None = None
    validation_auc: float | None = None
    validation_accuracy: float | None = None
    known_logits: tuple[float, ...] = ()
    """Its answer to the probe."""


class Figure(Record):
    """A measurement with its 95% interval."""

    value: float
    low: float
    high: float
    n: int


class Floor(Record):
    """What a figure must reach before the bundle's findings go to the PACS by default."""

    on: str
    figure: str
    at_least: float = 0.0
    at_most: float = 1.0
    n_at_least: int = 0
    finding: str | None = None
    """If named, a miss holds back this finding alone, which then reads "not determined"."""


class Source(Record):
    name: str
    terms: str
    images: int


class Manifest(Record):
    format_version: Literal[1] = 1
    name: str = Field(pattern=NAME_PATTERN)
    version: str = Field(pattern=NAME_PATTERN)
    analysis: str
    labels: tuple[str, ...] = Field(min_length=2)
    minimum_age_years: int = 0
    preprocessing: Preprocessing
    members: tuple[Member, ...] = Field(min_length=1)
    locator: Member | None = None
    """Finds the patch of the film that the members read."""
    combination: Combination = "weighted_average"
    decision: Decision
    training_sources: tuple[Source, ...] = ()
    continues: str | None = None
    """The hash of the bundle that it was made from."""
    caveat: str | None = None
    """A sentence that every result carries."""
    floors: tuple[Floor, ...] = ()
    figures: dict[str, dict[str, Figure]] = Field(default_factory=dict)
    """By the name of the set that they were measured on, then by their own."""

    @property
    def networks(self) -> tuple[Member, ...]:
        return (*self.members, self.locator) if self.locator else self.members

    @property
    def reached_floor(self) -> bool:
        floors = [floor for floor in self.floors if floor.finding is None]
        return bool(floors) and all(map(self._reached, floors))

    def determines(self, finding: str) -> bool:
        return all(self._reached(floor) for floor in self.floors if floor.finding == finding)

    def _reached(self, floor: Floor) -> bool:
        figure = self.figures.get(floor.on, {}).get(floor.figure)
        return (
            figure is not None
            and figure.n >= floor.n_at_least
            and floor.at_least <= figure.value <= floor.at_most
        )

    def write(self, folder: Path) -> None:
        (folder / MANIFEST).write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")


@dataclass(frozen=True)
class BundleId:
    name: str
    version: str
    sha256: str
    """Of the manifest, and so of every member too."""


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    id: BundleId

    @classmethod
    def open(cls, folder: Path) -> "Bundle":
        path = folder / MANIFEST
        content = _read(path)
        try:
            manifest = Manifest.checked(json.loads(content), path)
        except ValueError as error:
            raise OperatorError(f"{path}: not valid JSON: {error}") from None
        return cls(folder, manifest, BundleId(manifest.name, manifest.version, sha256(content)))

    def model(self, member: Member) -> bytes:
        path = self.folder / member.file
        content = _read(path)
        if sha256(content) != member.sha256:
            raise OperatorError(f"{path} does not match the hash in its manifest: install the bundle again")
        return content


def hashes(bundles: Mapping[str, Bundle]) -> dict[str, str]:
    return {name: bundle.id.sha256 for name, bundle in bundles.items()}


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise OperatorError(f"cannot read the bundle file {path}: {error.strerror}") from None
