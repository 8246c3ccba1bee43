"""Prepared images in memory, and the order in which an epoch draws them."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from skimage.exposure import equalize_adapthist

from preread_inference.imaging.geometry import Box, Pixels
from preread_training.labels import Label
from preread_training.recipe import Fitting


@dataclass(frozen=True, eq=False)
class Example:
    square: Pixels
    label: Label
    box_mask: Pixels | None = None
    extra_set: str | None = None
    windowed: bool = False
    """A CT picture that was saved through a window, so that its HU are a guess."""

    @cached_property
    def equalised(self) -> Pixels:
        return np.asarray(equalize_adapthist(self.square, clip_limit=0.02), np.float32)


def fingerprint(examples: Sequence[Example]) -> str:
    digest = hashlib.sha256()
    for example in examples:
        digest.update(example.square.tobytes() + repr((example.label, bool(example.extra_set))).encode())
    return digest.hexdigest()


def draw_epoch(examples: Sequence[Example], fitting: Fitting, rng: np.random.Generator) -> NDArray[np.intp]:
    """Indices for one epoch. Over- and under-sampling give every grade the same share."""
    if fitting.sampling == "none":
        return rng.permutation(len(examples))[: fitting.images_per_epoch]
    grades = np.array([example.label.worst for example in examples])
    counts = Counter(grades.tolist())
    size = (max if fitting.sampling == "over" else min)(counts.values())
    if fitting.images_per_epoch:
        size = max(1, fitting.images_per_epoch // len(counts))
    drawn = []
    for grade in sorted(counts):
        members = np.flatnonzero(grades == grade)
        weights = _set_weights([examples[index].extra_set for index in members.tolist()])
        repeat = fitting.sampling == "over" or size > len(members)
        drawn.append(rng.choice(members, size, replace=repeat, p=weights / weights.sum()))
    return rng.permutation(np.concatenate(drawn))


def _set_weights(extra_sets: list[str | None]) -> NDArray[np.float64]:
    """Extra sets share half of a grade's draws. More, and a model learns to tell the sets apart."""
    sizes = Counter(extra_sets)
    extras = len(sizes.keys() - {None})
    return np.array([1 / sizes[name] / (extras if name else 1) for name in extra_sets])


def box_mask(box: Box | None, frame: Box, size: int) -> Pixels | None:
    """The share of each pixel that the box covers, in a square picture of `frame`."""
    if box is None:
        return None
    x, y = np.linspace(frame.left, frame.right, size + 1), np.linspace(frame.top, frame.bottom, size + 1)
    across = np.diff(x.clip(box.left, box.right)) * size / frame.width
    down = np.diff(y.clip(box.top, box.bottom)) * size / frame.height
    return np.outer(down, across).astype(np.float32)
