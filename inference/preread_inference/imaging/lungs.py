"""Find the lungs in CT slices, by density and shape."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.morphology import convex_hull_image

from preread_inference.imaging.geometry import Pixels, resample
from preread_inference.imaging.section import Mask, Section

Sides = NDArray[np.uint8]
RIGHT, LEFT = 1, 2

_GRID_PX = 192
_AERATED_BELOW_HU = -300
# Lung has vessels and walls in it. The windpipe, the gut and the gap beside an arm have none.
_GAS_BELOW_HU = -972
_LEAST_MM2, _AIRWAY_MM2, _AIRWAY_OFF_CENTRE_MM = 120, 700, 28
_FLESH_HU = 250
_VESSEL_MM = 5
_CONSOLIDATED_HU = (-300, 130)


def find_lungs(sections: Sequence[Section], in_chest: Sequence[bool]) -> list[Sides]:
    """For each section, from the head down: 0, RIGHT or LEFT for each pixel."""
    grids = [resample(section.hu, _GRID_PX, _GRID_PX) for section in sections]
    aerated: list[Sides] = []
    for section, grid, chest in zip(sections, grids, in_chest, strict=True):
        aerated.append(_aerated(section, grid, None if chest or not aerated else aerated[-1] > 0))
    lungs = []
    for index, (section, grid) in enumerate(zip(sections, grids, strict=True)):
        below = np.sum(aerated[index + 1 :], axis=0) > 0
        sides = aerated[index].copy()
        for side in (RIGHT, LEFT):
            whole = _with_dense_parts(aerated[index] == side, grid, below, section)
            sides[whole & (sides == 0)] = side
        rows, columns = (np.arange(length) * _GRID_PX // length for length in section.hu.shape)
        lungs.append(sides[np.ix_(rows, columns)])
    return lungs


def _aerated(section: Section, grid: Pixels, above: Mask | None) -> Sides:
    """Below the diaphragm, air counts as lung only under the lung of the slice `above`."""
    sides = np.zeros(grid.shape, np.uint8)
    if not section.tissue.any():
        return sides
    hull = resample(convex_hull_image(section.tissue).astype(np.float32), _GRID_PX, _GRID_PX) > 0.5
    inside = ndimage.binary_erosion(hull, iterations=2)
    rim = inside & ~ndimage.binary_erosion(inside)
    parts, count = ndimage.label((grid < _AERATED_BELOW_HU) & inside)
    down_mm, across_mm = np.array(section.size_mm) / _GRID_PX
    areas_mm2 = np.bincount(parts.ravel(), minlength=count + 1) * down_mm * across_mm
    body = section.body.scaled(_GRID_PX / section.hu.shape[1], 1)
    centre = (body.left + body.right) / 2
    # A sturdy table passes for tissue, and with the back it encloses air. It is nowhere as thick as flesh.
    flesh = ndimage.binary_opening(np.abs(grid) < _FLESH_HU, iterations=3)
    in_flesh = convex_hull_image(flesh) if flesh.any() else flesh
    lung = []
    for label in np.flatnonzero(areas_mm2[1:] > _LEAST_MM2) + 1:
        part = parts == label
        core = ndimage.binary_erosion(part)
        gas = np.median(grid[core if core.any() else part]) < _GAS_BELOW_HU
        small = areas_mm2[label] < _AIRWAY_MM2
        central = abs(np.nonzero(part)[1].mean() - centre) * across_mm < _AIRWAY_OFF_CENTRE_MM
        # Only a field of view that cuts through the lung brings it to the outline, and then for a short way.
        outdoors = rim[part].any() and (gas or rim[part].mean() > 0.04)
        stray = above is not None and (gas or above[part].mean() < 0.7)
        on_table = in_flesh[part].mean() < 0.6
        if not (outdoors or on_table or stray or (small and (gas or central))):
            lung.append(part)
    if not lung:
        return sides
    first, reach = round(centre - 0.08 * body.width), max(1, round(0.16 * body.width))
    columns = np.sum(lung, axis=(0, 1))[first : first + reach]
    cut = first + int((columns + 0.01 * np.abs(np.arange(len(columns)) - reach / 2)).argmin())
    by_column = np.where(np.arange(_GRID_PX) < cut, RIGHT, LEFT)
    for part in lung:
        on_right = part[:, :cut].sum() / part.sum()
        side = by_column if 0.15 < on_right < 0.85 else RIGHT if on_right > 0.5 else LEFT
        sides = np.where(part, side, sides).astype(np.uint8)
    return sides


def _with_dense_parts(lung: Mask, grid: Pixels, below: Mask, section: Section) -> Mask:
    """Add vessels, and consolidation that lies inside the lung or bites into it from the ribs.

    The heart and the hilum bite from the midline, and the dome of the diaphragm has no lung below it.
    """
    if not lung.any():
        return lung
    steps = max(1, round(_VESSEL_MM * _GRID_PX / section.size_mm[1]))
    closed = ndimage.binary_closing(lung, iterations=steps) | lung
    hull = convex_hull_image(closed)
    mouth = hull & ~ndimage.binary_erosion(hull, iterations=2)
    dense = ndimage.binary_opening(hull & ~closed, iterations=2)
    pockets, count = ndimage.label(dense)
    height, width = section.hu.shape
    body = section.body.scaled(_GRID_PX / width, _GRID_PX / height)
    middle = np.argwhere(closed).mean(axis=0)
    inward = np.array([body.top + 0.4 * body.height, body.left + 0.5 * body.width]) - middle
    for label in range(1, count + 1):
        pocket = pockets == label
        opening = np.argwhere(pocket & mouth)
        from_ribs = not len(opening) or (opening.mean(axis=0) - middle) @ inward < 0
        if from_ribs and (below & pocket).sum() > 0.5 * pocket.sum():
            grown = ndimage.binary_dilation(pocket, iterations=2) & hull
            closed |= grown & (_CONSOLIDATED_HU[0] <= grid) & (grid < _CONSOLIDATED_HU[1])
    return np.asarray(closed)
