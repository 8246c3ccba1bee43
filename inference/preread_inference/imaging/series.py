"""A CT series as a whole: its slices from the head down, decoded only when they are asked for."""

import hashlib
import json
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from pydicom import Dataset

from preread_inference.errors import OutOfScopeError, UnreadableImageError
from preread_inference.imaging.header import open_dicom
from preread_inference.imaging.section import Section
from preread_inference.imaging.slices import DamagedSliceError, Slice, slices_of
from preread_inference.imaging.spacing import has_gap, spread

Stack = tuple[Slice, ...]

MAX_SLICES = 20_000
_SAME_PLACE_MM = 0.05
_KEPT_PIXELS = 96 * 512 * 512
# Neighbouring runs of a step-and-shoot scan overlap a little, and are still one pass.
_OVERLAP_MM = 8
_MOST_DAMAGED = 5


class Series:
    def __init__(self, slices: Sequence[Slice], left_out: Iterable[str] = ()) -> None:
        self._all, self._left_out = list(slices), Counter(left_out)
        self._sections: OrderedDict[Slice, Section] = OrderedDict()
        self._digests: dict[Slice, str] = {}
        self._damaged = 0
        self._arrange()

    @classmethod
    def open(cls, paths: Sequence[Path]) -> "Series":
        """Raises OutOfScopeError if no slice is an axial CT image."""
        frames: list[Slice | str] = []
        for path in paths:
            frames += slices_of(path)[1]
            if max(len(frames), len(paths)) > MAX_SLICES:
                raise UnreadableImageError(f"the series has more than {MAX_SLICES:,} slices")
        reasons = [each for each in frames if isinstance(each, str)]
        if len(reasons) == len(frames):
            raise OutOfScopeError(Counter(reasons).most_common(1)[0][0])
        return cls([each for each in frames if isinstance(each, Slice)], reasons)

    @cached_property
    def header(self) -> Dataset:
        """Of the top slice."""
        return open_dicom(self.slices[0].file.path, pixels=False)

    @property
    def pixel_digest(self) -> str:
        """Of which instances there are, and of the pixels of a few that do not depend on any model."""
        chosen = [self.slices[index] for index in spread(self.positions_mm, float("inf"), least=3)]
        for each in chosen:
            with suppress(DamagedSliceError):
                self.section(each)
        uids = sorted({each.sop_instance_uid for each in self._all})
        return hashlib.sha256(
            json.dumps([uids, [self._digests.get(each) for each in chosen]]).encode()
        ).hexdigest()

    @property
    def positions_mm(self) -> list[float]:
        return [each.z_mm for each in self.slices]

    @property
    def notes(self) -> list[str]:
        notes = [
            f"{count} {'image was' if count == 1 else 'images were'} left out: {reason}."
            for reason, count in sorted(self._left_out.items())
        ]
        if any(has_gap(each.z_mm for each in phase) for phase in self.phases):
            notes.append("The slice positions have a gap: images may be missing.")
        return notes

    def section(self, wanted: Slice) -> Section:
        if wanted not in self._sections:
            self._sections[wanted], self._digests[wanted] = wanted.section()
        self._sections.move_to_end(wanted)
        while (
            len(self._sections) > 1 and sum(each.hu.size for each in self._sections.values()) > _KEPT_PIXELS
        ):
            self._sections.popitem(last=False)
        return self._sections[wanted]

    def drop(self, error: DamagedSliceError) -> None:
        """Go on without a slice that cannot be decoded. Raises the error when too much is damaged."""
        self._all.remove(error.slice)
        self._damaged += 1
        if self._damaged > min(_MOST_DAMAGED, len(self._all)):
            raise error
        self._left_out[str(error)] += 1
        self._arrange()

    def _arrange(self) -> None:
        copies = {(each.sop_instance_uid, each.frame): each for each in reversed(self._all)}
        self.phases = _phases(copies.values())
        """The passes over the patient, in the order of scanning. Most series have one."""
        self.slices = _joined(self.phases)
        """The longest pass, lengthened by what only the others cover."""


def _phases(slices: Iterable[Slice]) -> tuple[Stack, ...]:
    """A slice belongs to a new pass when its acquisition, or its place in one, has been covered before."""
    acquisitions: dict[object, list[Slice]] = defaultdict(list)
    for each in sorted(slices, key=lambda each: (each.acquisition, each.number or 0, each.sop_instance_uid)):
        acquisitions[each.acquisition, each.orientation].append(each)
    passes: list[list[Slice]] = []
    for run in (run for acquisition in acquisitions.values() for run in _runs(acquisition)):
        low, high = _span(run)
        if passes and _continues(passes[-1], run, low, high):
            passes[-1] += run
        else:
            passes.append(run)
    return tuple(map(_downward, passes))


def _runs(slices: list[Slice]) -> list[list[Slice]]:
    """Slices are numbered either pass by pass or place by place. Take the reading that gives fewer runs."""
    in_turn: list[dict[int, Slice]] = [{}]
    by_visit: dict[int, list[Slice]] = defaultdict(list)
    visits: Counter[int] = Counter()
    for each in slices:
        place = round(each.z_mm / _SAME_PLACE_MM)
        if place in in_turn[-1]:
            in_turn.append({})
        in_turn[-1][place] = each
        by_visit[visits[place]].append(each)
        visits[place] += 1
    return min([list(run.values()) for run in in_turn], list(by_visit.values()), key=len)


def _continues(earlier: list[Slice], run: list[Slice], low: float, high: float) -> bool:
    if earlier[0].orientation != run[0].orientation:
        return False
    bottom, top = _span(earlier)
    overlap = min(high, top) - max(low, bottom)
    if len(run) < 3 < len(earlier):
        return True  # a slice that was scanned or stored twice is no phase
    return overlap < min(_OVERLAP_MM, 0.5 * (high - low) - _SAME_PLACE_MM)


def _span(slices: Sequence[Slice]) -> tuple[float, float]:
    positions = [each.z_mm for each in slices]
    return min(positions), max(positions)


def _downward(slices: Iterable[Slice]) -> Stack:
    """From the head, and each place once."""
    ordered = sorted(slices, key=lambda each: -each.z_mm)
    return (
        ordered[0],
        *(below for above, below in pairwise(ordered) if above.z_mm - below.z_mm > _SAME_PLACE_MM),
    )


def _joined(phases: Sequence[Stack]) -> Stack:
    longest, *others = sorted(phases, key=lambda phase: phase[-1].z_mm - phase[0].z_mm)
    joined = list(longest)
    # A patient who was turned over lies in other coordinates.
    for phase in (phase for phase in others if phase[0].orientation == longest[0].orientation):
        low, high = _span(joined)
        joined += (each for each in phase if not low - _OVERLAP_MM <= each.z_mm <= high + _OVERLAP_MM)
    return _downward(joined)
