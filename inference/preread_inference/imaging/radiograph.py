"""A radiograph as a viewer shows it: bone bright, head up, the patient's left on the right."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from pydicom import Dataset
from pydicom.pixels.processing import apply_modality_lut, apply_voi_lut

from preread_inference.errors import UnreadableImageError
from preread_inference.imaging.codecs import digest
from preread_inference.imaging.collimation import exposed_field
from preread_inference.imaging.geometry import Box, Orientation, Pixels
from preread_inference.imaging.halving import film_pixels, pixel_step
from preread_inference.imaging.header import age_years, filled, text

_WINDOW = (
    "WindowCenter",
    "WindowWidth",
    "VOILUTFunction",
    "PhotometricInterpretation",
    "BitsStored",
    "PixelRepresentation",
)


@dataclass(frozen=True, eq=False)
class Radiograph:
    pixels: Pixels
    """Upright, from 0 (black) to 1."""
    orientation: Orientation
    age_years: float | None
    pixel_digest: str
    step: int = 1
    """A pixel stands for this many stored ones along each side."""

    @cached_property
    def field(self) -> Box:
        return exposed_field(self.pixels)

    @property
    def exposed(self) -> Pixels:
        field = self.field
        return self.pixels[int(field.top) : int(field.bottom), int(field.left) : int(field.right)]

    @classmethod
    def from_dicom(cls, dataset: Dataset) -> "Radiograph":
        stored = film_pixels(dataset)
        try:
            shown = _displayed(stored, dataset)
        except Exception as error:  # pydicom raises many kinds on a malformed table
            raise UnreadableImageError("the image's rescale, window or lookup table is invalid") from error
        orientation = Orientation.parse(text(dataset, "PatientOrientation"))
        return cls(
            orientation.upright(shown), orientation, age_years(dataset), digest(stored), pixel_step(dataset)
        )

    @classmethod
    def from_picture(cls, path: Path) -> "Radiograph":
        """Read a PNG or JPEG, which is taken to be upright."""
        try:
            with Image.open(path) as picture:
                stored = np.asarray(ImageOps.exif_transpose(picture).convert("F"))
        except (OSError, Image.DecompressionBombError) as error:
            raise UnreadableImageError("the picture is damaged or is not a PNG or JPEG") from error
        return cls(_unit_range(stored), Orientation(), None, digest(stored))


def _displayed(stored: NDArray[Any], dataset: Dataset) -> Pixels:
    """PS3.3 C.11: modality LUT or rescale, the first VOI LUT or else the first window, then polarity."""
    lowest, highest = int(stored.min()), int(stored.max())
    # A film has far fewer grey levels than pixels, so transform the levels and look the pixels up.
    tabulated = highest - lowest < stored.size
    levels = np.arange(lowest, highest + 1) if tabulated else stored
    if dataset.get("ModalityLUTSequence") or (
        text(dataset, "RescaleSlope") and text(dataset, "RescaleIntercept")
    ):
        levels = apply_modality_lut(levels, dataset)
    if (tables := dataset.get("VOILUTSequence")) and tables[0].get("LUTDescriptor"):
        # pydicom indexes the table in the type of its entries, which wraps for 8-bit ones.
        tables[0].LUTDescriptor = [*tables[0].LUTDescriptor[:2], 16]
        levels = apply_voi_lut(np.rint(levels).astype(np.int64), dataset)
    elif float(text(dataset, "WindowWidth").split("\\")[0] or 0) > 1:
        # Given the whole header, pydicom trips on an empty function and inverts for a negative slope.
        levels = apply_voi_lut(levels, filled(dataset, _WINDOW))
    shown = _unit_range(levels)
    # MONOCHROME1 and an INVERSE shape say the same thing (PS3.3 C.8.11.3.1.2): invert once.
    if (
        dataset.PhotometricInterpretation == "MONOCHROME1"
        or text(dataset, "PresentationLUTShape") == "INVERSE"
    ):
        shown = 1 - shown
    return shown[np.subtract(stored, lowest, dtype=np.intp)] if tabulated else shown


def _unit_range(values: NDArray[Any]) -> Pixels:
    pixels = values.astype(np.float32)
    pixels -= pixels.min()
    pixels /= pixels.max() or 1
    return pixels
