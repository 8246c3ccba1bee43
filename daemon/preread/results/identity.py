"""What makes two results the same. UIDs follow from it, so work done twice never reports twice."""

import hashlib
import json
import uuid
from dataclasses import dataclass

from pydicom import Dataset

from preread import __version__
from preread.results.kinds import ObjectKind
from preread_inference.imaging.header import text

_IDENTIFIERS = (
    "PatientID",
    "IssuerOfPatientID",
    "PatientName",
    "PatientBirthDate",
    "PatientSex",
    "StudyInstanceUID",
    "AccessionNumber",
)
# Changing this would give every result new UIDs.
_NAMESPACE = uuid.UUID("8d0f3c52-6b1e-4a7d-9c35-52e7b4a90f16")


@dataclass(frozen=True)
class Identity:
    digest: str

    @classmethod
    def of(cls, source: Dataset, pixel_digest: str, analysis: str | None, revision: int) -> "Identity":
        return cls(
            _digest(text(source, "SOPInstanceUID"), pixel_digest, owner_digest(source), analysis, revision)
        )

    def instance_uid(self, kind: ObjectKind) -> str:
        return derived_uid(f"{self.digest}/{kind}/instance")

    def series_uid(self, kind: ObjectKind) -> str:
        return derived_uid(f"{self.digest}/{kind}/series")


def derived_uid(name: str) -> str:
    """A UUID-derived UID, PS3.5 B.2."""
    return f"2.25.{uuid.uuid5(_NAMESPACE, name).int}"


IMPLEMENTATION_CLASS_UID, IMPLEMENTATION_VERSION_NAME = derived_uid("preread"), f"PREREAD_{__version__}"


def owner_digest(source: Dataset) -> str:
    """Of the patient and study identifiers."""
    # Trailing separators of a name mean nothing, and some archives add or drop them.
    return _digest(*(text(source, keyword).rstrip("^= ") for keyword in _IDENTIFIERS))


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
