"""The secondary capture: the anatomy, side markers beside it, and the words in a band below it."""

from dataclasses import replace
from io import BytesIO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from preread.results.ct_pictures import COLOURS, ct_anatomy
from preread.results.lettering import BRIGHT, DIM, Colour, font, paragraph
from preread.results.overlay import COOL, SHOWN_FROM, WARM, Palette, anatomy, palette_of
from preread.results.result import Result
from preread_inference.findings import Doubt, Finding
from preread_inference.imaging.radiograph import Radiograph
from preread_inference.imaging.series import Series

_BAND, _RULE = (22, 22, 22), (70, 70, 70)
_LEGENDS = {WARM: "Evidence for the finding, not its extent", COOL: "Evidence in a doubtful call"}
_CT_LEGEND = "Evidence for the region or for contrast. It marks no lesion."
_MIN_WIDTH_PX = 1024
# Sizes are in hundredths of the picture's width.
_MARGIN, _LARGE, _MEDIUM, _SMALL = 4.5, 3.0, 2.0, 1.5


def draw(result: Result) -> NDArray[np.uint8]:
    findings = result.reading.findings
    # Without findings there is no anatomy, so the notice cannot be taken for a clear heatmap.
    film = Image.new("RGB", (0, 300))
    if findings and isinstance(result.subject, Radiograph):
        film = anatomy(result.subject, findings)
    elif findings and isinstance(result.subject, Series):
        film = ct_anatomy(result.subject, result.reading, result.analysis.labels)
    unit = max(film.width, _MIN_WIDTH_PX) / (100 - 2 * _MARGIN)
    band = _write_band(result, unit)
    picture = Image.new("RGB", (band.width, film.height + band.height))
    picture.paste(film, ((band.width - film.width) // 2, 0))
    picture.paste(band, (0, film.height))
    pen = ImageDraw.Draw(picture)
    if findings and isinstance(result.subject, Radiograph):
        doubt = "?" if any(Doubt.SIDE_UNCERTAIN in finding.doubts for finding in findings) else ""
        for letter, x in (("R", _MARGIN / 2), ("L", 100 - _MARGIN / 2)):
            pen.text((x * unit, film.height * 0.3), letter + doubt, BRIGHT, font(3.4 * unit), "mm")
    elif not film.width:
        words = result.change if findings else "NOT ANALYSED"
        pen.text((_MARGIN * unit, film.height * 0.65), words, BRIGHT, font(7 * unit), "lm")
    return np.asarray(picture)


def as_jpeg(picture: Image.Image) -> bytes:
    file = BytesIO()
    picture.save(file, "JPEG", quality=92, subsampling=0)
    return file.getvalue()


def _write_band(result: Result, unit: float) -> Image.Image:
    band = _Band(unit)
    if result.replaces:
        band.write(result.change_note, _MEDIUM, BRIGHT)
    if result.analysed:
        band.caption("preread", "" if result.verifier else result.probability_caption)
        for finding in result.reading.findings:
            band.verdict(replace(finding, probability=None) if result.verifier else finding)
        for line in result.headlines:
            band.write(line, _MEDIUM, BRIGHT)
    else:
        band.write(result.not_analysed_text, _LARGE, BRIGHT)
    band.rule()
    shown = {
        WARM if finding.on else palette_of(finding) for finding in result.reading.findings if finding.heat
    }
    for palette, meaning in _LEGENDS.items():
        if palette in shown:
            band.legend(palette, _CT_LEGEND if isinstance(result.subject, Series) else meaning)
    for note in result.notes:
        band.write(note, _SMALL, DIM)
    band.write(result.disclaimer, _SMALL, BRIGHT)
    band.write(result.provenance, _SMALL * 0.85, DIM)
    return band.finished()


class _Band:
    """Lines of text, written from the top down."""

    def __init__(self, unit: float) -> None:
        self._unit = unit
        self._left, self._right, self._y = _MARGIN * unit, (100 - _MARGIN) * unit, 1.5 * unit
        self._image = Image.new("RGB", (round(100 * unit), round(110 * unit)), _BAND)
        self._pen = ImageDraw.Draw(self._image)

    def write(self, words: str, size: float, colour: Colour, room: float = 1.0) -> None:
        mask = paragraph(words, size * self._unit, room * (self._right - self._left))
        self._image.paste(colour, (round(self._left), round(self._y)), mask)
        self._y += mask.height

    def caption(self, left: str, right: str) -> None:
        self._pen.text((self._right, self._y), right, DIM, font(_SMALL * self._unit), "ra")
        self.write(left, _SMALL, DIM)

    def verdict(self, finding: Finding) -> None:
        if finding.on:
            # The colour is the key to the picture above, and a series has too many findings for large type.
            size, colour = _MEDIUM * 1.15, COLOURS.get(finding.value, BRIGHT)
        else:
            size, colour = _LARGE, palette.strong if (palette := palette_of(finding)) else BRIGHT
        self._pen.text(
            (self._right, self._y), finding.probability_text, colour, font(size * self._unit), "ra"
        )
        self.write(finding.statement, size, colour, room=0.88)
        if finding.doubts:
            self.write(f"NEEDS REVIEW: {', '.join(finding.doubts)}", _MEDIUM, colour)

    def legend(self, palette: Palette, meaning: str) -> None:
        face = font(_SMALL * self._unit)
        width, height = round(18 * self._unit), round(_SMALL * self._unit)
        right = self._right - face.getlength("  stronger")
        tint = palette.tint(np.tile(np.linspace(SHOWN_FROM, 1, width, dtype=np.float32), (height, 1)))
        ramp = Image.alpha_composite(Image.new("RGBA", tint.size, (170, 170, 170, 255)), tint)
        self._image.paste(ramp, (round(right - width), round(self._y + 0.15 * self._unit)))
        self._pen.text((right - width, self._y), "weaker  ", DIM, face, "ra")
        self._pen.text((self._right, self._y), "stronger", DIM, face, "ra")
        self.write(meaning, _SMALL, DIM)

    def rule(self) -> None:
        y = self._y + 0.5 * self._unit
        self._pen.line((self._left, y, self._right, y), _RULE)
        self._y += 1.4 * self._unit

    def finished(self) -> Image.Image:
        return self._image.crop((0, 0, self._image.width, round(self._y + self._unit)))
