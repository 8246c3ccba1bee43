"""Where an ensemble saw a finding."""

import numpy as np

from preread_inference.bundle import Manifest
from preread_inference.decision import grades_if_present
from preread_inference.ensemble import Scores
from preread_inference.imaging.geometry import Box, Pixels


def heatmap(scores: Scores, side: int, manifest: Manifest) -> Pixels:
    """One side's evidence for the finding over the square, from 0 to 1 at its peak."""
    size = manifest.preprocessing.size_px
    total = np.zeros((size, size), np.float32)
    for member, classes, maps in zip(
        manifest.members, scores.member_classes, scores.member_maps, strict=True
    ):
        # By the chain rule, this is the class activation map of the log-odds of "any grade".
        evidence = np.tensordot(grades_if_present(classes[side]), maps[side, 1:], axes=1) - maps[side, 0]
        evidence = np.maximum(evidence - np.median(evidence), 0).astype(np.float32)
        total += member.weight * member.architecture.layout.on_square(
            evidence / (evidence.max() or 1), side, size
        )
    return np.clip(total / (total.max() or 1), 0, 1)


def hot_region(heat: Pixels, level: float = 0.5) -> Box:
    """The box, in fractions of the map, around the run of hot rows and columns that holds the peak."""
    hot = heat >= level * heat.max()
    row, column = np.unravel_index(heat.argmax(), heat.shape)
    top, bottom = _run(np.flatnonzero(~hot.any(axis=1)).tolist(), int(row), heat.shape[0])
    left, right = _run(np.flatnonzero(~hot[top:bottom].any(axis=0)).tolist(), int(column), heat.shape[1])
    height, width = heat.shape
    return Box(left / width, top / height, right / width, bottom / height)


def _run(cold: list[int], peak: int, length: int) -> tuple[int, int]:
    return (
        max((index + 1 for index in cold if index < peak), default=0),
        min((index for index in cold if index > peak), default=length),
    )
