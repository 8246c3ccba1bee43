"""What an object is, judged from its header alone."""

import errno
import math
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO

from pydicom import Dataset, dcmread, uid
from pydicom.charset import convert_encodings, python_encoding
from pydicom.filereader import read_dataset, read_preamble
from pydicom.multival import MultiValue

from preread_inference.errors import UnreadableImageError


class Kind(StrEnum):
    RADIOGRAPH = "radiograph"
    CT = "ct"
    OTHER = "other"


READ_CLASSES: dict[str, Kind] = {
    uid.ComputedRadiographyImageStorage: Kind.RADIOGRAPH,
    uid.DigitalXRayImageStorageForPresentation: Kind.RADIOGRAPH,
    uid.SecondaryCaptureImageStorage: Kind.RADIOGRAPH,
    uid.CTImageStorage: Kind.CT,
    uid.EnhancedCTImageStorage: Kind.CT,
}
MAX_INFLATED_BYTES, MAX_INFLATED_ITEMS = 256_000_000, 200_000
# PS3.5 7.5. An item takes 8 bytes in a file and a hundred times that in memory.
_ITEM_TAG = b"\xfe\xff\x00\xe0"
# A larger value, such as a document or raw data, stays on disk unless it is asked for.
_DEFERRED_BYTES = 1_000_000
_CHARACTER_SETS = {re.sub(r"[\W_]", "", term): term for term in python_encoding}
_YEARS_PER_UNIT = {"": 1.0, "Y": 1.0, "M": 1 / 12, "W": 7 / 365.25, "D": 1 / 365.25}


@dataclass(frozen=True)
class Header:
    sop_class_uid: str
    sop_instance_uid: str
    series_uid: str
    kind: Kind
    reason: str | None
    """Why an object of kind OTHER is not read."""
    exposure_uid: str
    """Shared by the copies of one exposure, and by the reconstructions of one CT acquisition."""
    position_mm: float | None
    """A slice's place along its own normal."""
    urgent: bool = False

    @classmethod
    def of(cls, dataset: Dataset) -> "Header":
        reason = _reason_not_read(dataset)
        sop_class, sop_instance = text(dataset, "SOPClassUID"), text(dataset, "SOPInstanceUID")
        sources = dataset.get("SourceImageSequence") or []
        original = text(sources[0], "ReferencedSOPInstanceUID") if len(sources) == 1 else ""
        is_ct = READ_CLASSES.get(sop_class) is Kind.CT
        return cls(
            sop_class_uid=sop_class,
            sop_instance_uid=sop_instance,
            series_uid=text(dataset, "SeriesInstanceUID"),
            kind=Kind.OTHER if reason else READ_CLASSES[sop_class],
            reason=reason,
            exposure_uid=text(dataset, "IrradiationEventUID")
            or (_acquisition(dataset) if is_ct else original)
            or sop_instance,
            position_mm=_position_mm(dataset),
            urgent=any(
                text(order, "RequestedProcedurePriority").upper() in ("STAT", "HIGH")
                for order in (dataset, *(dataset.get("RequestAttributesSequence") or ()))
            ),
        )


def open_dicom(path: Path, *, pixels: bool = True) -> Dataset:
    with path.open("rb") as file:
        return read_dicom(file, pixels=pixels)


def read_dicom(file: BinaryIO, *, pixels: bool) -> Dataset:
    """With or without preamble and file meta information."""
    try:
        _refuse_to_inflate_too_much(file)
        dataset = dcmread(
            file, force=True, stop_before_pixels=not pixels, defer_size=None if pixels else _DEFERRED_BYTES
        )
    except UnreadableImageError:
        raise
    except Exception as error:  # pydicom raises many kinds on damaged input
        if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
            raise  # the disk's fault, not the file's
        raise UnreadableImageError("the file is damaged or is not DICOM") from error
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, little_endian = dataset.original_encoding
        explicit = uid.ExplicitVRLittleEndian if little_endian else uid.ExplicitVRBigEndian
        dataset.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
    _respell_character_set(dataset)
    return dataset


def read_file_meta(file: BinaryIO) -> Dataset:
    read_preamble(file, force=True)
    return read_dataset(file, False, True, stop_when=lambda tag, *_: tag.group != 2)


def _respell_character_set(dataset: Dataset) -> None:
    """pydicom mends only some misspellings, and reads a name under any other as Latin-1."""
    stated = text(dataset, "SpecificCharacterSet").split("\\")
    if meant := [
        _CHARACTER_SETS.get(re.sub(r"[\W_]", "", term.upper()), term) for term in stated if stated != [""]
    ]:
        implicit, little_endian = dataset.original_encoding
        dataset.set_original_encoding(implicit, little_endian, convert_encodings(meant))


def _refuse_to_inflate_too_much(file: BinaryIO) -> None:
    """pydicom inflates all of a deflated file at once, even to read its header."""
    if read_file_meta(file).get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian:
        inflater, size, items = zlib.decompressobj(-zlib.MAX_WBITS), 0, 0
        while not inflater.eof and (chunk := file.read(4096)):
            inflated = inflater.decompress(chunk)
            size, items = size + len(inflated), items + inflated.count(_ITEM_TAG)
            if size > MAX_INFLATED_BYTES or items > MAX_INFLATED_ITEMS:
                raise UnreadableImageError("the deflated file is too large when inflated")
    file.seek(0)


def text(dataset: Dataset, keyword: str) -> str:
    """An attribute as text, with a backslash between values; empty when it is absent."""
    value = dataset.get(keyword)
    if isinstance(value, MultiValue):
        return "\\".join(map(str, value))
    return "" if value is None else str(value).strip()


def filled(dataset: Dataset, keywords: Iterable[str]) -> Dataset:
    """Those of the attributes that have a value."""
    return Dataset({dataset[keyword].tag: dataset[keyword] for keyword in keywords if text(dataset, keyword)})


def date_of(dataset: Dataset, keyword: str) -> date | None:
    with suppress(ValueError):
        return date.fromisoformat(re.sub(r"[./]", "-", text(dataset, keyword)))
    return None


def age_years(dataset: Dataset) -> float | None:
    """The patient's age on the day of the study: from the dates, else from PatientAge."""
    born = date_of(dataset, "PatientBirthDate")
    days = (date_of(dataset, key) for key in ("StudyDate", "AcquisitionDate", "ContentDate", "SeriesDate"))
    imaged = next(filter(None, days), None)
    if born and imaged:
        years = imaged.year - born.year - ((imaged.month, imaged.day) < (born.month, born.day))
        # Anything else is a placeholder, such as a birth in 1800.
        if 0 <= years < 120:
            return years
    if stated := re.fullmatch(r"(\d+) ?([DWMY]?)", text(dataset, "PatientAge").upper()):
        return int(stated[1]) * _YEARS_PER_UNIT[stated[2]]
    return None


def _reason_not_read(dataset: Dataset) -> str | None:
    sop_class = uid.UID(text(dataset, "SOPClassUID"))
    if not sop_class:
        return "not a DICOM image"
    if sop_class not in READ_CLASSES:
        return f"this kind of object is not read ({sop_class.name if sop_class.keyword else 'private'})"
    for keyword in ("SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID"):
        if not text(dataset, keyword):
            return f"the header has no {keyword}, so a result could not be filed"
    if not text(dataset, "PhotometricInterpretation").startswith("MONOCHROME"):
        return "not a monochrome image"
    image_type = text(dataset, "ImageType").upper()
    if "LOCALIZER" in image_type:
        return "a localizer"
    if sop_class == uid.SecondaryCaptureImageStorage:
        if text(dataset, "Modality").upper() not in ("CR", "DX"):
            return "a secondary capture whose modality is not CR or DX"
        if image_type.startswith("DERIVED") and dataset.get("SourceImageSequence"):
            return "a secondary capture derived from another image"
    if READ_CLASSES[sop_class] is Kind.RADIOGRAPH and (dataset.get("NumberOfFrames") or 1) > 1:
        return "a radiograph with several frames"
    return None


def _acquisition(dataset: Dataset) -> str:
    """To the minute, since each slice may carry its own time. Empty if the header cannot tell."""
    moment = text(dataset, "AcquisitionDateTime") or text(dataset, "AcquisitionDate") + text(
        dataset, "AcquisitionTime"
    )
    frame, number = text(dataset, "FrameOfReferenceUID"), text(dataset, "AcquisitionNumber")
    return f"{frame}/{moment[:12]}/{number}" if frame and (number or len(moment) >= 12) else ""


def _position_mm(dataset: Dataset) -> float | None:
    with suppress(AttributeError, TypeError, ValueError):
        a, b, c, d, e, f = map(float, dataset.ImageOrientationPatient)
        x, y, z = map(float, dataset.ImagePositionPatient)
        # Along the cross product, which NumPy takes ten times as long over.
        position = (b * f - c * e) * x + (c * d - a * f) * y + (a * e - b * d) * z
        return position if math.isfinite(position) else None
    return None
