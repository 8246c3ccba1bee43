"""Cut a slice's lungs into the square ROIs that a pattern classifier reads."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from preread_inference.imaging.geometry import Box, Pixels, resample
from preread_inference.imaging.lungs import Sides
from preread_inference.imaging.section import Section

_KNOWN_SPACING_MM = (0.55, 0.95)
# The lung's edge is blurred into the chest wall, which would read as ground glass.
_EDGE_MM = 3
_LEAST_LUNG_IN_CELL = 0.2


@dataclass(frozen=True, eq=False)
class Tiles:
    rois: Pixels
    """Each overlaps its neighbours by half, and speaks for the cell at its middle."""
    owners: NDArray[np.intp]
    """For each pixel of the section, the index of the ROI that speaks for it, or -1."""
    cells: tuple[Box, ...] = ()
    """In pixels of the section."""


def tile(section: Section, sides: Sides, size_px: int) -> Tiles:
    spacing_mm = float(np.clip(np.mean(section.spacing_mm or 0.7), *_KNOWN_SPACING_MM))
    height, width = (round(length / spacing_mm) for length in section.size_mm)
    hu = resample(section.hu, width, height)
    lung = resample((sides > 0).astype(np.float32), width, height) > 0.5
    core = ndimage.binary_erosion(lung, iterations=round(_EDGE_MM / spacing_mm))
    cell = size_px // 2
    padded = np.pad(core, [(0, -height % cell), (0, -width % cell)])
    cover = padded.reshape(-1, cell, padded.shape[1] // cell, cell).mean(axis=(1, 3))
    chosen = cover >= _LEAST_LUNG_IN_CELL
    if not chosen.any():
        return Tiles(np.empty((0, size_px, size_px), np.float32), np.full(sides.shape, -1))
    filled = np.pad(_mirrored_outward(hu, core), size_px, "reflect")
    corners = np.argwhere(chosen) * cell + size_px - cell // 2
    rois = np.stack([filled[top : top + size_px, left : left + size_px] for top, left in corners])
    # A cell at the edge goes with the nearest one that was read.
    distance, nearest = ndimage.distance_transform_edt(~chosen, return_indices=True)
    indices = np.where(distance < 2, (np.cumsum(chosen).reshape(chosen.shape) - 1)[tuple(nearest)], -1)
    rows, columns = (
        np.arange(own) * resampled // own // cell
        for own, resampled in zip(sides.shape, hu.shape, strict=True)
    )
    across, down = cell * sides.shape[1] / width, cell * sides.shape[0] / height
    cells = tuple(Box(x, y, x + 1, y + 1).scaled(across, down) for y, x in np.argwhere(chosen).tolist())
    return Tiles(rois, np.where(sides > 0, indices[np.ix_(rows, columns)], -1), cells)


def _mirrored_outward(hu: Pixels, lung: NDArray[np.bool_]) -> Pixels:
    """Reflect the lung over its edge, so that ribs and heart are in no ROI."""
    nearest = ndimage.distance_transform_edt(~lung, return_distances=False, return_indices=True)
    opposite = (2 * nearest - np.indices(lung.shape)).clip(0, np.array(lung.shape)[:, None, None] - 1)
    return np.asarray(np.where(lung[tuple(opposite)], hu[tuple(opposite)], hu[tuple(nearest)]))
