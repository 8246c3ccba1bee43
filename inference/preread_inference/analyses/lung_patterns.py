"""The share of the lungs that each of six patterns takes up on chest CT."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from preread_inference.analyses.base import Coding
from preread_inference.analyses.ct_region import CONTRAST, CtRegion
from preread_inference.analyses.series import SeriesAnalysis
from preread_inference.bundle import SHIPPED
from preread_inference.decision import Floats
from preread_inference.ensemble import Ensemble
from preread_inference.errors import DeclinedError
from preread_inference.findings import (
    Concept,
    Doubt,
    Extent,
    Finding,
    KeySlice,
    Measure,
    Reading,
    Side,
    Status,
)
from preread_inference.imaging.geometry import Box
from preread_inference.imaging.series import Series
from preread_inference.imaging.spacing import spread

PATTERNS = {
    "normal": Concept("17621005", "SCT", "Normal"),
    "consolidation": Concept("95436008", "SCT", "Lung consolidation"),
    "emphysema": Concept("87433001", "SCT", "Pulmonary emphysema"),
    "septal_thickening": Concept("112114", "DCM", "Septal line(s)"),
    "honeycombing": Concept("112106", "DCM", "Honeycomb pattern"),
    "ground_glass": Concept("112120", "DCM", "Ground glass opacity"),
}
FOUND_FROM = 0.05
"""A pattern counts as found from this share of the lung."""
LOW_ATTENUATION_HU = -950

_STEP_MM, _MOST_SLICES, _KEY_SLICES = 20, 16, 6
# Behind the diaphragm the lungs reach on into the abdomen.
_SULCUS_MM = 50
_DENSE_HU = -750
_CUT_OFF_FROM = 0.25
_ENHANCEMENT = {"plain": "none", "contrast": "enhanced"}
_SIDES = (None, Side.RIGHT, Side.LEFT)


@dataclass(frozen=True, eq=False)
class _Level:
    """One slice's lungs. Arrays that start with 3 are for both lungs, the right and the left."""

    key: KeySlice
    cells: tuple[Box, ...]
    """What each ROI has at its middle."""
    classes: Floats
    """[ROIs, patterns]"""
    volumes: Floats
    """[3, ROIs]: how much lung each ROI speaks for."""
    low_attenuation: Floats
    """[3]: the volume below the threshold."""
    dense: Floats
    """[3]: the volume that is denser than a lung full of air."""


class LungPatterns(SeriesAnalysis):
    name = "lung_patterns"
    title = "Lung patterns"
    probability_of = f"the pattern in {FOUND_FROM:.0%} or more of the lung"
    labels = tuple(PATTERNS)
    shipped_bundle = SHIPPED / name
    follows = CtRegion.name
    batch_size = 64
    scope = (
        "Only diffuse patterns were looked for, on sample slices: no nodules, masses or fluid. "
        "Dense lung that lies broadly against the chest wall is not counted as lung."
    )

    def coding(self, finding: Finding) -> Coding:
        return Coding(PATTERNS[finding.value], Concept("39607008", "SCT", "Lung"))

    def applies(self, earlier: Mapping[str, Reading]) -> bool:
        return _chest(earlier) is not None

    def read(self, series: Series, ensemble: Ensemble, earlier: Mapping[str, Reading]) -> Reading:
        chest = _chest(earlier)
        assert chest is not None
        if not (levels := self._levels(series, ensemble, chest)):
            raise DeclinedError("no aerated lung was found")
        classes = np.concatenate([level.classes for level in levels])
        volumes = np.concatenate([level.volumes for level in levels], axis=1)
        low_volume, volume = np.sum([level.low_attenuation for level in levels], axis=0), volumes.sum(axis=1)
        low = _measures("below_950_hu", "LAA-950", "Lung below -950 HU", low_volume, volume)
        findings = tuple(
            _pattern(index, classes, volumes, levels, low if label == "emphysema" else ())
            for index, label in enumerate(self.labels)
        )
        if np.any(np.sum([level.dense for level in levels], axis=0) > volume / 2):
            findings = tuple(map(_in_dense_lung, findings))
        middle = levels[len(levels) // 2].key.on
        contrast = next(each.value for each in earlier[CtRegion.name].findings if each.finding == CONTRAST)
        technique = {
            "kernel": middle.kernel or None,
            "thickness_mm": middle.thickness_mm,
            "contrast": contrast,
        }
        thickness = f"{middle.thickness_mm:g} mm" if middle.thickness_mm else "not stated"
        notes = [
            f"Below {LOW_ATTENUATION_HU} HU: {_shares(low, 1)}. This depends on the kernel "
            f"({middle.kernel[:32] or 'not stated'}), the slice thickness ({thickness}) and contrast "
            f"({_ENHANCEMENT.get(contrast, 'not determined')})."
        ]
        areas = {level.key.on: np.mean(level.key.labels >= 0) for level in levels}
        if any(areas.get(series.slices[end], 0) > _CUT_OFF_FROM * max(areas.values()) for end in (0, -1)):
            notes.append("The series shows only part of the lungs: shares are of that part.")
        shown = {finding.on for finding in findings[1:] if finding.present}
        for index in spread(range(len(levels)), np.inf, least=_KEY_SLICES + 2)[1:-1] or [0]:
            shown |= {levels[index].key.on} if len(shown) < _KEY_SLICES else set()
        return Reading(
            self.name,
            Status.ANALYSED,
            findings=findings,
            notes=tuple(notes),
            details={
                "below_950_hu": {
                    each.key.replace("below_950_hu", "share"): round(each.share, 4) for each in low
                }
                | technique
            },
            key_slices=tuple(level.key for level in levels if level.key.on in shown),
        )

    def _levels(self, series: Series, ensemble: Ensemble, chest: Extent) -> list[_Level]:
        # SciPy and scikit-image are slow to import.
        from preread_inference.imaging.lungs import LEFT, RIGHT, find_lungs
        from preread_inference.imaging.tiles import tile

        stack = [each for each in series.slices[chest.first - 1 :] if each.z_mm >= chest.z_mm[1] - _SULCUS_MM]
        sample = [stack[index] for index in spread([each.z_mm for each in stack], _STEP_MM, 8, _MOST_SLICES)]
        sections = [series.section(each) for each in sample]
        lungs = find_lungs(sections, [each.z_mm >= chest.z_mm[1] for each in sample])
        slabs_mm = np.abs(np.gradient([each.z_mm for each in sample])) if len(sample) > 1 else [1]
        levels = []
        for on, section, sides, slab_mm in zip(sample, sections, lungs, slabs_mm, strict=True):
            tiles = tile(section, sides, ensemble.manifest.preprocessing.size_px)
            if not len(tiles.rois):
                continue
            classes = np.array([each.classes[0] for each in ensemble.score_each(tiles.rois, self.batch_size)])
            masks = [(tiles.owners >= 0) & mask for mask in (sides > 0, sides == RIGHT, sides == LEFT)]
            voxel = slab_mm * np.prod(on.spacing_mm)
            low = section.hu < LOW_ATTENUATION_HU
            levels.append(
                _Level(
                    KeySlice(
                        on, np.where(masks[0], classes.argmax(axis=1)[tiles.owners], -1).astype(np.int8)
                    ),
                    tiles.cells,
                    classes,
                    voxel
                    * np.array([np.bincount(tiles.owners[mask], minlength=len(classes)) for mask in masks]),
                    voxel * np.array([low[mask].sum() for mask in masks]),
                    voxel * np.array([np.sum(section.hu[mask] > _DENSE_HU) for mask in masks]),
                )
            )
        return levels


def _chest(earlier: Mapping[str, Reading]) -> Extent | None:
    regions = earlier[CtRegion.name].findings if CtRegion.name in earlier else ()
    return next((each.extent for each in regions if each.value == "chest"), None)


def _pattern(
    index: int, classes: Floats, volumes: Floats, levels: Sequence[_Level], further: tuple[Measure, ...]
) -> Finding:
    label = list(PATTERNS)[index]
    shares = _measures(
        "share",
        "LUNG-SHARE",
        "Share of the lung",
        volumes @ (classes.argmax(axis=1) == index),
        volumes.sum(axis=1),
    )
    present = shares[0].share >= FOUND_FROM
    probability = float(
        np.quantile(classes[:, index], 1 - FOUND_FROM, weights=volumes[0], method="inverted_cdf")
    )
    level = max(
        levels, key=lambda level: np.sum(level.key.labels == index if present else level.key.labels >= 0)
    )
    key, typical = (
        level.key,
        (level.classes.argmax(axis=1) == index) * level.classes[:, index] * level.volumes[0],
    )
    name = label.replace("_", " ").capitalize() + (" pattern" if index == 0 else "")
    return Finding(
        finding="lung_pattern",
        side=None,
        value=label,
        present=present,
        probability=probability,
        statement=f"{name}: {_shares(shares, 0)}"
        if present
        else f"{name}: under {FOUND_FROM:.0%} of the lung",
        box=Box.around(key.labels == index if present else key.labels >= 0),
        doubts=(Doubt.CLOSE_CALL,) if present != (probability >= 0.5) or 0.35 < probability < 0.65 else (),
        on=key.on,
        measures=shares + further,
        sample=level.cells[int(typical.argmax())] if present else None,
    )


def _in_dense_lung(finding: Finding) -> Finding:
    """Healthy lung that holds little air and a faint, even ground glass look alike."""
    doubtful = finding.value == "ground_glass" or (finding.value == "septal_thickening" and finding.present)
    return replace(finding, doubts=(*finding.doubts, Doubt.DENSE_LUNG)) if doubtful else finding


def _measures(key: str, code: str, meaning: str, parts: Floats, wholes: Floats) -> tuple[Measure, ...]:
    """Of both lungs, then of each that was found."""
    return tuple(
        Measure(
            f"{key}_{side}" if side else key, Concept(code, "99PREREAD", meaning), side, float(part / whole)
        )
        for side, part, whole in zip(_SIDES, parts, wholes, strict=True)
        if whole
    )


def _shares(measures: Sequence[Measure], decimals: int) -> str:
    both, *sides = measures
    each = ", ".join(f"{side.side} {side.share:.{decimals}%}" for side in sides)
    return f"{both.share:.{decimals}%} of the lung ({each})"
