"""One axial CT picture in HU, and the patient's outline in it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from preread_inference.imaging.geometry import Box, Pixels, cut_out, resample

AIR_HU = -1000.0
PNG_OFFSET_HU = 1024
"""A 16-bit PNG holds HU plus this."""
Mask = NDArray[np.bool_]

_OUTLINE_PX = 128
_SMALLEST_VIEW_MM = 170
# Always under the first width, and under the second if the rim of the field runs through the patient.
_SMALL_FIELD_MM = (150, 260)
_DENSER_THAN_AIR_HU = -930
_SMALLEST_BODY_MM2 = 300
# Arms and the second leg count as body. Ears, cables and what is left of the table do not.
_LEAST_SHARE_OF_LARGEST = 0.08


@dataclass(frozen=True, eq=False)
class Section:
    hu: Pixels
    """Anterior up and the patient's left on the right, however the patient lay."""
    spacing_mm: tuple[float, float] | None
    """Between rows, then between columns."""
    floor_hu: float = AIR_HU
    """What air reads as. It is higher in a training picture that was saved through a window."""

    @property
    def windowed(self) -> bool:
        return self.floor_hu != AIR_HU

    @property
    def size_mm(self) -> tuple[float, float]:
        down, across = self.spacing_mm or (1, 1)
        return self.hu.shape[0] * down, self.hu.shape[1] * across

    @cached_property
    def tissue(self) -> Mask:
        """The patient without the table, on a coarse grid over the whole picture."""
        from scipy import ndimage  # slow to import, and a radiograph does not need it

        coarse = resample(self.hu, _OUTLINE_PX, _OUTLINE_PX)
        dense = coarse > max(-350, self.floor_hu + 16)
        parts, count = ndimage.label(ndimage.binary_opening(dense, np.ones((3, 3))))
        areas = np.bincount(parts.ravel(), minlength=2)
        areas[0] = 0
        area_mm2 = areas.max() * np.prod(self.size_mm) / _OUTLINE_PX**2
        if not count or (self.spacing_mm and area_mm2 < _SMALLEST_BODY_MM2):
            return np.zeros_like(dense)
        return np.asarray((areas >= _LEAST_SHARE_OF_LARGEST * areas.max())[parts])

    @cached_property
    def body(self) -> Box:
        """The whole picture, if nobody is in it."""
        height, width = self.hu.shape
        if not self.tissue.any():
            return Box(0, 0, width, height)
        return Box.around(self.tissue).scaled(width / _OUTLINE_PX, height / _OUTLINE_PX)

    @cached_property
    def view(self) -> Box:
        """A square in millimetres around the body, so that the field of view does not matter."""
        down, across = self.spacing_mm or (1, 1)
        side = 1.06 * max(self.body.height * down, self.body.width * across)
        side = max(side, _SMALLEST_VIEW_MM) if self.spacing_mm else side
        return self.body.resized(side / across, side / down)

    @property
    def is_small_field(self) -> bool:
        """Magnified onto a part, such as the spine, the heart or an ear."""
        width_mm = min(self.size_mm)
        angles = np.linspace(0, 2 * np.pi, 180)
        rows, columns = (np.array([np.sin(angles), np.cos(angles)]) * 0.48 + 0.5) * np.array(self.hu.shape)[
            :, None
        ]
        inside_patient = np.mean(self.hu[rows.astype(int), columns.astype(int)] > _DENSER_THAN_AIR_HU)
        return bool(width_mm < _SMALL_FIELD_MM[0] or (width_mm < _SMALL_FIELD_MM[1] and inside_patient > 0.6))

    def square(self, size_px: int) -> Pixels:
        """The view, with air in place of the table and all else outside the patient."""
        from scipy import ndimage

        height, width = self.hu.shape
        inside = ndimage.binary_dilation(spanned(self.tissue, 0) | spanned(self.tissue, 1), iterations=2)
        on_grid = self.view.scaled(_OUTLINE_PX / width, _OUTLINE_PX / height)
        kept = cut_out(inside.astype(np.float32), on_grid, size_px).clip(0, 1)
        above_air = cut_out(self.hu - self.floor_hu, self.view, size_px).clip(0)
        return np.asarray(above_air * kept + self.floor_hu, np.float32)


def spanned(mask: Mask, axis: int) -> Mask:
    """What lies between the first and the last set pixel of each line along the axis."""
    after_first = np.logical_or.accumulate(mask, axis)
    return np.asarray(after_first & np.flip(np.logical_or.accumulate(np.flip(mask, axis), axis), axis))
