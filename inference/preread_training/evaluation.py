"""Run a bundle over held-out films, by the same path that a study takes."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from rich.progress import Progress

from preread_inference import views
from preread_inference.bundle import Bundle, Manifest
from preread_inference.errors import OperatorError
from preread_inference.findings import Finding, Status
from preread_inference.imaging.geometry import Box
from preread_inference.imaging.radiograph import Radiograph
from preread_inference.reader import Reader, choose_bundles, shipped_folders
from preread_inference.runtime import Runtime
from preread_inference.views import View
from preread_training import figures
from preread_training.cases import Case
from preread_training.datasets import Data, Row, Split, read_rows
from preread_training.tasks import task_for

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation:
    bundle: Bundle
    manifest: Manifest
    """The bundle's, with the figures that were just measured."""
    sets: dict[str, list[Case]]

    def recorded(self) -> "Evaluation":
        self.manifest.write(self.bundle.folder)
        return replace(self, bundle=Bundle.open(self.bundle.folder))


def find_bundle(name_or_folder: str) -> Bundle:
    folder = Path(name_or_folder)
    return Bundle.open(folder if folder.is_dir() else shipped_folders().get(name_or_folder, folder))


def evaluate(bundle: Bundle, sets: Sequence[Data], progress: Progress) -> Evaluation:
    name = bundle.manifest.analysis
    is_view = name == views.NAME
    held_out = _held_out(read_rows(sets, task_for(name)))
    reader = Reader(choose_bundles([] if is_view else [name], {name: bundle.folder}), Runtime())
    cases: dict[str, list[Case]] = defaultdict(list)
    for set_name, row in progress.track(held_out, description="Evaluating"):
        film = row.open()
        cases[set_name].append(_view_case(row, film, reader) if is_view else _finding_case(row, film, reader))
    if is_view and len(cases) > 1:
        cases["all"] = [case for each in cases.values() for case in each]
    measure = figures.of_views if is_view else figures.of_findings
    measured = {set_name: measure(each) for set_name, each in cases.items()}
    return Evaluation(bundle, bundle.manifest.model_copy(update={"figures": measured}), dict(cases))


def _held_out(rows: list[Row]) -> list[tuple[str, Row]]:
    chosen = []
    for data in dict.fromkeys(row.data for row in rows):
        own = [row for row in rows if row.data == data]
        if any(row.split for row in own):
            own = [row for row in own if row.held_out]
        else:
            log.warning("%s names no splits: the figures hold only if none of it was trained on", data.path)
        if not own:
            raise OperatorError(f"{data.path} has no rows whose split is test or external")
        prefix = f"{data.name}/" if data.label else ""
        chosen += [(f"{prefix}{row.split or Split.TEST}", row) for row in own]
    return sorted(chosen, key=lambda pair: (bool(pair[1].data.label), pair[1].split is Split.EXTERNAL))


def _view_case(row: Row, film: Radiograph, reader: Reader) -> Case:
    call = reader.view(film)
    called = View.CHEST_MIRRORED if call.mirrored else call.view
    return Case(row, np.array(call.probabilities), list(View).index(called), (), needs_review=call.mirrored)


def _finding_case(row: Row, film: Radiograph, reader: Reader) -> Case:
    (reading,) = reader.read(film)
    if reading.status is not Status.ANALYSED:
        return Case(row, np.empty(0), 0, (), declined=reading.reason)
    findings = reading.findings
    sides = np.array([finding.label_probabilities for finding in findings])
    # A film is at least of a grade when either side is.
    at_least = sides[:, ::-1].cumsum(axis=1)[:, ::-1].max(axis=0)
    labels = reader.bundles[findings[0].finding].manifest.labels
    likelier = max(findings, key=lambda finding: finding.probability)
    return Case(
        row,
        classes=-np.diff(at_least, append=0).clip(max=0),
        called=max(labels.index(finding.value) for finding in findings),
        findings=findings,
        needs_review=any(finding.needs_review for finding in findings),
        peak=_peak(likelier, film.field),
    )


def _peak(finding: Finding, field: Box) -> tuple[float, float] | None:
    if finding.heat is None:
        return None
    row, column = (
        np.array(np.unravel_index(finding.heat.argmax(), finding.heat.shape)) + 0.5
    ) / finding.heat.shape
    return field.left + column * field.width, field.top + row * field.height
