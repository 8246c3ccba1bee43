"""From path lengths to a picture as a detector and its vendor's processing would give it."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from preread_inference.imaging.geometry import Pixels, resample
from preread_training.simulation.fields import blurred, mixed, smooth_noise, soft_step

FILM_PX = 384
_WATER_PER_MM = 0.021


def expose(water_mm: Pixels, bone_mm: Pixels, rng: np.random.Generator) -> Pixels:
    """Bone bright, from 0 to 1."""
    softness = rng.uniform(0, 1)
    # A softer beam shows bone more strongly, and hardens more on its way.
    attenuation = _WATER_PER_MM * (water_mm + (1 + 1.2 * softness) * bone_mm)
    primary = np.exp(-attenuation / (1 + 0.05 * softness * attenuation)).astype(np.float32)
    typical = float(np.median(_middle(primary)))
    scatter = rng.uniform(0.03, 0.5) * _wide_blur(np.minimum(primary, 3 * typical), 10)
    grey = -np.log(resample(primary + scatter, FILM_PX, FILM_PX).clip(1e-5))
    grey = grey.clip(-np.log(typical) - rng.uniform(1.8, 4))
    # Bone has finer grain than any of the scans resolves.
    grain = smooth_noise(FILM_PX, rng.uniform(2.5, 6), rng) * np.abs(smooth_noise(FILM_PX, 14, rng))
    grey += rng.uniform(0, 0.018) * grain * (grey > -np.log(typical) - 1.5)
    mottle = np.sqrt(np.exp(grey) * typical).clip(0, 2) * rng.standard_normal(grey.shape, np.float32)
    grey += rng.uniform(0.002, 0.014) * mottle
    grey += rng.uniform(0, 2.2) * (grey - blurred(grey, rng.uniform(1.2, 3)))
    grey += rng.uniform(0, 0.8) * (grey - blurred(grey, rng.uniform(4, 9)))
    grey -= rng.uniform(0.1, 0.7) * _wide_blur(grey, int(rng.integers(4, 12)))
    low, high = np.percentile(_middle(grey), [1, 99])
    span = high - low
    low, high = low - span * rng.uniform(-0.05, 0.5), high + span * rng.uniform(-0.1, 0.35)
    grey = np.clip((grey - low) / (high - low), 0, 1)
    gamma = np.log(rng.uniform(0.25, 0.68)) / np.log(np.median(_middle(grey)).clip(0.05, 0.95))
    return np.asarray(grey ** gamma.clip(0.5, 2), np.float32)


def collimate(grey: Pixels, rng: np.random.Generator) -> Pixels:
    """A round cone, a square diaphragm or neither, with a black or white shadow, and perhaps a marker."""
    size = len(grey)
    y, x = 2 * (np.indices(grey.shape, np.float32) + 0.5) / size - 1
    shape = rng.choice(["round", "square", "open"], p=[0.5, 0.3, 0.2])
    margin = {
        "round": rng.uniform(0.88, 1.05) - np.hypot(x, y),
        "square": np.minimum(rng.uniform(0.7, 1) - np.abs(x), rng.uniform(0.82, 1) - np.abs(y)),
        "open": np.ones_like(x),
    }[shape]
    grey = mixed(grey, float(rng.integers(2)), soft_step(-margin, rng.uniform(0.004, 0.025)))
    if rng.random() < 0.3:
        return grey
    picture, side = Image.fromarray(grey), int(rng.choice((-1, 1)))
    place = size * (0.5 + side * rng.uniform(0.34, 0.46)), size * rng.uniform(0.15, 0.8)
    font = ImageFont.load_default(round(size * rng.uniform(0.04, 0.12)))
    ImageDraw.Draw(picture).text(place, "L" if side > 0 else "R", 1, font, "mm")
    return np.asarray(picture).clip(0, 1)


def _middle(pixels: Pixels) -> Pixels:
    edge = len(pixels) // 5
    return pixels[edge:-edge:2, edge:-edge:2]


def _wide_blur(pixels: Pixels, cells: int) -> Pixels:
    return resample(blurred(resample(pixels, 2 * cells, 2 * cells), 1), len(pixels), len(pixels))
