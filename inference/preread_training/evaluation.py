"""Run a bundle over the held-out images of some sets."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from rich.progress import Progress

from preread_inference import views
from preread_inference.analyses.ct_region import CtRegion
from preread_inference.analyses.lung_patterns import LungPatterns
from preread_inference.bundle import Bundle, Manifest
from preread_inference.errors import OperatorError
from preread_inference.reader import Reader, choose_bundles, shipped_folders
from preread_inference.runtime import Runtime
from preread_training.cases import Case
from preread_training.datasets import Data, Row, Split, read_rows
from preread_training.measuring import ct_region, films, lung_patterns
from preread_training.measuring import views as of_views
from preread_training.tasks import task_for

log = logging.getLogger(__name__)

_MEASURING = {views.NAME: of_views, CtRegion.name: ct_region, LungPatterns.name: lung_patterns}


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


def cases_of(bundle: Bundle, rows: Sequence[Row], progress: Progress) -> list[Case]:
    name = bundle.manifest.analysis
    reader = Reader(choose_bundles({name} - {views.NAME}, {name: bundle.folder}), Runtime())
    rows_in_turn = progress.track(rows, description="Evaluating")
    return [case for row in rows_in_turn for case in _MEASURING.get(name, films).cases(row, reader)]


def evaluate(bundle: Bundle, sets: Sequence[Data], progress: Progress) -> Evaluation:
    return _evaluate(bundle, held_out_rows(bundle, sets), progress)


def with_figures(bundle: Bundle, rows: Sequence[Row], progress: Progress) -> Bundle:
    """Record its figures on those of the rows that are held out."""
    held_out = [row for row in rows if row.held_out]
    return _evaluate(bundle, held_out, progress).recorded().bundle if held_out else bundle


def _evaluate(bundle: Bundle, held_out: Sequence[Row], progress: Progress) -> Evaluation:
    name = bundle.manifest.analysis
    measuring = _MEASURING.get(name, films)
    cases: dict[str, list[Case]] = defaultdict(list)
    for case in cases_of(bundle, held_out, progress):
        cases[_set_name(case.row)].append(case)
    parts = {
        f"{set_name}/{source}": [case for case in own if case.row.cells.get("source") == source]
        for set_name, own in cases.items()
        if len(sources := {case.row.cells.get("source") or "" for case in own} - {""}) > 1
        for source in sorted(sources)
    }
    if name == views.NAME:
        real = [case for own in cases.values() for case in own if not case.row.simulated]
        parts = {"all": real} if len(cases) > 1 else {}
    measured = {
        set_name: measuring.figures(own, bundle.manifest) for set_name, own in (cases | parts).items()
    }
    return Evaluation(bundle, bundle.manifest.model_copy(update={"figures": measured}), dict(cases))


def _set_name(row: Row) -> str:
    """Simulated images are never in a set with real ones, so that no floor can rest on them."""
    prefix = f"{row.data.name}/" if row.data.label else ""
    return f"{prefix}{'simulated/' if row.simulated else ''}{row.split or Split.TEST}"


def held_out_rows(bundle: Bundle, sets: Sequence[Data]) -> list[Row]:
    rows, chosen = read_rows(sets, task_for(bundle.manifest.analysis).label), []
    for data in dict.fromkeys(row.data for row in rows):
        own = [row for row in rows if row.data == data]
        if any(row.split for row in own):
            own = [row for row in own if row.held_out]
        else:
            log.warning("%s names no splits: the figures hold only if none of it was trained on", data.path)
        if not own:
            raise OperatorError(f"{data.path} has no rows whose split is test or external")
        chosen += own
    return sorted(chosen, key=lambda row: (bool(row.data.label), row.split is Split.EXTERNAL))
