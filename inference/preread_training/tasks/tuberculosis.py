"""Tuberculosis labels."""

from preread_inference.analyses.tuberculosis import Tuberculosis
from preread_training.tasks.base import YES_NO, Task


class TuberculosisTask(Task):
    labels = Tuberculosis.labels
    column = "tb"
    changes = Task.changes | {"painted_opacities"}
    synonyms = {word: Tuberculosis.labels[present] for word, present in YES_NO.items()}  # noqa: RUF012
