"""The typeface and the greys of everything that is burned into a picture."""

from functools import lru_cache

from PIL import Image, ImageDraw, ImageFont

Colour = tuple[int, int, int]

DIM, BRIGHT = (170, 170, 170), (240, 240, 240)


@lru_cache(maxsize=32)
def font(size_px: float) -> ImageFont.FreeTypeFont:
    """The typeface inside Pillow, since a server may have no fonts."""
    face = ImageFont.load_default(round(size_px))
    assert isinstance(face, ImageFont.FreeTypeFont)
    return face


@lru_cache(maxsize=128)
def paragraph(words: str, size_px: float, width_px: float) -> Image.Image:
    """The words, broken into lines, as a mask. Most come again in the next picture, and are slow to set."""
    face, lines = font(size_px), [""]
    for word in words.split():
        if lines[-1] and face.getlength(lines[-1] + word) > width_px:
            lines.append("")
        lines[-1] += word + " "
    mask = Image.new("L", (round(max(map(face.getlength, lines))) + 1, round(1.4 * size_px * len(lines))))
    for number, line in enumerate(lines):
        ImageDraw.Draw(mask).text((0, 1.4 * size_px * number), line, 255, face)
    return mask
