"""CT training images, as DICOM or as pictures, and the random changes that suit HU."""

from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image

from preread_inference.bundle import Window
from preread_inference.errors import UnreadableImageError
from preread_inference.imaging.geometry import Pixels, resample
from preread_inference.imaging.section import PNG_OFFSET_HU, Section
from preread_inference.imaging.slices import slices_of
from preread_training.augmentation import move
from preread_training.datasets import Row
from preread_training.recipe import Augmentation
from preread_training.simulation.fields import blurred


def open_section(row: Row, window: Window) -> Section:
    """A 16-bit PNG holds HU + 1024. An 8-bit picture is taken to show `window`."""
    with row.named_in_errors():
        if not row.is_picture:
            _, frames = slices_of(row.path)
            if isinstance(frames[0], str) or len(frames) > 1:
                raise UnreadableImageError(frames[0] if len(frames) == 1 else "give one slice in each file")
            return frames[0].section()[0]
        try:
            with Image.open(row.path) as picture:
                deep, values = picture.mode.startswith("I"), np.asarray(picture.convert("F"))
        except (OSError, Image.DecompressionBombError) as error:
            raise UnreadableImageError("the picture is damaged or is not a PNG or JPEG") from error
    spacing = float(row.cells.get("pixel_spacing_mm") or 0)
    spacing_mm = (spacing, spacing) if spacing else None
    if deep:
        return Section(values - PNG_OFFSET_HU, spacing_mm)
    return Section(window[0] + values / 255 * (window[1] - window[0]), spacing_mm, window[0])


def rewindowed(hu: Pixels, shown: Window, assumed: Window) -> Pixels:
    """As `open_section` would read the picture, had it been saved through `shown`."""
    grey = np.clip((hu - shown[0]) / (shown[1] - shown[0]), 0, 1)
    return np.asarray(assumed[0] + grey * (assumed[1] - assumed[0]), np.float32)


def rescanned(hu: Pixels, strength: float, rng: np.random.Generator) -> Pixels:
    """Another scanner's kernel, noise and calibration."""
    sharpened = hu + strength * rng.uniform(-0.8, 0.8) * (hu - blurred(hu, 1))
    noise = blurred(rng.standard_normal(hu.shape, np.float32), rng.uniform(0.2, 0.8))
    return np.asarray(sharpened + strength * (rng.normal(0, 5) + rng.exponential(8) * noise), np.float32)


def coarsened(hu: Pixels, pixels_across: int) -> Pixels:
    return resample(resample(hu, pixels_across, pixels_across), len(hu), len(hu))


def moved(squares: Sequence[Pixels], recipe: Augmentation, rng: np.random.Generator, outside: str) -> Pixels:
    turned = []
    for square in squares:
        flipped = square[:, ::-1] if recipe.mirror and rng.random() < 0.5 else square
        turned.append(np.rot90(flipped, int(rng.integers(4))) if recipe.right_angles else flipped)
    return move(torch.from_numpy(np.stack(turned))[:, None], recipe, rng, outside)[:, 0].numpy()
