"""A fixed pattern whose answer each member has on record, to show that a machine computes it rightly."""

import numpy as np

from preread_inference.bundle import Architecture
from preread_inference.imaging.geometry import Pixels

# In logits. A shift of 0.08 moves no probability by more than 0.02.
_TOLERANCE, _RELATIVE_TOLERANCE = 0.08, 0.02


def probe(architecture: Architecture, size_px: int, count: int = 1, variant: int = 0) -> Pixels:
    """A member's inputs for `count` pictures, each unlike the others."""
    shape = architecture.layout.inputs(np.eye(size_px, dtype=np.float32)[None]).shape
    number, _, y, x = np.indices((count * shape[0], *shape[1:]), np.float32)
    waves = (
        0.5 + 0.3 * np.sin(x / 11 + number + variant) * np.cos(y / (17 + variant)) + 0.1 * np.sin(x * y / 900)
    )
    return np.asarray(1200 * waves - 800 if architecture.windows_hu else waves, np.float32)


def agree(actual: Pixels, expected: Pixels) -> bool:
    return actual.size == expected.size and np.allclose(
        actual.ravel(), expected.ravel(), _RELATIVE_TOLERANCE, _TOLERANCE
    )
