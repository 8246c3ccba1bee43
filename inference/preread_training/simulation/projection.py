"""Cone-beam projection of a warped head, and of disease in its maxillary cavities."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor
from torch.nn import functional

from preread_inference.decision import Floats
from preread_inference.imaging.geometry import Box, Pixels
from preread_training.simulation.heads import VOXEL_MM, Head

SIZE_PX = 256
# Along the beam, from the sinuses: the detector is in front of the face and the tube behind the head.
_RAY_MM, _STEP_MM = (-66.0, 180.0), 1.6
_SINUS_REACH_MM, _FACE_MM = 36, 48
_CONTROL_POINTS = 9


@dataclass(frozen=True)
class Pose:
    tilt_degrees: float
    """How far the chin is raised beyond that of a textbook Waters' view."""
    turn_degrees: float
    lean_degrees: float
    field_mm: float
    """The film's width, at the sinuses."""
    centre_mm: tuple[float, float]
    """The film's centre from between the sinuses: to the right of the picture, and down."""
    source_mm: float


@dataclass(frozen=True, eq=False)
class Sinus:
    """The beam's samples near one cavity, each [steps, rows, columns]."""

    corner: tuple[int, int]
    depth_mm: Tensor
    air: Tensor
    """How much of each sample is air in or beside the cavity, which disease can fill."""
    height_mm: Tensor
    """Above the film's centre, for a patient who stands or sits."""

    @property
    def box(self) -> Box:
        rows, columns = torch.nonzero((self.depth_mm > 0).any(0)).T.tolist()
        top, left = self.corner
        return Box(left + min(columns), top + min(rows), left + max(columns) + 1, top + max(rows) + 1)

    def water_mm(self, state: str, rng: np.random.Generator) -> Pixels:
        """What the state adds to each ray of the film."""
        widest = float(self.depth_mm.max())
        lumps = _smooth(rng, (1, 1, 4, 5, 5), tuple(self.air.shape))[0]

        def lining(thickness_mm: float) -> Tensor:
            return ((thickness_mm * (1 + 0.3 * lumps) - self.depth_mm) / 1.2 + 0.5).clamp(0, 1)

        if state == "normal":
            # Healthy mucosa is up to about a millimetre thick.
            filled = lining(rng.uniform(0, 1)) * (rng.random() < 0.8)
        elif state == "mucosal_thickening":
            filled = lining(rng.uniform(3, max(3.2, 0.62 * widest)))
        elif state == "air_fluid_level":
            level = float(np.quantile(self.height_mm[self.depth_mm > 0].numpy(), rng.uniform(0.3, 0.82)))
            meniscus = rng.uniform(0.5, 3) * torch.exp(-self.depth_mm.clamp(min=0) / 2)
            fluid = (level + meniscus - self.height_mm + 0.5).clamp(0, 1)
            filled = torch.maximum(fluid, lining(rng.uniform(0, 0.25 * widest)))
        else:
            filled = torch.ones_like(self.air)
        added = np.zeros((SIZE_PX, SIZE_PX), np.float32)
        top, left = self.corner
        part = (filled * self.air).sum(0).numpy() * _STEP_MM
        added[top : top + part.shape[0], left : left + part.shape[1]] = part
        return added


@dataclass(frozen=True, eq=False)
class Projection:
    """The patient's left is on the right of the picture."""

    water_mm: Pixels
    bone_mm: Pixels
    """What bone adds, beyond the water that it displaces."""
    sinuses: tuple[Sinus | None, Sinus | None]
    """The volume's right and left one."""
    centres_px: Pixels
    pixel_mm: float


def project(head: Head, pose: Pose, rng: np.random.Generator) -> Projection:
    pixel_mm, steps = pose.field_mm / SIZE_PX, round((_RAY_MM[1] - _RAY_MM[0]) / _STEP_MM)
    rays = _rays(head, pose, steps, rng)
    along = np.linspace(*_RAY_MM, steps)
    face = int(np.searchsorted(along, _FACE_MM))
    near = slice(*np.searchsorted(along, (-_SINUS_REACH_MM, _SINUS_REACH_MM)))
    places = _enlarged(rays[:face, :3], SIZE_PX).permute(0, 2, 3, 1)
    height_mm = _enlarged(rays[near, 3:], SIZE_PX)[:, 0]
    volume = (head.hu / 1000 + 1).astype(np.float32)
    density = _sampled(volume, places)
    # Far from the detector the focal spot blurs the picture, so fewer rays will do.
    behind = _sampled(volume, _enlarged(rays[face:, :3], SIZE_PX // 2).permute(0, 2, 3, 1))
    water_mm, bone_mm = (_paths_mm(density) + _enlarged(_paths_mm(behind)[None], SIZE_PX)[0]).numpy()
    sinuses: list[Sinus | None] = []
    centres = []
    for depth_mm, centre_mm in zip(head.depths_mm, head.centres_mm, strict=True):
        target = torch.tensor(_normalised(centre_mm, head.hu.shape), dtype=torch.float32)
        misses = (places[near, ::2, ::2] - target).square().sum(-1).amin(0)
        row, column = (2 * int(index) for index in np.unravel_index(int(misses.argmin()), misses.shape))
        centres.append((column, row))
        if depth_mm is None:
            sinuses.append(None)
            continue
        reach = round(_SINUS_REACH_MM / pixel_mm)
        top, left = max(0, row - reach), max(0, column - reach)
        block = (near, slice(top, row + reach), slice(left, column + reach))
        depth = _sampled(depth_mm + 50, places[block]) - 50
        # The wall's partly filled voxels are filled too, or a dark rim would give the disease away.
        air = (1.03 - density[block]).clamp(min=0) * (depth + 3).clamp(0, 1)
        sinuses.append(Sinus((top, left), depth, air, height_mm[:, block[1], block[2]]))
    return Projection(
        water_mm=water_mm,
        bone_mm=bone_mm,
        sinuses=(sinuses[0], sinuses[1]),
        centres_px=np.array(centres, np.float32),
        pixel_mm=pixel_mm,
    )


def _rays(head: Head, pose: Pose, steps: int, rng: np.random.Generator) -> Tensor:
    """[steps, 4, points, points]: where in the volume the rays pass, and how high in the room.

    Straight rays are linear in each of their three coordinates, so a few control points give them exactly,
    and moving those points warps the anatomy smoothly.
    """
    across = np.linspace(-0.5, 0.5, _CONTROL_POINTS) * pose.field_mm
    along, down, sideways = np.meshgrid(np.linspace(*_RAY_MM, _CONTROL_POINTS), across, across, indexing="ij")
    spread = 1 - along / pose.source_mm
    room = np.stack(
        [-(sideways * spread + pose.centre_mm[0]), -along, -(down * spread + pose.centre_mm[1])], axis=-1
    )
    angles = (pose.turn_degrees, head.tilt_degrees + pose.tilt_degrees, pose.lean_degrees)
    turned = Rotation.from_euler("zxy", angles, degrees=True).inv().apply(room.reshape(-1, 3))
    build = np.exp(rng.normal(0, 0.05, 3)) * rng.uniform(0.94, 1.08)
    warp = _smooth(rng, (1, 3, 5, 7, 7), room.shape[:3]).permute(1, 2, 3, 0).numpy() * rng.uniform(1.5, 4)
    in_volume = (turned * build).reshape(room.shape) + warp + head.centres_mm.mean(axis=0)
    points = torch.from_numpy(np.concatenate([_normalised(in_volume, head.hu.shape), room[..., 2:]], axis=-1))
    shape = (steps, _CONTROL_POINTS, _CONTROL_POINTS)
    coarse = points.float().permute(3, 0, 1, 2)[None]
    return functional.interpolate(coarse, shape, mode="trilinear", align_corners=True)[0].transpose(0, 1)


def _enlarged(planes: Tensor, size: int) -> Tensor:
    return functional.interpolate(planes, (size, size), mode="bilinear", align_corners=True)


def _paths_mm(density: Tensor) -> Tensor:
    water = density.clamp(max=1.08).sum(0)
    return torch.stack([water, density.sum(0) - water]) * _STEP_MM


def _normalised(points_mm: Floats, shape: tuple[int, ...]) -> Floats:
    """As `grid_sample` wants them: from -1 to 1, the last axis first."""
    return np.ascontiguousarray((2 * points_mm / VOXEL_MM / (np.array(shape) - 1) - 1)[..., ::-1])


def _sampled(volume: Pixels, places: Tensor) -> Tensor:
    voxels = torch.from_numpy(np.asarray(volume, np.float32))[None, None]
    return functional.grid_sample(voxels, places[None], padding_mode="border", align_corners=True)[0, 0]


def _smooth(rng: np.random.Generator, coarse: tuple[int, ...], shape: tuple[int, ...]) -> Tensor:
    noise = torch.from_numpy(rng.standard_normal(coarse, np.float32))
    return functional.interpolate(noise, shape, mode="trilinear", align_corners=True)[0]
