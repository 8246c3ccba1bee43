"""From a picture to a network's input and back. Training uses this same code."""

from enum import StrEnum

import numpy as np
from pydantic import Field

from preread_inference.imaging.geometry import Pixels, resample
from preread_inference.imaging.radiograph import Radiograph
from preread_inference.schema import Record


class Preprocessing(Record):
    size_px: int = Field(ge=32, le=1024)

    def square(self, film: Radiograph) -> Pixels:
        """The exposed field, squashed to a square."""
        return stretch(resample(film.exposed, self.size_px, self.size_px))


class Layout(StrEnum):
    """How a member is shown the square."""

    WHOLE = "whole"
    """One input; the network has one output for each side."""
    HALVES = "halves"
    """One input for each side, the patient's left mirrored to look like a right."""
    TEXTURE = "texture"
    """The 28 texture features of a lung ROI, as a picture of one row."""

    def inputs(self, squares: Pixels) -> Pixels:
        """[films, size, size] to [inputs, 1, height, width]. Of two halves, the patient's right is first."""
        if self is Layout.TEXTURE:
            from preread_inference.texture import features  # scikit-image is slow to import

            return features(squares)[:, None, None]
        size = squares.shape[-1]
        width = self._width(size)
        if self is Layout.HALVES:
            squares = np.stack([squares[..., :width], squares[..., ::-1][..., :width]], axis=1)
        return np.ascontiguousarray(squares.reshape(-1, 1, size, width))

    def on_square(self, side_map: Pixels, side: int, size: int) -> Pixels:
        """Lay one side's activation map over the square. What the network did not see is zero."""
        square = np.zeros((size, size), np.float32)
        square[:, : self._width(size)] = resample(side_map, self._width(size), size)
        return square[:, ::-1] if side and self is Layout.HALVES else square

    def _width(self, size: int) -> int:
        # A half reaches past the midline, because patients are seldom centred.
        return size * 5 // 9 if self is Layout.HALVES else size


def stretch(pixels: Pixels, clipped_percent: float = 1.0) -> Pixels:
    """Spread the grey levels over 0 to 1, so that exposure and bit depth do not matter."""
    step = max(1, min(pixels.shape) // 96)
    low, high = np.percentile(pixels[::step, ::step], [clipped_percent, 100 - clipped_percent])
    stretched: Pixels = np.clip((pixels - float(low)) / max(float(high - low), 1e-6), 0, 1)
    return stretched
