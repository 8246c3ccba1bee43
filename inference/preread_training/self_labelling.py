"""Automatic learning: a bundle labels new images for itself, where it is sure."""

from collections.abc import Sequence
from dataclasses import replace

from preread_inference.analyses.ct_region import CtRegion
from preread_inference.bundle import Manifest
from preread_inference.regions import NO_REGION
from preread_training import judging
from preread_training.cases import Case
from preread_training.datasets import Row
from preread_training.labels import Label

LEAST_ACCURACY = 0.9
SURE_FROM = 0.9


def labelled(cases: Sequence[Case], manifest: Manifest) -> list[Row]:
    return [
        replace(case.row, label=label, model_labelled=True, origin=f"{case.row.origin} (model-labelled)")
        for case in cases
        if not case.row.simulated and (label := _sure_label(case, manifest))
    ]


def too_weak(validation: Sequence[Case], manifest: Manifest) -> list[str]:
    return judging.too_few(validation, manifest, "validation") or [
        f"its balanced accuracy for {name} is {measure.value:.3f} (n = {len(measure.truth)}), and under "
        f"{LEAST_ACCURACY} a model learns its own mistakes"
        for name, measure in judging.measures(validation, manifest).items()
        if name != judging.AUC and measure.value < LEAST_ACCURACY
    ]


def lost_classes(rows: Sequence[Row], manifest: Manifest) -> list[str]:
    seen = {index for row in rows for index in row.label.low}
    # A patient's scan seldom shows no region. Those pictures are simulated.
    optional = NO_REGION if manifest.analysis == CtRegion.name else None
    missing = [name for index, name in enumerate(manifest.labels) if index not in seen and name != optional]
    return [f"it is sure of no image of {', '.join(missing)}, and would forget that"] if missing else []


def _sure_label(case: Case, manifest: Manifest) -> Label | None:
    if case.declined or case.needs_review:
        return None
    if not case.findings:
        return Label.exactly(case.called) if case.classes[case.called] >= SURE_FROM else None
    chances = (each.probability if each.present else 1 - (each.probability or 0) for each in case.findings)
    if all((chance or 0) >= SURE_FROM for chance in chances):
        return Label.exactly(*(manifest.labels.index(each.value) for each in case.findings))
    return None
