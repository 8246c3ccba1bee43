"""The typeface and the greys of everything that is burned into a picture."""

from functools import lru_cache

from PIL import ImageFont

Colour = tuple[int, int, int]

DIM, BRIGHT = (170, 170, 170), (240, 240, 240)


@lru_cache(maxsize=32)
def font(size_px: float) -> ImageFont.FreeTypeFont:
    """The typeface inside Pillow, since a server may have no fonts."""
    face = ImageFont.load_default(round(size_px))
    assert isinstance(face, ImageFont.FreeTypeFont)
    return face
