"""A head CT on an even grid, with its two maxillary cavities found."""

from dataclasses import dataclass
from pathlib import Path

import nibabel
import numpy as np
from nibabel.filebasedimages import ImageFileError
from scipy import ndimage
from skimage.segmentation import watershed

from preread_inference.decision import Floats
from preread_inference.errors import OperatorError
from preread_inference.imaging.geometry import Pixels
from preread_inference.imaging.section import AIR_HU, Mask, spanned
from preread_training.simulation.fields import mixed, soft_step

VOXEL_MM = 1.5
COARSE_FROM_MM = 2.5
_AIR_BELOW_HU = -400
# Where the middle of a maxillary sinus lies: from the midline, and behind the front of the face.
_LATERAL_MM, _DEPTH_MM = (16, 33), (22, 68)
_LEAST_RADIUS_MM = 4
_LEAST_ML = 5
_REACH_MM = 27


@dataclass(frozen=True, eq=False)
class Head:
    hu: Pixels
    """Axes grow to the patient's right, front and top."""
    depths_mm: tuple[Pixels | None, Pixels | None]
    """Of the right and left cavity: how far inside its wall each voxel lies. Negative outside."""
    centres_mm: Floats
    """Of the right and left sinus. One that is not aerated mirrors the other."""
    coarse: bool
    tilt_degrees: float
    """How far the chin must be raised for a Waters' view."""

    @classmethod
    def open(cls, path: Path, aerated: tuple[bool, bool], tilt_degrees: float) -> "Head":
        """Raises ValueError if a sinus that should be aerated is not found."""
        try:
            image = nibabel.as_closest_canonical(nibabel.load(path))  # type: ignore[no-untyped-call]
            voxels, spacing = image.get_fdata(dtype=np.float32), np.array(image.header.get_zooms())
        except (OSError, EOFError, ImageFileError) as error:
            raise OperatorError(f"{path}: not a readable NIfTI volume ({error})") from None
        if voxels.ndim != 3:
            raise OperatorError(f"{path}: the volume must have three axes")
        coarse = bool(spacing[0] > COARSE_FROM_MM)
        hu = ndimage.zoom(voxels, spacing / VOXEL_MM, order=3 if coarse else 1, mode="nearest")
        body = _largest(ndimage.binary_opening(hu > -300, iterations=2))
        enclosed = spanned(body, 0) & spanned(body, 1)
        hu = np.where(ndimage.binary_dilation(enclosed | body, iterations=3), hu, AIR_HU).clip(AIR_HU)
        air = (hu < _AIR_BELOW_HU) & enclosed
        radius_mm = ndimage.distance_transform_edt(air) * VOXEL_MM
        seeds, midline = _seeds(radius_mm, body, aerated)
        depths, centres = [], []
        for seed, wanted in zip(seeds, aerated, strict=True):
            cavity = _cavity(radius_mm, seed, midline) if wanted else None
            if cavity is not None and cavity.sum() * VOXEL_MM**3 < 1000 * _LEAST_ML:
                raise ValueError(f"a maxillary cavity holds less than {_LEAST_ML} ml, and would look opaque")
            depths.append(None if cavity is None else _depth_mm(cavity))
            centres.append(None if cavity is None else np.array(ndimage.center_of_mass(cavity)))
        known = next(centre for centre in centres if centre is not None)
        opposite = np.array([2 * midline - known[0], *known[1:]])
        both = np.array([opposite if centre is None else centre for centre in centres])
        hu = _without_steps(hu, both.mean(axis=0)) if coarse else hu
        return cls(_with_soft_ends(hu), (depths[0], depths[1]), both * VOXEL_MM, coarse, tilt_degrees)


def _largest(mask: Mask) -> Mask:
    parts, _ = ndimage.label(mask)
    return np.asarray(parts == 1 + np.bincount(parts.ravel(), minlength=2)[1:].argmax())


def _seeds(radius_mm: Floats, body: Mask, aerated: tuple[bool, bool]) -> tuple[list[Floats], float]:
    """The widest air on each side of the nose, at the level where both sides together are widest."""
    x, y, z = np.ogrid[: body.shape[0], : body.shape[1], : body.shape[2]]
    # The nose sticks out further than the chin, the brow and the chest, near enough.
    front = float(np.flatnonzero(body.any(axis=(0, 2))).max(initial=0))
    face = body & (y > front - _DEPTH_MM[1] / VOXEL_MM)
    midline = float(ndimage.center_of_mass(face)[0])
    lateral, depth = (x - midline) * VOXEL_MM, (front - y) * VOXEL_MM
    zones = [
        radius_mm
        * ((_LATERAL_MM[0] < side * lateral) & (side * lateral < _LATERAL_MM[1]))
        * ((_DEPTH_MM[0] < depth) & (depth < _DEPTH_MM[1]))
        for side in (1, -1)
    ]
    widths = [ndimage.maximum_filter1d(zone.max(axis=(0, 1)), 7) for zone in zones]
    level = int(np.sum(np.array(widths)[list(aerated)], axis=0).argmax())
    seeds = []
    for zone, wanted in zip(zones, aerated, strict=True):
        near = zone * (np.abs(z - level) <= 7)
        if wanted and near.max() < _LEAST_RADIUS_MM:
            raise ValueError("no maxillary cavity was found")
        seeds.append(np.array(np.unravel_index(near.argmax(), near.shape)))
    return seeds, float((seeds[0][0] + seeds[1][0]) / 2) if all(aerated) else midline


def _cavity(radius_mm: Floats, seed: Floats, midline: float) -> Mask:
    """The air around the seed, cut from the nose and the ethmoid cells where it is narrowest."""
    x, y, z = np.ogrid[: radius_mm.shape[0], : radius_mm.shape[1], : radius_mm.shape[2]]
    away_mm = np.sqrt((x - seed[0]) ** 2 + (y - seed[1]) ** 2 + (z - seed[2]) ** 2) * VOXEL_MM
    medial = (x - midline) * np.sign(seed[0] - midline) * VOXEL_MM < 9
    markers = np.where(away_mm < _LEAST_RADIUS_MM, 1, 2 * (medial | (away_mm > _REACH_MM)))
    return np.asarray(watershed(-radius_mm, markers, mask=radius_mm > 0) == 1)


def _depth_mm(cavity: Mask) -> Pixels:
    inside, outside = (ndimage.distance_transform_edt(each) for each in (cavity, ~cavity))
    depth = np.where(cavity, inside - 0.5, 0.5 - outside) * VOXEL_MM
    return np.asarray(ndimage.gaussian_filter(depth.astype(np.float32), 0.7))


def _without_steps(hu: Pixels, face: Floats) -> Pixels:
    """A coarse scan's skull and skin are staircases, which project as ripples. Keep only the face sharp."""
    x, y, z = np.ogrid[: hu.shape[0], : hu.shape[1], : hu.shape[2]]
    away_mm = VOXEL_MM * np.sqrt(((x - face[0]) / 1.5) ** 2 + (y - face[1]) ** 2 + ((z - face[2]) / 1.3) ** 2)
    smooth = ndimage.gaussian_filter(hu, 0.8)
    steep = np.interp(smooth, [-750, -150, 100, 400, 3000], [AIR_HU, 10, 60, 620, 2800])
    return mixed(ndimage.gaussian_filter(hu, 3.2), steep.astype(np.float32), soft_step(46 - away_mm, 18))


def _with_soft_ends(hu: Pixels) -> Pixels:
    """Rays repeat the outermost voxels. Make those air, or plain tissue at a cut neck or vault."""
    hu = hu.astype(np.float32)
    for end in (0, -1):
        hu[:, :, end] = ndimage.gaussian_filter(hu[:, :, end].clip(max=80), 5)
        hu[end] = hu[:, end] = AIR_HU
    return hu
