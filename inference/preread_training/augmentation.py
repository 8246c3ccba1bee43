"""Random changes to a batch of radiographs. Labels and boxes follow the pixels."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from preread_inference.imaging.geometry import Pixels
from preread_inference.preprocessing import stretch
from preread_training.examples import Example
from preread_training.labels import Label
from preread_training.recipe import Augmentation
from preread_training.simulation.opacities import with_upper_zone_opacities

Batch = tuple[Pixels, Pixels, list[Label]]
"""Squares, their box masks and their labels."""


def augment(batch: Sequence[Example], recipe: Augmentation, rng: np.random.Generator) -> Batch:
    layers, labels = [], []
    for example in batch:
        square, label = example.square, example.label
        if rng.random() < recipe.clahe:
            square = example.equalised
        if recipe.painted_opacities and not label.present and rng.random() < recipe.painted_opacities:
            square, label = with_upper_zone_opacities(square, rng), Label.exactly(1)
        if rng.random() < recipe.histogram_swap:
            square = _with_histogram_of(batch[int(rng.integers(len(batch)))].square, square)
        if recipe.surround_swap and rng.random() < recipe.surround_swap:
            square = _with_surround_of(batch[int(rng.integers(len(batch)))].square, square, rng)
        pair = np.stack([square, np.zeros_like(square) if example.box_mask is None else example.box_mask])
        if recipe.mirror and rng.random() < 0.5:
            pair, label = pair[..., ::-1], label.mirrored()
        if recipe.right_angles:
            pair = np.rot90(pair, int(rng.integers(4)), axes=(1, 2))
        layers.append(pair)
        labels.append(label)
    moved = move(torch.from_numpy(np.stack(layers)), recipe, rng)
    squares = _relight(moved[:, :1], recipe.intensity, rng) if recipe.intensity else moved[:, :1]
    return np.stack([stretch(square) for square in squares[:, 0].numpy()]), moved[:, 1].numpy(), labels


def _with_histogram_of(model: Pixels, square: Pixels) -> Pixels:
    levels = np.linspace(0, 1, 33)
    own, wanted = (np.quantile(pixels[::4, ::4], levels) for pixels in (square, model))
    table = np.interp(np.linspace(0, 1, 1024), own, wanted).astype(np.float32)
    return table[(square * 1023).astype(np.intp)]


def _with_surround_of(other: Pixels, square: Pixels, rng: np.random.Generator) -> Pixels:
    """Keep the lungs, and take shoulders, markers and abdomen, which give the hospital away, from another."""
    axis = np.linspace(-1, 1, len(square), dtype=np.float32)
    distance = (
        (axis / rng.uniform(0.75, 0.9)) ** 4 + ((axis[:, None] + 0.1) / rng.uniform(0.75, 0.9)) ** 4
    ) ** 0.25
    kept = np.clip((1.08 - distance) / 0.16, 0, 1)
    return np.asarray(kept * square + (1 - kept) * _with_histogram_of(square, other), np.float32)


def move(pairs: Tensor, recipe: Augmentation, rng: np.random.Generator, outside: str = "zeros") -> Tensor:
    matrices = []
    for _ in pairs:
        angle = math.radians(rng.uniform(-1, 1) * recipe.rotation_degrees)
        # A shift brings in a margin, and so does a wider view of the same size.
        scale = rng.uniform(recipe.crop, 1 + recipe.shift) * np.exp(
            rng.uniform(-1, 1, 2) * (1 - recipe.crop) / 3
        )
        offset = rng.uniform(-1, 1, 2) * np.maximum(1 - scale, 2 * recipe.shift)
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        matrices.append(np.column_stack([turn * scale, offset]))
    grid = functional.affine_grid(torch.tensor(np.array(matrices)).float(), list(pairs.shape), False)
    return functional.grid_sample(pairs, grid, padding_mode=outside, align_corners=False)


def _relight(squares: Tensor, strength: float, rng: np.random.Generator) -> Tensor:
    """Imitate other detectors and vendors' processing: tone curve, detail by scale, shading and noise."""

    def factor(spread: float) -> Tensor:
        return torch.tensor(np.exp(rng.uniform(-1, 1, (len(squares), 1, 1, 1)) * spread * strength)).float()

    def enlarged(small: Tensor) -> Tensor:
        return functional.interpolate(small, squares.shape[-2:], mode="bilinear")

    rest = squares.clamp(0, 1) ** factor(0.5)
    result = torch.zeros_like(rest)
    for scale in (2, 6, 20):
        smooth = enlarged(functional.adaptive_avg_pool2d(rest, max(2, squares.shape[-1] // scale)))
        result += (rest - smooth) * factor(0.6)
        rest = smooth
    shading = enlarged(torch.from_numpy(rng.standard_normal((len(squares), 1, 3, 3), np.float32)))
    noise = torch.from_numpy(rng.standard_normal(tuple(squares.shape), np.float32))
    return result + rest + strength * (0.05 * shading + 0.004 * factor(1.2) * noise)
