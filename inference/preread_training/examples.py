"""Prepared films in memory, and the order in which an epoch draws them."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from skimage.exposure import equalize_adapthist

from preread_inference.imaging.geometry import Pixels, resample
from preread_inference.imaging.radiograph import Radiograph
from preread_inference.preprocessing import Preprocessing
from preread_training.datasets import Row
from preread_training.labels import Label
from preread_training.recipe import Fitting
from preread_training.tasks.base import Task


@dataclass(frozen=True, eq=False)
class Example:
    square: Pixels
    label: Label
    box_mask: Pixels | None = None
    extra_set: str | None = None

    @cached_property
    def equalised(self) -> Pixels:
        return np.asarray(equalize_adapthist(self.square, clip_limit=0.02), np.float32)


def prepare(rows: Iterable[Row], task: Task, preprocessing: Preprocessing, seed: int) -> list[Example]:
    rng = np.random.default_rng(seed)
    examples = []
    for row in rows:
        film = row.open()
        square = preprocessing.square(film)
        extra_set = str(row.data.path.resolve()) if row.data.label else None
        examples.append(Example(square, row.label, _box_mask(film, row.label, len(square)), extra_set))
        examples += (Example(*made, extra_set=extra_set) for made in task.derived(square, row.label, rng))
    return examples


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


def _box_mask(film: Radiograph, label: Label, size: int) -> Pixels | None:
    if not (box := label.box):
        return None
    x = np.arange(film.field.left, film.field.right) + 0.5
    y = np.arange(film.field.top, film.field.bottom) + 0.5
    mask = np.outer((box.top <= y) & (y <= box.bottom), (box.left <= x) & (x <= box.right))
    return resample(mask.astype(np.float32), size, size).clip(0, 1)
