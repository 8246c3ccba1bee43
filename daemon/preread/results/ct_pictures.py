"""The anatomy of a CT result: a coronal overview with its regions, and key slices."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
from PIL import Image, ImageDraw

from preread.results.lettering import BRIGHT, Colour, font
from preread.results.overlay import WARM, lay_heat
from preread_inference.errors import UnreadableImageError
from preread_inference.findings import Finding, KeySlice, Reading
from preread_inference.imaging.geometry import Box, Pixels, cut_out, resample
from preread_inference.imaging.section import AIR_HU, Section
from preread_inference.imaging.series import Series
from preread_inference.imaging.slices import Slice
from preread_inference.imaging.spacing import spread

WIDTH_PX = 1140
# Okabe and Ito's colours, which stay apart with colour blindness.
COLOURS: dict[str, Colour] = {
    "brain": (220, 140, 185),
    "neck": (240, 228, 66),
    "chest": (86, 180, 233),
    "abdomen": (230, 159, 0),
    "pelvis": (40, 190, 140),
    "consolidation": (240, 110, 40),
    "emphysema": (86, 180, 233),
    "septal_thickening": (40, 190, 140),
    "honeycombing": (220, 140, 185),
    "ground_glass": (240, 228, 66),
}
SOFT_TISSUE_HU, _BRAIN_HU, LUNG_HU = (-160, 240), (-30, 130), (-1350, 150)
_OVERVIEW_PX, _OVERVIEW_STEP_MM, _OVERVIEW_ROWS = 460, 5, 120
_TEXT_PX, _GAP_PX = 20, 6
_TINT = 0.38


def ct_anatomy(series: Series, reading: Reading, labels: Sequence[str]) -> Image.Image:
    if reading.key_slices:
        columns = min(3, len(reading.key_slices))
        size = min(700, WIDTH_PX // columns)
        return _grid([_pattern_panel(series, key, labels, size) for key in reading.key_slices], columns)
    shown = [finding for finding in reading.findings if finding.extent or finding.heat]
    regions = [finding for finding in shown if finding.extent]
    size = (WIDTH_PX - _OVERVIEW_PX) // min(2, len(shown))
    panels = _grid([_heat_panel(series, finding, size) for finding in shown], min(2, len(shown)))
    if len(series.slices) < 3:
        return panels
    overview = _overview(series, regions, max(panels.height, _OVERVIEW_PX))
    picture = Image.new("RGB", (WIDTH_PX, overview.height))
    picture.paste(overview)
    picture.paste(panels, (overview.width, (overview.height - panels.height) // 2))
    return picture


def _overview(series: Series, regions: Sequence[Finding], height_px: int) -> Image.Image:
    """A slab through the middle of the body, in true proportion, with a bar for each region."""
    line_px, positions, lines = 256, [], []
    width_mm = max(each.shape[1] * each.spacing_mm[1] for each in series.slices)
    for index in spread(series.positions_mm, _OVERVIEW_STEP_MM, most=_OVERVIEW_ROWS):
        with suppress(UnreadableImageError):  # the picture can do without a slice that no model has read
            section = series.section(series.slices[index])
            rows = len(section.hu)
            slab = section.hu[round(0.3 * rows) : round(0.7 * rows) : max(1, rows // 128)]
            line = 0.75 * slab.mean(axis=0) + 0.25 * slab.max(axis=0).clip(max=1200)
            across_mm = np.linspace(-0.5, 0.5, line_px) * section.size_mm[1]
            smooth = resample(line[None], line_px, 1)[0]
            lines.append(
                np.interp(np.linspace(-0.5, 0.5, line_px) * width_mm, across_mm, smooth, AIR_HU, AIR_HU)
            )
            positions.append(-series.slices[index].z_mm)
    margin, length_mm = 2 * _TEXT_PX, max(positions[-1] - positions[0], 1)
    per_mm = min((_OVERVIEW_PX - margin) / width_mm, (height_px - 2 * margin) / length_mm)
    width, height = round(per_mm * width_mm), max(2, round(per_mm * length_mm))
    wanted = np.linspace(positions[0], positions[-1], height)
    coronal = np.array([np.interp(wanted, positions, column) for column in np.transpose(lines)], np.float32).T
    picture = Image.new("RGB", (_OVERVIEW_PX, height_px))
    left, top = (_OVERVIEW_PX - width + _TEXT_PX) // 2, (height_px - height) // 2
    picture.paste(_grey(resample(coronal, width, height), (-700, 600)), (left, top))
    pen = ImageDraw.Draw(picture)
    for finding in regions:
        assert finding.extent is not None
        upper, lower = (top + (-z - positions[0]) * per_mm for z in finding.extent.z_mm)
        colour = COLOURS[finding.value]
        pen.rectangle((left - 14, upper, left - 6, lower + 1), colour)
        pen.line((left - 6, upper, left + width - _GAP_PX, upper), colour)
        pen.line((left - 6, lower + 1, left + width - _GAP_PX, lower + 1), colour)
        _write(pen, (left + 2, (upper + lower) / 2), finding.value.capitalize(), colour, "lm")
    _write(pen, (left + 2, top - _GAP_PX), "R", BRIGHT, "ld")
    _write(pen, (left + width - _GAP_PX, top - _GAP_PX), "L", BRIGHT, "rd")
    return picture


def _heat_panel(series: Series, finding: Finding, size_px: int) -> Image.Image:
    assert finding.on is not None
    picture = panel(
        series.section(finding.on), _BRAIN_HU if finding.value == "brain" else SOFT_TISSUE_HU, size_px
    )
    if finding.heat:
        lay_heat(picture, WARM, finding.heat.values, Box(0, 0, size_px, size_px))
    return _captioned(picture, finding.value.capitalize(), COLOURS.get(finding.value, BRIGHT), finding.on)


def _pattern_panel(series: Series, key: KeySlice, labels: Sequence[str], size_px: int) -> Image.Image:
    section = series.section(key.on)
    picture = panel(section, LUNG_HU, size_px)

    def cover(mask: np.typing.NDArray[np.bool_]) -> Pixels:
        return cut_out(mask.astype(np.float32), section.view, size_px).clip(0, 1)

    for index, label in enumerate(labels):
        if label in COLOURS and (key.labels == index).any():
            picture.paste(COLOURS[label], mask=_grey(_TINT * cover(key.labels == index), (0, 1)).convert("L"))
    # The outline shows what was counted as lung, and so what was not.
    lung = cover(key.labels >= 0) > 0.5
    edge = (lung != np.roll(lung, 1, 0)) | (lung != np.roll(lung, 1, 1))
    picture.paste((70, 110, 255), mask=Image.fromarray(edge))
    return _captioned(picture, "", BRIGHT, key.on)


def panel(section: Section, window: tuple[int, int], size_px: int) -> Image.Image:
    return _grey(cut_out(section.hu - AIR_HU, section.view, size_px) + AIR_HU, window)


def _captioned(panel: Image.Image, name: str, colour: Colour, on: Slice) -> Image.Image:
    pen, (width, height) = ImageDraw.Draw(panel), panel.size
    place = f"image {on.number}" if on.number is not None else f"z {on.z_mm:.0f} mm"
    _write(
        pen, (width / 2, height - _GAP_PX), f"{name}, {place}" if name else place.capitalize(), colour, "md"
    )
    _write(pen, (_GAP_PX, 2 * _TEXT_PX), "R", BRIGHT, "la")
    _write(pen, (width - 2 * _GAP_PX, 2 * _TEXT_PX), "L", BRIGHT, "ra")
    return panel


def _grid(panels: Sequence[Image.Image], columns: int) -> Image.Image:
    size = panels[0].width
    picture = Image.new("RGB", (columns * size, math.ceil(len(panels) / columns) * size))
    for index, panel in enumerate(panels):
        picture.paste(panel, (index % columns * size, index // columns * size))
    return picture


def _grey(values: Pixels, window: tuple[int, int]) -> Image.Image:
    grey = np.clip((values - window[0]) / (window[1] - window[0]), 0, 1)
    return Image.fromarray((255 * grey + 0.5).astype(np.uint8)).convert("RGB")


def _write(
    pen: ImageDraw.ImageDraw, at: tuple[float, float], words: str, colour: Colour, anchor: str
) -> None:
    pen.rectangle(pen.textbbox(at, words, font(_TEXT_PX), anchor, stroke_width=3), (0, 0, 0))
    pen.text(at, words, colour, font(_TEXT_PX), anchor)
