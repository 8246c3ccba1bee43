"""Find the exposed part of a film, inside collimator shadows and padding."""

import numpy as np

from preread_inference.imaging.geometry import Box, Pixels

_SAMPLES_PER_LINE = 128
# A line is flat when nearly all of it lies within this share of the picture's contrast.
_FLAT = 0.06


def exposed_field(pixels: Pixels) -> Box:
    """Trim flat rows and columns from the edges, black or white, until none is left."""
    top, left = 0, 0
    bottom, right = pixels.shape
    while True:
        field = pixels[top:bottom, left:right]
        height, width = field.shape
        centre = field[height // 4 : height - height // 4, width // 4 : width - width // 4]
        limit = _FLAT * float(_spread(_sampled(_sampled(centre).T).reshape(1, -1))[0])
        rows = np.flatnonzero(_spread(_sampled(field)) > limit)
        columns = np.flatnonzero(_spread(_sampled(field.T)) > limit)
        if not (rows.size and columns.size):
            break
        trimmed = (top + rows[0], top + rows[-1] + 1, left + columns[0], left + columns[-1] + 1)
        if trimmed == (top, bottom, left, right):
            break
        top, bottom, left, right = map(int, trimmed)
    return Box(left, top, right, bottom)


def _sampled(lines: Pixels) -> Pixels:
    return lines[:, np.linspace(0, lines.shape[1] - 1, _SAMPLES_PER_LINE).astype(int)]


def _spread(lines: Pixels) -> Pixels:
    """The range of each line without its extremes, so that a marker or label in a border does not count."""
    ordered = np.sort(lines, axis=1)
    skipped = lines.shape[1] // 12
    return ordered[:, -1 - skipped] - ordered[:, skipped]
