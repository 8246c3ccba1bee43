"""The slices of a CT file, classic or enhanced: where each lies, and its pixels in HU."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset

from preread_inference.errors import UnreadableImageError
from preread_inference.imaging.codecs import FrameFile, digest
from preread_inference.imaging.geometry import Orientation
from preread_inference.imaging.header import text
from preread_inference.imaging.section import AIR_HU, Section

# A gantry tilts by up to 30 degrees. This is the cosine of 37.
_AXIAL_FROM = 0.8
MAX_SIDE_PX, _WIDEST_FIELD_MM = 2048, 1200
_DENSEST_HU = 3071
_REFORMATS = re.compile(r"(^|\\)(REFORMATTED|MPR|CPR|CURVED|PROJECTION IMAGE)(\\|$)|\b(MIP|MINIP|VRT|SSD)\b")
_CAPTURES = re.compile(r"SCREEN ?(SAVE|SHOT)|DOSE|PROTOCOL|\bPROT\b")
# Spectral maps, PS3.3 C.11.1.1.2.
_NOT_HU = {"ED", "EDW", "HU_MOD", "MGML", "PCT", "Z_EFF"}


class DamagedSliceError(UnreadableImageError):
    def __init__(self, cause: str, damaged: "Slice") -> None:
        super().__init__(cause)
        self.slice = damaged


@dataclass(frozen=True, eq=False)
class Slice:
    file: FrameFile
    frame: int | None
    """From 1, in an enhanced object."""
    sop_class_uid: str
    sop_instance_uid: str
    number: int | None
    """The one that a viewer shows: the frame's, or else the instance's."""
    z_mm: float
    """Of its centre. It grows toward the head."""
    orientation: Orientation
    shape: tuple[int, int]
    spacing_mm: tuple[float, float]
    """This and `shape` are of the upright picture."""
    rescale: tuple[float, float]
    padding: tuple[float, float] | None
    acquisition: tuple[float, float]
    """Acquisition number and temporal position, where the header has them."""
    thickness_mm: float | None
    kernel: str

    def section(self) -> tuple[Section, str]:
        """With the digest of the stored values."""
        try:
            stored = self.file.pixels((self.frame or 1) - 1)
        except UnreadableImageError as error:
            raise DamagedSliceError(str(error), self) from error
        slope, intercept = self.rescale
        hu = stored.astype(np.float32) * slope + intercept
        if self.padding:
            hu[(self.padding[0] <= stored) & (stored <= self.padding[1])] = AIR_HU
        # Not at -1000: noise below it belongs to the lung's histogram.
        upright = self.orientation.upright(hu.clip(-1024, _DENSEST_HU))
        return Section(np.ascontiguousarray(upright), self.spacing_mm), digest(stored)


def slices_of(path: Path) -> tuple[Dataset, list[Slice | str]]:
    """The header, and for each frame its slice or the reason why it is not read."""
    file, header = FrameFile.open(path)
    frames = header.get("PerFrameFunctionalGroupsSequence")
    if not frames:
        return header, [_slice(file, header, header, None)]
    shared = (header.get("SharedFunctionalGroupsSequence") or [Dataset()])[0]
    return header, [
        _slice(file, header, _flattened(shared, own), frame) for frame, own in enumerate(frames, 1)
    ]


def _flattened(*groups: Dataset) -> Dataset:
    """A frame's functional groups (PS3.3 C.7.6.16), as the plain attributes of a classic image."""

    def items() -> Iterator[Dataset]:
        for group in groups:
            yield from (macro.value[0] for macro in group if macro.VR == "SQ" and macro.value)

    return Dataset({tag: element for item in items() for tag, element in item.items()})


def _slice(file: FrameFile, header: Dataset, own: Dataset, frame: int | None) -> Slice | str:
    kind = (text(own, "FrameType") or text(header, "ImageType")).upper()
    if "LOCALIZER" in kind:
        return "a localizer"
    if _CAPTURES.search(kind):
        return "a screen capture"
    cosines, corner = _numbers(own, "ImageOrientationPatient", 6), _numbers(own, "ImagePositionPatient", 3)
    spacing, size = _numbers(own, "PixelSpacing", 2), (header.get("Rows"), header.get("Columns"))
    if not (cosines and corner and spacing and min(spacing) > 0 and all(size)):
        return "the header gives no position, orientation or pixel spacing"
    across, down = np.reshape(cosines, (2, 3))
    if abs(np.cross(across, down)[2]) < _AXIAL_FROM:
        return "not axial: a coronal, sagittal or oblique set"
    if _REFORMATS.search(kind):
        return "a reformat or projection"
    intercept = _numbers(own, "RescaleIntercept", 1)
    unit = text(own, "RescaleType").upper()
    # Some scanners leave the unit of ordinary slices unspecified, but so does a perfusion map.
    derived_map = unit == "US" and kind.startswith("DERIVED")
    if not intercept or unit in _NOT_HU or derived_map or header.get("BitsAllocated") == 8:
        return "the pixel values are not in HU"
    rows, columns = int(header.Rows), int(header.Columns)
    if max(rows, columns) > MAX_SIDE_PX or max(rows * spacing[0], columns * spacing[1]) > _WIDEST_FIELD_MM:
        return f"a slice of more than {MAX_SIDE_PX} pixels or {_WIDEST_FIELD_MM} mm on a side"
    if not frame and _first(header, "NumberOfFrames") > 1:
        return "several frames without a position for each"
    orientation = Orientation.of_axial(across, down)
    order = -1 if orientation.transposed else 1
    padding = _numbers(header, "PixelPaddingValue", 1) + _numbers(header, "PixelPaddingRangeLimit", 1)
    instance_number = _numbers(header, "InstanceNumber", 1)
    return Slice(
        file=file,
        frame=frame,
        sop_class_uid=text(header, "SOPClassUID"),
        sop_instance_uid=text(header, "SOPInstanceUID"),
        number=frame or (int(instance_number[0]) if instance_number else None),
        z_mm=float(
            corner[2] + (across[2] * spacing[1] * (columns - 1) + down[2] * spacing[0] * (rows - 1)) / 2
        ),
        orientation=orientation,
        shape=(rows, columns)[::order],  # type: ignore[arg-type]
        spacing_mm=(spacing[0], spacing[1])[::order],  # type: ignore[arg-type]
        rescale=(_first(own, "RescaleSlope") or 1, intercept[0]),
        padding=(min(padding), max(padding)) if padding else None,
        acquisition=(
            _first(own, "FrameAcquisitionNumber", "AcquisitionNumber"),
            _first(own, "TemporalPositionIndex", "TemporalPositionIdentifier"),
        ),
        thickness_mm=_first(own, "SliceThickness") or None,
        kernel=text(own, "ConvolutionKernel"),
    )


def _numbers(dataset: Dataset, keyword: str, count: int) -> list[float]:
    """Empty unless the attribute holds that many finite numbers."""
    with suppress(ValueError):
        values = [float(part) for part in text(dataset, keyword).split("\\")]
        if len(values) == count and np.isfinite(values).all():
            return values
    return []


def _first(dataset: Dataset, *keywords: str) -> float:
    return next((value for keyword in keywords for value in _numbers(dataset, keyword, 1)), 0)
