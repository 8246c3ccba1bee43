"""Body region and contrast: slice by slice, and for the volumes that a manifest names."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from preread_inference.analyses.ct_region import CtRegion, contrast_probability
from preread_inference.bundle import Figure, Manifest
from preread_inference.reader import Reader
from preread_inference.regions import in_anatomical_order, region_chances
from preread_training.cases import Case
from preread_training.datasets import Row
from preread_training.figures import Array, bootstrap, in_order, share
from preread_training.sections import open_section
from preread_training.tasks.ct_region import PICTURE_WINDOW, contrast_of, region_of


def cases(row: Row, reader: Reader) -> Iterator[Case]:
    ensemble = reader.ensemble(CtRegion.name)
    manifest = ensemble.manifest
    classes = ensemble.score(
        open_section(row, PICTURE_WINDOW).square(manifest.preprocessing.size_px)
    ).classes[0]
    region = int(region_chances(classes).argmax())
    yield Case(row, classes, region and 2 * region - 1 + _enhanced(classes[None], manifest), ())


def figures(cases: Sequence[Case], manifest: Manifest) -> dict[str, Figure]:
    regions = np.array([region_of(case.label) for case in cases])
    right_region = regions == [(case.called + 1) // 2 for case in cases]
    known = np.array([contrast_of(case.label) is not None for case in cases])
    right_contrast = np.array(
        [_enhanced(case.classes[None], manifest) == contrast_of(case.label) for case in cases]
    )

    def mean(hits: Array, chosen: Array) -> Figure | None:
        among = [case for case, taken in zip(cases, chosen, strict=True) if taken]
        return bootstrap(among, np.mean, hits[chosen]) if among else None

    volumes: dict[str, list[Case]] = defaultdict(list)
    for case in sorted(cases, key=lambda case: float(case.row.cells.get("slice_from_top") or 0)):
        if series := case.row.cells.get("series_id"):
            volumes[series].append(case)
    covered, contrasts = [], []
    for volume in volumes.values():
        classes = np.array([case.classes for case in volume])
        called = set(in_anatomical_order(region_chances(classes)).tolist()) - {0, 6}
        covered.append(called == {region_of(case.label) for case in volume} - {0})
        if labelled := {contrast_of(case.label) for case in volume} - {None}:
            contrasts.append(_enhanced(classes, manifest) == any(labelled))
    return in_order(
        {
            "region": mean(right_region, regions >= 0),
            "contrast": mean(right_contrast, known),
            "contrast_head": mean(right_contrast, known & (regions <= 2)),
            "contrast_trunk": mean(right_contrast, known & (regions > 2)),
            "ten_classes": mean(right_region & right_contrast, known),
            "series_regions": share(covered),
            "series_contrast": share(contrasts),
        }
    )


def _enhanced(classes: Array, manifest: Manifest) -> bool:
    return contrast_probability(classes, manifest.decision) >= manifest.decision.threshold
