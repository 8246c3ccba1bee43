"""Random fields, from which the simulations make irregular shapes and textures."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from preread_inference.imaging.geometry import Pixels, resample


def smooth_noise(size: int, grain_px: float, rng: np.random.Generator) -> Pixels:
    """A square of mean 0 and deviation about 1, with blobs about `grain_px` wide."""
    cells = max(2, round(size / grain_px))
    return resample(rng.standard_normal((cells, cells), np.float32), size, size) * 1.2


def soft_step(values: NDArray[np.floating], width: float) -> Pixels:
    """0 below zero and 1 above it, with a ramp of this width between."""
    return np.clip(values / width + 0.5, 0, 1).astype(np.float32)


def blurred(pixels: Pixels, sigma_px: float) -> Pixels:
    return np.asarray(ndimage.gaussian_filter(pixels, sigma_px, truncate=3), np.float32)


def mixed(base: Pixels, other: Pixels | float, share: Pixels) -> Pixels:
    return np.asarray(base + share * (other - base), np.float32)
