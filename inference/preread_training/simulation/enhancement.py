"""Contrast enhancement painted into a plain CT slice, for the regions where real examples in HU are few."""

import numpy as np
from scipy import ndimage

from preread_inference.imaging.geometry import Pixels
from preread_inference.imaging.section import spanned
from preread_training.simulation.fields import blurred, smooth_noise, soft_step


def enhanced(square: Pixels, region: str, rng: np.random.Generator) -> Pixels:
    """`square` is as from `Section.square`."""
    size, smooth = len(square), blurred(square, 0.8)
    soft = (smooth > 5) & (smooth < 85) & ~ndimage.binary_dilation(smooth > 200, iterations=2)
    body = spanned(smooth > -500, 0) & spanned(smooth > -500, 1)
    rows = np.flatnonzero(body.any(axis=1))
    if not rows.size:
        return square
    y, x = np.indices(square.shape, float)
    # From -1 to 1 across the square, and from the front of the body to its back.
    x, y = 2 * x / size - 1, 2 * (y - rows[0]) / (rows[-1] - rows[0] + 1) - 1
    strength = rng.uniform(70, 220)
    gain = np.zeros_like(square)
    if region == "chest":
        centre = soft & (np.abs(x) < 0.45) & (y > -0.68) & (y < 0.4)
        blood = ndimage.binary_opening(centre, iterations=2)
        gain = blood * strength * (1 + 0.2 * smooth_noise(size, 25, rng))
    elif region == "abdomen":
        inner = (ndimage.distance_transform_edt(body) > 0.085 * size) & ~((np.abs(x) < 0.3) & (y > 0.25))
        organs, count = ndimage.label(ndimage.binary_opening(soft & inner, iterations=2))
        areas = np.bincount(organs.ravel(), minlength=count + 1) / size**2
        gains = rng.uniform(0.3, 1, count + 1) * np.where(areas > 0.04, 0.5, 1) * min(strength, 150)
        gain = gains[organs] * (organs > 0)
    # Vessels in cross-section: how many on each side, where, and how wide.
    pairs, (near, far), (front, back), radius = {
        "brain": (7, (0, 0.45), (-0.6, 0.85), 0.014),
        "neck": (3, (0.14, 0.36), (-0.45, 0.05), 0.035),
        "chest": (0, (0, 0), (0, 0), 0),
        "abdomen": (2, (0.02, 0.14), (-0.3, 0.05), 0.04),
        "pelvis": (3, (0.15, 0.42), (-0.55, 0.2), 0.024),
    }[region]
    for side in (-1, 1):
        places = np.argwhere(soft & (near < side * x) & (side * x < far) & (front < y) & (y < back))
        for row, column in rng.permutation(places)[:pairs]:
            distance = np.hypot(*(np.indices(square.shape) - np.array([row, column])[:, None, None]))
            vessel = soft_step(rng.uniform(0.6, 1.3) * radius * size / 2 - distance, 1.5)
            gain = np.maximum(gain, vessel * strength * rng.uniform(0.7, 1.1) * (smooth > -40))
    return square + blurred(np.asarray(gain + rng.uniform(3, 12) * soft, np.float32), 0.7)
