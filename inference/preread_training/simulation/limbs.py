"""CT slices that belong to no region: through arms and legs, or grazing the scalp."""

import numpy as np

from preread_inference.imaging.geometry import Pixels
from preread_inference.imaging.section import AIR_HU, Section
from preread_training.simulation.fields import blurred, mixed, smooth_noise, soft_step

_SIZE_PX = 192
_FAT_HU, _MUSCLE_HU = -100, 50


def limb_section(rng: np.random.Generator) -> Section:
    kind = rng.choice(["thighs", "limbs", "limb", "scalp"], p=[0.4, 0.25, 0.28, 0.07])
    radius_mm = {"thighs": rng.uniform(65, 105), "scalp": rng.uniform(10, 32)}.get(kind, rng.uniform(25, 70))
    field_mm = 5.4 * radius_mm
    hu = np.full((_SIZE_PX, _SIZE_PX), AIR_HU, np.float32)
    y, x = (np.indices(hu.shape, np.float32) / _SIZE_PX - 0.5) * field_mm / radius_mm
    if kind == "scalp":
        distance = np.hypot(x, y / rng.uniform(1, 1.4)) + 0.05 * smooth_noise(_SIZE_PX, 40, rng)
        hu = mixed(hu, rng.uniform(-120, 40), soft_step(1 - distance, rng.uniform(0.1, 0.7)))
    elif kind == "limb":
        hu = _with_limb(hu, x, y, rng, one_bone=False)
    else:
        apart = rng.uniform(0.7, 1.2) if kind == "thighs" else rng.uniform(1, 1.6)
        leg = _with_limb(hu, x + apart, y, rng, one_bone=kind == "thighs")
        other = np.roll(leg[:, ::-1], int(rng.integers(-5, 6)), axis=0)
        hu = np.where(x < 0, leg, other)
    noise = rng.uniform(3, 14) * rng.standard_normal(hu.shape, np.float32)
    return Section(blurred(hu + noise, rng.uniform(0.4, 0.8)), (field_mm / _SIZE_PX,) * 2)


def _with_limb(hu: Pixels, x: Pixels, y: Pixels, rng: np.random.Generator, *, one_bone: bool) -> Pixels:
    """Skin, fat, muscles with fat between them, vessels and bones. `x` and `y` are in radii of the limb."""

    def disc(centre: Pixels, radius: float, ragged: float, edge: float = 0.04) -> Pixels:
        stretch = rng.uniform(0.85, 1.2)
        distance = np.hypot((x - centre[0]) * stretch, (y - centre[1]) / stretch) / radius
        return soft_step(
            radius * (1 - distance + ragged * smooth_noise(_SIZE_PX, 30 * radius + 5, rng)), edge
        )

    def place(spread: float) -> Pixels:
        return rng.uniform(-spread, spread, 2).astype(np.float32)

    skin = disc(place(0), 1, 0.03)
    hu = mixed(hu, _FAT_HU + 8 * smooth_noise(_SIZE_PX, 2, rng), skin)
    hu += 60 * skin * (blurred(skin, 1) < 0.93)
    seams = np.abs(smooth_noise(_SIZE_PX, rng.uniform(12, 22), rng))
    bundles = soft_step(seams - rng.uniform(0, 0.16), 0.2)
    muscle = disc(place(0.1), rng.uniform(0.6, 0.92), 0.08) * bundles * (blurred(skin, 1.2) > 0.97)
    hu = mixed(hu, _MUSCLE_HU + rng.uniform(-12, 10) + 7 * smooth_noise(_SIZE_PX, 3, rng), muscle)
    vessel_hu = rng.choice([40, rng.uniform(100, 350)])
    for _ in range(4):
        hu = mixed(hu, vessel_hu, disc(place(0.55), rng.uniform(0.02, 0.06), 0))
    joint = not one_bone and rng.random() < 0.45
    for _ in range(1 if one_bone else int(rng.integers(1, 6 if joint else 3))):
        radius = rng.uniform(0.2, 0.55) if joint else rng.uniform(0.13, 0.2 if one_bone else 0.3)
        bone = disc(place(0.35), radius, 0.15 if joint else 0.05)
        marrow = soft_step(
            blurred(bone, rng.uniform(0.7, 1.2) if joint else rng.uniform(1.8, 3)) - 0.92, 0.12
        )
        inside = rng.uniform(80, 320) + 50 * smooth_noise(_SIZE_PX, 2, rng) if joint else rng.uniform(-90, 80)
        hu = mixed(
            mixed(hu, rng.uniform(450, 900) if joint else rng.uniform(900, 1600), bone), inside, marrow
        )
    return hu
