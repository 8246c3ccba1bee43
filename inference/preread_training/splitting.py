"""Cut a validation set from the training rows, with no patient on both sides."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum

import numpy as np

from preread_inference.errors import OperatorError
from preread_training.datasets import Row, Split
from preread_training.tasks.base import Task

log = logging.getLogger(__name__)


class SplitBy(StrEnum):
    PATIENT = "patient"
    DATE = "date"


def split(
    rows: Sequence[Row], by: SplitBy, share: float, seed: int, task: Task
) -> tuple[list[Row], list[Row]]:
    """Training and validation rows. `test` and `external` rows, and their patients, are in neither."""
    held_out = [row for row in rows if row.held_out]
    reserved = {row.patient_key for row in held_out}
    usable = [row for row in rows if row.patient_key not in reserved]
    if leaked := len(rows) - len(held_out) - len(usable):
        log.warning("%d training images are left out: their patients are also in test or external", leaked)
    patients: dict[str, list[Row]] = defaultdict(list)
    for row in usable:
        patients[row.patient_key].append(row)

    chosen: set[str] = set()
    for data in dict.fromkeys(row.data for row in usable):
        own = [row for row in usable if row.data == data]
        if named := {row.patient_key for row in own if row.split is Split.VALIDATION}:
            chosen |= named
        elif by is SplitBy.DATE and not data.label:
            chosen |= _latest(own, share)
        else:
            chosen |= _stratified(own, patients, share, np.random.default_rng(seed), task)
    training = [row for row in usable if row.patient_key not in chosen]
    validation = [row for row in usable if row.patient_key in chosen]
    for name, part in (("training", training), ("validation", validation)):
        if len({row.label.present if task.graded else row.label.worst for row in part}) < 2:
            raise OperatorError(
                f"the {name} set needs images with and without the finding: add more patients"
            )
    return training, validation


def _latest(rows: list[Row], share: float) -> set[str]:
    if undated := [row for row in rows if row.day is None]:
        raise OperatorError(f"{undated[0].path} has no date: fill the column 'date', or split by patient")
    ordered = sorted(rows, key=lambda row: str(row.day))
    return {row.patient_key for row in ordered[-max(1, round(share * len(rows))) :]}


def _stratified(
    rows: list[Row], patients: dict[str, list[Row]], share: float, rng: np.random.Generator, task: Task
) -> set[str]:
    # A film of an unknown patient may have a twin in training, so it validates only for want of others.
    known = [row for row in rows if row.patient]
    if not known:
        log.warning("%s names no patients: each image is taken to be of a different one", rows[0].data.path)
    strata: dict[str, list[str]] = defaultdict(list)
    for patient in sorted({row.patient_key for row in known or rows}):
        strata[max(map(task.stratum, patients[patient]))].append(patient)
    chosen: set[str] = set()
    for _, members in sorted(strata.items()):
        count = min(max(1, round(share * len(members))), len(members) - 1)
        chosen.update(rng.permutation(members)[:count].tolist())
    return chosen
