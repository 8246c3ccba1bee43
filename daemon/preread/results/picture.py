"""The secondary capture: the anatomy, side markers beside it, and the words in a band below it."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from preread.results.overlay import COOL, SHOWN_FROM, WARM, Colour, Palette, anatomy, palette_of
from preread.results.result import DISCLAIMER, REVISION_NOTE, Result
from preread_inference.findings import Doubt, Finding

_BAND, _RULE, _DIM, _BRIGHT = (22, 22, 22), (70, 70, 70), (170, 170, 170), (240, 240, 240)
_LEGENDS = {WARM: "Evidence for the finding, not its extent", COOL: "Evidence in a doubtful call"}
_MIN_WIDTH_PX = 1024
# Sizes are in hundredths of the picture's width.
_MARGIN, _LARGE, _MEDIUM, _SMALL = 4.5, 3.0, 2.0, 1.5


def draw(result: Result) -> NDArray[np.uint8]:
    findings = result.reading.findings
    # Without findings there is no anatomy, so the notice cannot be taken for a clear heatmap.
    film = anatomy(result.film, findings) if result.film and findings else Image.new("RGB", (0, 300))
    unit = max(film.width, _MIN_WIDTH_PX) / (100 - 2 * _MARGIN)
    band = _write_band(result, unit)
    picture = Image.new("RGB", (band.width, film.height + band.height))
    picture.paste(film, ((band.width - film.width) // 2, 0))
    picture.paste(band, (0, film.height))
    pen = ImageDraw.Draw(picture)
    if findings:
        doubt = "?" if any(Doubt.SIDE_UNCERTAIN in finding.doubts for finding in findings) else ""
        for letter, x in (("R", _MARGIN / 2), ("L", 100 - _MARGIN / 2)):
            pen.text((x * unit, film.height * 0.3), letter + doubt, _BRIGHT, _font(3.4 * unit), "mm")
    else:
        pen.text((_MARGIN * unit, film.height * 0.65), "NOT ANALYSED", _BRIGHT, _font(7 * unit), "lm")
    return np.asarray(picture)


def _write_band(result: Result, unit: float) -> Image.Image:
    band = _Band(unit)
    if result.replaces:
        band.write(REVISION_NOTE, _MEDIUM, _BRIGHT)
    if result.analysed:
        band.caption("preread", result.probability_caption)
        for finding in result.reading.findings:
            band.verdict(finding)
    else:
        band.write(result.not_analysed_text, _LARGE, _BRIGHT)
    band.rule()
    shown = {palette_of(finding) for finding in result.reading.findings}
    for palette, meaning in _LEGENDS.items():
        if palette in shown:
            band.legend(palette, meaning)
    for note in result.notes:
        band.write(note, _SMALL, _DIM)
    band.write(DISCLAIMER, _SMALL, _BRIGHT)
    band.write(result.provenance, _SMALL * 0.85, _DIM)
    return band.finished()


class _Band:
    """Lines of text, written from the top down."""

    def __init__(self, unit: float) -> None:
        self._unit = unit
        self._left, self._right, self._y = _MARGIN * unit, (100 - _MARGIN) * unit, 1.5 * unit
        self._image = Image.new("RGB", (round(100 * unit), round(70 * unit)), _BAND)
        self._pen = ImageDraw.Draw(self._image)

    def write(self, words: str, size: float, colour: Colour, room: float = 1.0) -> None:
        font = _font(size * self._unit)
        lines = [""]
        for word in words.split():
            if lines[-1] and font.getlength(lines[-1] + word) > room * (self._right - self._left):
                lines.append("")
            lines[-1] += word + " "
        for line in lines:
            self._pen.text((self._left, self._y), line, colour, font)
            self._y += 1.4 * size * self._unit

    def caption(self, left: str, right: str) -> None:
        self._pen.text((self._right, self._y), right, _DIM, _font(_SMALL * self._unit), "ra")
        self.write(left, _SMALL, _DIM)

    def verdict(self, finding: Finding) -> None:
        palette = palette_of(finding)
        colour = palette.strong if palette else _BRIGHT
        self._pen.text(
            (self._right, self._y), finding.probability_text, colour, _font(_LARGE * self._unit), "ra"
        )
        self.write(finding.statement, _LARGE, colour, room=0.88)
        if finding.doubts:
            self.write(f"NEEDS REVIEW: {', '.join(finding.doubts)}", _MEDIUM, colour)

    def legend(self, palette: Palette, meaning: str) -> None:
        font = _font(_SMALL * self._unit)
        width, height = round(18 * self._unit), round(_SMALL * self._unit)
        right = self._right - font.getlength("  stronger")
        tint = palette.tint(np.tile(np.linspace(SHOWN_FROM, 1, width, dtype=np.float32), (height, 1)))
        ramp = Image.alpha_composite(Image.new("RGBA", tint.size, (170, 170, 170, 255)), tint)
        self._image.paste(ramp, (round(right - width), round(self._y + 0.15 * self._unit)))
        self._pen.text((right - width, self._y), "weaker  ", _DIM, font, "ra")
        self._pen.text((self._right, self._y), "stronger", _DIM, font, "ra")
        self.write(meaning, _SMALL, _DIM)

    def rule(self) -> None:
        y = self._y + 0.5 * self._unit
        self._pen.line((self._left, y, self._right, y), _RULE)
        self._y += 1.4 * self._unit

    def finished(self) -> Image.Image:
        return self._image.crop((0, 0, self._image.width, round(self._y + self._unit)))


@lru_cache(maxsize=32)
def _font(size_px: float) -> ImageFont.FreeTypeFont:
    """The typeface inside Pillow, since a server may have no fonts."""
    font = ImageFont.load_default(round(size_px))
    assert isinstance(font, ImageFont.FreeTypeFont)
    return font
