"""Where an ensemble saw a finding."""

from collections.abc import Sequence

import numpy as np

from preread_inference.bundle import Manifest, Member
from preread_inference.decision import grades_if_present
from preread_inference.ensemble import Scores
from preread_inference.imaging.geometry import Box, Pixels

_ACTIVE_FROM = 0.5


def heatmap(scores: Scores, side: int, manifest: Manifest, *, present: bool) -> Pixels:
    """One side's evidence for the finding over the square, from 0 to 1 at its peak."""
    heats = []
    for member, classes, maps in zip(
        manifest.members, scores.member_classes, scores.member_maps, strict=True
    ):
        # By the chain rule, this is the class activation map of the log-odds of "any grade".
        evidence = np.tensordot(grades_if_present(classes[side]), maps[side, 1:], axes=1) - maps[side, 0]
        heats.append(_on_square(evidence, member, side, manifest))
    if manifest.combination != "majority":
        return _averaged(heats, manifest)
    saw_it = manifest.decision.grade(scores.member_classes[:, side]) > 0
    # A member that saw nothing has no place to point to, unless none did.
    voters = [heat for heat, saw in zip(heats, saw_it, strict=True) if saw] or heats
    return consensus(voters, present=present)


def between(scores: Scores, wanted: Sequence[int], against: Sequence[int], manifest: Manifest) -> Pixels:
    """The evidence for some labels against others, in an analysis without sides."""
    heats = []
    for member, classes, maps in zip(
        manifest.members, scores.member_classes, scores.member_maps, strict=True
    ):
        pro, contra = (
            np.average(maps[0, labels], axis=0, weights=classes[0, labels] + 1e-12)
            for labels in (wanted, against)
        )
        heats.append(_on_square(pro - contra, member, 0, manifest))
    return _averaged(heats, manifest)


def consensus(heats: Sequence[Pixels], *, present: bool) -> Pixels:
    """The majority decision's map: the intersection where maps overlap, and the union where they do not.

    That is settled for each connected region of the union by itself. For a normal it is the union.
    """
    from scipy import ndimage  # slow to import

    stacked = np.stack(heats)
    active = stacked >= _ACTIVE_FROM
    counts = active.sum(axis=0)
    kept = counts > 0
    if present:
        regions, count = ndimage.label(kept)
        kept &= counts == ndimage.maximum(counts, regions, np.arange(count + 1))[regions]
    merged = np.where(kept, (stacked * active).sum(axis=0) / np.maximum(counts, 1), 0)
    return np.asarray(merged / (merged.max() or 1), np.float32)


def _on_square(evidence: Pixels, member: Member, side: int, manifest: Manifest) -> Pixels:
    evidence = np.maximum(evidence - np.median(evidence), 0).astype(np.float32)
    size = manifest.preprocessing.size_px
    return member.architecture.layout.on_square(evidence / (evidence.max() or 1), side, size)


def _averaged(heats: Sequence[Pixels], manifest: Manifest) -> Pixels:
    total = np.average(heats, axis=0, weights=[member.weight for member in manifest.members])
    return np.asarray(np.clip(total / (total.max() or 1), 0, 1), np.float32)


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
