"""The five abnormal patterns, painted into a real ROI of normal lung. Sizes assume about 0.7 mm a pixel."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from preread_inference.imaging.geometry import Pixels
from preread_training.simulation.fields import blurred, mixed, smooth_noise, soft_step

Generator = np.random.Generator


def painted(normal: Pixels, pattern: str, rng: Generator) -> Pixels:
    """For `normal`, another normal: in another breath, perhaps with a large vessel or the chest wall."""
    lung = np.rot90(normal, int(rng.integers(4)))[:, :: rng.choice((-1, 1))]
    # Many scans are made in quiet breathing, and their healthy lung is dense, the more so toward the back.
    quiet = pattern == "normal" and rng.random() < 0.35
    slope = np.linspace(-1, 1, len(lung), dtype=np.float32) * rng.uniform(0, 60) * quiet
    wanted_hu = (rng.uniform(-770, -620) if quiet else rng.uniform(-895, -750)) + slope
    lung = (lung + (wanted_hu - np.median(lung)) * soft_step(-400 - blurred(lung, 1), 500)).astype(np.float32)
    if rng.random() < 0.3:
        lung = _with_bronchus_and_vessel(lung, rng)
    roi = _PAINTERS[pattern](lung, rng)
    return _with_chest_wall(roi, rng) if rng.random() < 0.2 else roi


def _ground_glass(lung: Pixels, rng: Generator) -> Pixels:
    size = len(lung)
    uneven = 1 + rng.uniform(0.05, 0.3) * smooth_noise(size, rng.uniform(8, 25), rng)
    grain = rng.uniform(0.03, 0.2) * smooth_noise(size, rng.uniform(2, 5), rng)
    filling = (rng.uniform(0.24, 0.66) * (uneven + grain)).clip(0, 0.92)
    hazy = mixed(lung, 40, filling * _patch(size, rng, 0.45))
    return np.asarray(hazy + _noise_of(lung, rng) * filling)


def _consolidation(lung: Pixels, rng: Generator) -> Pixels:
    size = len(lung)
    dense = rng.uniform(-90, 60) + rng.uniform(5, 70) * smooth_noise(size, rng.uniform(4, 12), rng)
    for _ in range(rng.integers(6)):
        dense = mixed(dense, rng.uniform(-900, -350), _streak(size, rng.uniform(0.6, 1.8), rng))
    around = _ground_glass(lung, rng) if rng.random() < 0.6 else lung
    patch = _patch(size, rng, 0.5)
    return mixed(around, np.minimum(dense, 90) + _noise_of(lung, rng) * rng.uniform(0.4, 1), patch)


def _emphysema(lung: Pixels, rng: Generator) -> Pixels:
    size = len(lung)
    holes = soft_step(smooth_noise(size, rng.uniform(3.5, 16), rng) + rng.uniform(-0.3, 1.2), 0.7)
    detail = lung - blurred(lung, 1)
    # The arteries at the middle of the lobules outlast the tissue around them.
    spared = soft_step(blurred(lung, 0.7) + 620, 250)
    thinned = lung - rng.uniform(0.4, 1) * max(0, float(np.median(lung)) + 890)
    gas = rng.uniform(-995, -955) + 0.8 * detail.clip(-70, 70)
    return mixed(thinned, gas, holes * (1 - 0.8 * spared))


def _septal_thickening(lung: Pixels, rng: Generator) -> Pixels:
    size = len(lung)
    _, from_wall = _cells(size, rng.uniform(13, 28), rng)
    septa = soft_step(rng.uniform(0.45, 1.1) - from_wall, 1.3) * (
        0.8 + 0.25 * smooth_noise(size, 10, rng)
    ).clip(0, 1)
    base = mixed(lung, 40, np.full_like(lung, rng.uniform(0, 0.16)))
    return mixed(base, 30, blurred(septa, rng.uniform(0.4, 0.9)) * rng.uniform(0.4, 0.9))


def _honeycombing(lung: Pixels, rng: Generator) -> Pixels:
    size, cyst_px = len(lung), rng.uniform(6, 14)
    from_middle, from_wall = _cells(size, cyst_px, rng)
    rounded = np.minimum(from_wall - rng.uniform(0.5, 1.3), rng.uniform(0.5, 0.75) * cyst_px - from_middle)
    walls = rng.uniform(-400, 0) + 80 * smooth_noise(size, 5, rng)
    cysts = blurred(mixed(walls, rng.uniform(-1000, -900), soft_step(rounded, 1)), rng.uniform(0.4, 0.9))
    return mixed(lung, cysts + _noise_of(lung, rng), _patch(size, rng, 0.6))


def _patch(size: int, rng: Generator, least_share: float) -> Pixels:
    """An irregular part of the ROI that favours its middle."""
    y, x = np.indices((size, size), np.float32) / size - 0.5
    field = (
        smooth_noise(size, rng.uniform(12, 36), rng) + 0.3 * smooth_noise(size, 5, rng) - 4 * np.hypot(x, y)
    )
    edge = np.quantile(field, max(0, 1 - rng.uniform(least_share, 1.15)))
    return soft_step(field - edge, rng.uniform(0.3, 1.2))


def _cells(size: int, width_px: float, rng: Generator) -> tuple[Pixels, Pixels]:
    """An uneven tiling: each pixel's distance from its cell's middle, and from its wall."""
    steps = np.arange(-width_px, size + width_px, width_px)
    middles = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    middles += rng.uniform(-0.5, 0.5, middles.shape) * width_px
    bent = np.indices((size, size)) + np.array([smooth_noise(size, 12, rng) for _ in range(2)])
    nearest, second = KDTree(middles).query(bent.reshape(2, -1).T, 2)[0].T.reshape(2, size, size)
    return nearest.astype(np.float32), ((second - nearest) / 2).astype(np.float32)


def _streak(size: int, radius_px: float, rng: Generator) -> Pixels:
    """A tube that the slice cuts at some angle."""
    y, x = np.indices((size, size)) - rng.uniform(0, size, (2, 1, 1)) + smooth_noise(size, 16, rng)
    angle = rng.uniform(0, np.pi)
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    return soft_step(radius_px - np.hypot(along / rng.uniform(1, 9), across), 1.5)


def _noise_of(lung: Pixels, rng: Generator) -> Pixels:
    """The scanner's own noise, turned so that it no longer lies on the vessels."""
    return np.rot90((lung - blurred(lung, 0.9)).clip(-60, 60), int(rng.integers(1, 4)))


def _with_bronchus_and_vessel(lung: Pixels, rng: Generator) -> Pixels:
    for _ in range(rng.integers(1, 4)):
        tube = _streak(len(lung), rng.uniform(2, 6), rng)
        lung = mixed(lung, rng.choice((40, 40, 220)), tube)
        if rng.random() < 0.4:
            lung = mixed(lung, -980, soft_step(blurred(tube, 1.3) - 0.85, 0.2))
    return lung


def _with_chest_wall(roi: Pixels, rng: Generator) -> Pixels:
    size, angle = len(roi), rng.uniform(0, 2 * np.pi)
    y, x = np.indices(roi.shape) / size - 0.5
    outward = x * np.cos(angle) + y * np.sin(angle) + rng.uniform(-0.2, 0.5) * (x * x + y * y)
    beyond = outward - rng.uniform(0.28, 0.6)
    wall = rng.uniform(-80, 60) + 500 * soft_step(beyond - 0.06, 0.04) * (smooth_noise(size, 25, rng) > 0.5)
    return mixed(roi, blurred(wall, 1), soft_step(beyond, 0.04))


_PAINTERS: dict[str, Callable[[Pixels, Generator], Pixels]] = {
    "normal": lambda lung, _: lung,
    "consolidation": _consolidation,
    "emphysema": _emphysema,
    "septal_thickening": _septal_thickening,
    "honeycombing": _honeycombing,
    "ground_glass": _ground_glass,
}
