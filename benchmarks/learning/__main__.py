"""python -m benchmarks.learning WORK_FOLDER. Run it again to resume."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import typer
from rich.progress import Progress

from benchmarks.learning.chart import Curve, Point, draw
from preread_inference.bundle import MANIFEST, Bundle
from preread_training import evaluation, self_labelling
from preread_training.continuing import further_recipe
from preread_training.datasets import Data, Row, read_rows
from preread_training.measuring import ct_region
from preread_training.recipe import Recipe
from preread_training.splitting import SplitBy, split
from preread_training.tasks import task_for
from preread_training.training import fit_bundle

_RECIPE = Recipe.from_toml(Path(__file__).with_name("recipe.toml"))
_BATCHES, _STARTS, _MOST = (300, 600), (600, 1200, 1800), 2400
_QUIET = Progress(disable=True)


@dataclass(frozen=True)
class Experiment:
    folder: Path
    pool: list[Row]
    """In the order in which a site would get them: patient by patient."""
    validation: list[Row]
    test: list[Row]

    def fresh(self, size: int) -> Bundle:
        return self._trained(f"fresh-{size}", self.pool[:size], None)

    def chain(self, start: int, batch: int, *, automatic: bool) -> Iterator[Point]:
        """Each step goes on from the last, with only the new batch, as in the paper."""
        bundle, method = self.fresh(start), "automatic" if automatic else "manual"
        yield self.point(start, bundle)
        for size in range(start + batch, _MOST + 1, batch):
            rows, objections = self.pool[size - batch : size], []
            if automatic:
                manifest = bundle.manifest
                rows = self_labelling.labelled(evaluation.cases_of(bundle, rows, _QUIET), manifest)
                objections = self_labelling.too_weak(
                    evaluation.cases_of(bundle, self.validation, _QUIET), manifest
                )
                objections += self_labelling.lost_classes(rows, manifest)
                print(
                    f"automatic from {start} by {batch} to {size}: sure of {len(rows)}; {objections}",
                    flush=True,
                )
            if len(rows) < 2:
                return
            bundle = self._trained(f"{method}-{start}-{batch}-{size}", rows, bundle)
            yield self.point(size, bundle, refused=bool(objections))

    def point(self, size: int, bundle: Bundle, *, refused: bool = False) -> Point:
        if not (figures := bundle.manifest.figures.get("test")):
            figures = ct_region.figures(evaluation.cases_of(bundle, self.test, _QUIET), bundle.manifest)
            bundle.manifest.model_copy(update={"figures": {"test": figures}}).write(bundle.folder)
        return Point(size, figures["ten_classes"], refused)

    def _trained(self, name: str, rows: Sequence[Row], base: Bundle | None) -> Bundle:
        if (self.folder / name / MANIFEST).exists():
            return Bundle.open(self.folder / name)
        recipe = further_recipe(base.manifest, _RECIPE, len(rows)) if base else _RECIPE
        return fit_bundle(recipe, rows, self.validation, self.folder / name, _QUIET, base=base)


def main(
    folder: Path, data: Path = Path("../shared/data/ct-region"), plot: Path = Path("docs/learning.png")
) -> None:
    task = task_for(_RECIPE.analysis)
    rows = [row for row in read_rows([Data(data)], task.label) if row.label.grade is not None]
    training, validation = split(rows, SplitBy.PATIENT, _RECIPE.validation_share, _RECIPE.seed, task)
    patients = defaultdict(list)
    for row in training:
        patients[row.patient_key].append(row)
    pool = [row for name in np.random.default_rng(0).permutation(sorted(patients)) for row in patients[name]]
    if len(pool) < _MOST:
        raise SystemExit(f"{len(pool)} training images are too few")
    run = Experiment(folder, pool, validation, [row for row in rows if row.held_out])
    fresh = [run.point(size, run.fresh(size)) for size in range(_BATCHES[0], _MOST + 1, _BATCHES[0])]
    curves = [Curve("fresh", 0, fresh)]
    for batch in _BATCHES:
        curves.append(Curve("manual", batch, list(run.chain(_STARTS[0], batch, automatic=False))))
        curves += (
            Curve("automatic", batch, list(run.chain(start, batch, automatic=True))) for start in _STARTS
        )
    for curve in curves:
        print(
            curve.method,
            curve.batch or "",
            *(f"{each.images}:{each.accuracy.value:.3f}" for each in curve.points),
        )
    draw(curves, _BATCHES, plot)


typer.run(main)
