"""The same networks with another threshold."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.progress import Progress

from preread_inference.analyses.ct_region import CtRegion, contrast_probability
from preread_inference.bundle import Bundle
from preread_inference.errors import OperatorError
from preread_training import evaluation
from preread_training.continuing import successor
from preread_training.datasets import Data, Split, read_rows
from preread_training.tasks import task_for
from preread_training.tasks.ct_region import contrast_of
from preread_training.training import require_empty

LEAST_POSITIVES = 10


@dataclass(frozen=True)
class Refit:
    bundle: Bundle
    positives: int
    sensitivity: float
    specificity: float | None
    """Both are on the images that the threshold was fitted to."""


def refit(base: Bundle, sets: Sequence[Data], sensitivity: float, out: Path, progress: Progress) -> Refit:
    """The highest threshold that reaches the sensitivity. For CT, it is that of contrast."""
    manifest, task = base.manifest, task_for(base.manifest.analysis)
    if not (task.graded or manifest.analysis == CtRegion.name):
        raise OperatorError(f"{manifest.analysis} calls the likeliest label, and has no threshold")
    require_empty(out)
    rows = read_rows(sets, task.label)
    reserved = {row.patient_key for row in rows if row.held_out}
    # On images that it was trained on, a bundle is surer than it will be in use.
    seen = {source.name for source in manifest.training_sources}
    fresh = [
        row
        for row in rows
        if row.patient_key not in reserved
        and row.weight
        and (row.split is Split.VALIDATION or row.origin not in seen)
    ]
    scored = []
    for case in (case for case in evaluation.cases_of(base, fresh, progress) if not case.declined):
        if task.graded and case.label.settled:
            scored.append((case.label.present, case.probability, case.row.weight))
        elif not task.graded and (enhanced := contrast_of(case.label)) is not None:
            scored.append(
                (enhanced, contrast_probability(case.classes[None], manifest.decision), case.row.weight)
            )
    truth, chances, weights = np.array(scored, float).reshape(-1, 3).T
    if (positive := truth > 0).sum() < LEAST_POSITIVES:
        raise OperatorError(
            f"{positive.sum()} images with the finding are neither test images nor were trained on, "
            f"and it takes {LEAST_POSITIVES}"
        )
    reached = np.array(
        [np.average(chances[positive] >= cut, weights=weights[positive]) for cut in chances[positive]]
    )
    threshold = float(np.clip(chances[positive][reached >= sensitivity - 1e-9].max() - 1e-6, 1e-6, 1 - 1e-6))
    out.mkdir(parents=True, exist_ok=True)
    for member in manifest.networks:
        shutil.copyfile(base.folder / member.file, out / member.file)
    decision = manifest.decision.model_copy(update={"threshold": threshold})
    changes = {"decision": decision, "figures": {}, "continues": base.id.sha256}
    manifest.model_copy(update=successor(manifest) | changes).write(out)
    right = (chances >= threshold) == positive
    return Refit(
        evaluation.with_figures(Bundle.open(out), rows, progress),
        int(positive.sum()),
        float(np.average(right[positive], weights=weights[positive])),
        None if positive.all() else float(np.average(right[~positive], weights=weights[~positive])),
    )
