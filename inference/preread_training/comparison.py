"""`preread compare-classifiers`: the diffuse lung disease paper's cross-validation, folded two ways."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from rich.progress import Progress
from sklearn.model_selection import GroupKFold, KFold
from sklearn.preprocessing import StandardScaler

from preread_inference.decision import Floats
from preread_inference.errors import OperatorError
from preread_inference.texture import features
from preread_training.classifiers import REDUCTIONS, classifiers
from preread_training.datasets import Data, read_rows
from preread_training.figures import Array, balanced_accuracy
from preread_training.report import markdown_table
from preread_training.tasks.lung_patterns import LungPatternsTask

_ROI_PX = 64


def compare(sets: Sequence[Data], simulated: int, folds: int, epochs: int, progress: Progress) -> str:
    """Markdown. `test` and `external` rows, and their patients, take no part."""
    task, rng = LungPatternsTask(), np.random.default_rng(0)
    rows = read_rows(sets, task.label)
    reserved = {row.patient_key for row in rows if row.held_out}
    rois = [
        (row.patient_key, example)
        for row in rows
        if row.patient_key not in reserved
        for example in task.real_and_simulated(row, _ROI_PX, simulated, rng)
    ]
    patients = np.array([patient for patient, _ in rois])
    if len(set(patients)) < folds:
        raise OperatorError(f"{folds} folds take as many patients, and the data has {len(set(patients))}")
    table = features(np.stack([example.square for _, example in rois])).astype(float)
    truth = np.array([example.label.worst for _, example in rois])
    real = np.array([example.extra_set is None for _, example in rois])
    by_patient, by_roi = (
        _cross_validated(table, truth, progress.track(list(splits), description=name), epochs)
        for name, splits in (
            ("Folds by patient", GroupKFold(folds).split(table, truth, patients)),
            ("Folds by ROI", KFold(folds, shuffle=True, random_state=0).split(table)),
        )
    )
    parts = []
    for name, chosen in (("Real", real), ("Simulated", ~real)):
        if not chosen.any():
            continue
        cells: dict[str, list[str]] = defaultdict(list)
        for key in by_patient:
            honest, leaky = (
                balanced_accuracy(truth[chosen], calls[key][chosen]) for calls in (by_patient, by_roi)
            )
            cells[key[1]].append(f"{honest:.3f} ({leaky - honest:+.3f})")
        header = [f"{name} ROIs (n = {chosen.sum()}; {len(set(patients[chosen]))} patients)", *REDUCTIONS]
        parts.append(markdown_table([header, *([classifier, *row] for classifier, row in cells.items())]))
    return "\n\n".join(
        ["Mean recall with folds by patient, and in brackets what folds by ROI add to it.", *parts]
    )


def _cross_validated(
    table: Floats, truth: Array, splits: Iterable[tuple[Array, Array]], epochs: int
) -> dict[tuple[str, str], Array]:
    """The label that each pair of reduction and classifier calls for each ROI, while that is held out."""
    calls: dict[tuple[str, str], Array] = defaultdict(lambda: np.full_like(truth, -1))
    for fitting, held_out in splits:
        standard = StandardScaler().fit(table[fitting]).transform(table)
        for reduction, make in REDUCTIONS.items():
            # The paper's iteration limits stand, so a fit that has not converged is no news.
            with warnings.catch_warnings(action="ignore"):
                reduced = make().fit(standard[fitting], truth[fitting]).transform(standard)
                for name, classifier in classifiers(reduction, epochs).items():
                    classifier.fit(reduced[fitting], truth[fitting])
                    calls[reduction, name][held_out] = classifier.predict(reduced[held_out])
    return calls
