"""Simulated upper-zone disease.

If every real positive comes from one hospital, a network learns that other hospitals' films are negative.
Painted positives exist in every hospital's look, so that shortcut stops paying.
"""

import numpy as np
from scipy.ndimage import gaussian_filter

from preread_inference.imaging.geometry import Pixels


def with_upper_zone_opacities(square: Pixels, rng: np.random.Generator) -> Pixels:
    """One to three patches of nodules, streaks and consolidation, some with a cavity."""
    size = len(square)
    y, x = np.mgrid[:size, :size].astype(np.float32) / size

    def noise(grain: float) -> Pixels:
        smooth = gaussian_filter(
            rng.standard_normal((size, size), np.float32), grain * size * rng.uniform(0.7, 1.4, 2)
        )
        return np.asarray(smooth / smooth.std())

    nodules = np.clip(noise(0.006) - 0.3, 0, 1.5)
    streaks = np.exp(-((noise(0.018) / 0.3) ** 2)) * np.clip(0.6 + noise(0.015), 0, 1)
    haze = np.clip(0.7 + 0.45 * noise(0.018), 0, None)
    texture = np.tensordot(rng.dirichlet((2, 1.2, 2)), np.stack([nodules, streaks, haze]), axes=1)
    ragged = 1 + 0.2 * noise(0.03)
    # Disease replaces air with tissue: it brightens the lung up to the mediastinum's grey, and little else.
    tissue = np.percentile(square[size // 4 : -size // 4, size * 2 // 5 : size * 3 // 5], 75)
    density = np.zeros_like(square)
    for _ in range(rng.integers(1, 4)):
        radius = rng.uniform(0.05, 0.13)
        centre_x, centre_y = _lung_point(square, rng)
        distance = np.hypot(x - centre_x, (y - centre_y) / rng.uniform(0.8, 1.5)) * ragged / radius
        patch = texture * np.exp(-(distance**2))
        if rng.random() < 0.12:
            patch = patch * np.clip(distance / 0.4, 0, 1) ** 4 + 0.3 * np.exp(
                -(((distance - 0.45) / 0.12) ** 2)
            )
        density += rng.uniform(0.45, 1.4) * patch
    density = gaussian_filter(density, 0.003 * size)
    return np.asarray(square + (1 - np.exp(-density)) * np.maximum(tissue - square, 0.08), np.float32).clip(
        0, 1
    )


def _lung_point(square: Pixels, rng: np.random.Generator) -> tuple[float, float]:
    """The darkest of a few places in an upper zone, which is lung even where the patient is off centre."""
    x = 0.5 + rng.choice((-1, 1)) * rng.uniform(0.11, 0.26, 3)
    y = rng.uniform(0.17, 0.38) + rng.uniform(0, 0.05, 3)
    darkest = square[(y * len(square)).astype(int), (x * len(square)).astype(int)].argmin()
    return float(x[darkest]), float(y[darkest])
