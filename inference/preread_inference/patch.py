"""The maxillary patch: where it is on a Waters' view, and its pixels. Training uses this same code."""

import numpy as np

from preread_inference.decision import sigmoid
from preread_inference.errors import DeclinedError
from preread_inference.imaging.geometry import Box, Pixels, cut_out, resample
from preread_inference.imaging.radiograph import Radiograph
from preread_inference.preprocessing import stretch
from preread_inference.runtime import Session
from preread_inference.saliency import hot_region

WHOLE_FILM_PX = 224
_PATCH_PER_WIDTH = 1.25


def padded(film: Radiograph) -> tuple[Pixels, Box]:
    """The exposed field with its aspect kept, padded with zeros to a square; and where that lies."""
    field = film.field
    side = max(field.width, field.height)
    frame = Box(0, 0, field.width, field.height).resized(side, side)
    return cut_out(stretch(film.exposed), frame, WHOLE_FILM_PX).clip(0, 1), field.resized(side, side)


def locate(film: Radiograph, locator: Session) -> Box:
    """Around both sinuses."""
    square, frame = padded(film)
    _, maps = locator.run(square[None, None])
    cover = sigmoid((maps[0, 0, 1] - maps[0, 0, 0]).astype(float))
    if not cover.max() > 0.5:
        raise DeclinedError("the maxillary sinuses could not be located")
    return frame.part(hot_region(resample(cover.astype(np.float32), WHOLE_FILM_PX, WHOLE_FILM_PX)))


def patch(film: Radiograph, sinuses: Box, size_px: int) -> tuple[Pixels, Box]:
    frame = sinuses.resized(*[_PATCH_PER_WIDTH * sinuses.width] * 2)
    return stretch(cut_out(film.pixels, frame, size_px)), frame
