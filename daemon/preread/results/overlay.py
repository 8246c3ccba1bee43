"""Heat over anatomy, and a radiograph with its heat."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from preread.results.lettering import Colour
from preread_inference.findings import Doubt, Finding
from preread_inference.imaging.geometry import Box, Pixels, resample
from preread_inference.imaging.radiograph import Radiograph
from preread_inference.preprocessing import stretch

_LONG_SIDE_PX = (1024, 2048)
SHOWN_FROM = 0.3
_MOST_OPAQUE = 0.36


@dataclass(frozen=True)
class Palette:
    """Lightness rises with the evidence, so the ramp also reads in grey and with colour blindness."""

    weak: Colour
    middle: Colour
    strong: Colour

    def tint(self, heat: Pixels) -> Image.Image:
        strength = np.clip((heat - SHOWN_FROM) / (1 - SHOWN_FROM), 0, 1)
        stops = zip(self.weak, self.middle, self.strong, strict=True)
        channels = [np.interp(strength, (0, 0.5, 1), stop) for stop in stops]
        opacity = 255 * _MOST_OPAQUE * np.sin(np.minimum(strength * 1.5, 1) * np.pi / 2) ** 2
        return Image.fromarray(np.stack([*channels, opacity], axis=-1).astype(np.uint8))


WARM = Palette((150, 40, 100), (240, 105, 30), (255, 205, 40))
COOL = Palette((45, 65, 140), (50, 130, 190), (120, 205, 235))


def palette_of(finding: Finding) -> Palette | None:
    """Warm for a finding, cool for a doubtful call either way, and no colour for a clear negative."""
    if set(finding.doubts) - {Doubt.SIDE_UNCERTAIN}:
        return COOL
    return WARM if finding.present else None


def plain(film: Radiograph) -> Image.Image:
    """In grey, at a size for viewing."""
    height, width = film.pixels.shape
    scale = float(np.clip(max(height, width), *_LONG_SIDE_PX)) / max(height, width)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    grey = stretch(film.pixels if scale == 1 else resample(film.pixels, *size), 0.05)
    grey *= 255
    return Image.fromarray(np.ascontiguousarray(np.rint(grey, out=grey), np.uint8))


def anatomy(film: Radiograph, findings: tuple[Finding, ...]) -> Image.Image:
    picture = plain(film).convert("RGB")
    scale = max(picture.size) / max(film.pixels.shape)
    for finding in findings:
        if (palette := palette_of(finding)) and finding.heat is not None:
            lay_heat(picture, palette, finding.heat.values, finding.heat.frame.scaled(scale, scale))
    return picture


def lay_heat(picture: Image.Image, palette: Palette, heat: Pixels, frame: Box) -> None:
    if not (shown := heat > SHOWN_FROM).any():
        return
    # Only around what shows, which is a small part of the picture.
    (rows, columns), hot = heat.shape, Box.around(shown)
    hot = hot.resized(hot.width + 2, hot.height + 2).within(Box(0, 0, columns, rows))
    place = frame.part(hot.scaled(1 / columns, 1 / rows))
    tint = palette.tint(heat[int(hot.top) : int(hot.bottom), int(hot.left) : int(hot.right)])
    tint = tint.resize((max(1, round(place.width)), max(1, round(place.height))), Image.Resampling.BILINEAR)
    picture.paste(tint, (round(place.left), round(place.top)), tint)
