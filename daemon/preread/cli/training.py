"""The commands that make and measure bundles. Only these import torch, and only when they are called."""

import json
import tempfile
from contextlib import suppress
from enum import StrEnum
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from preread import logs
from preread.cli.site import lineup_of, load_config, opened
from preread.cli.terminal import one_line_errors, progress_bar
from preread_inference.errors import OperatorError, UnreadableImageError

if TYPE_CHECKING:
    from preread.config import Config
    from preread_inference.bundle import Bundle
    from preread_training.datasets import Data, Row

_MOST_UNREVIEWED = 2000
_DATA_HELP = "A CSV manifest, or a folder with one subfolder for each label. Repeatable."
DataOption = Annotated[
    list[Path] | None, typer.Option(exists=True, help=_DATA_HELP, show_default="the site's cases")
]
SiteOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="A site's configuration. An analysis's name then means its active bundle."
    ),
]
ExtraOption = Annotated[
    list[str] | None,
    typer.Option(metavar="LABEL=PATH", help="A further manifest or folder, all of whose images get LABEL."),
]


class SplitChoice(StrEnum):
    PATIENT = "patient"
    DATE = "date"


@one_line_errors()
def train(
    recipe: Annotated[
        str | None, typer.Argument(help="A TOML file, or the name of a shipped recipe. Optional with --from.")
    ] = None,
    data: DataOption = None,
    extra: ExtraOption = None,
    out: Annotated[
        Path | None, typer.Option(help="The bundle's folder.", show_default="bundles/NAME")
    ] = None,
    start: Annotated[
        str | None,
        typer.Option("--from", metavar="BUNDLE", help="Go on from this folder's or analysis's bundle."),
    ] = None,
    automatic: Annotated[
        bool, typer.Option("--automatic", help="With --from: also train on new images that it labels itself.")
    ] = False,
    unlabelled: Annotated[
        list[Path] | None,
        typer.Option(
            exists=True, help="Those new images. Repeatable.", show_default="the site's unreviewed ones"
        ),
    ] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="With --from.", show_default="6 or more")] = None,
    split_by: Annotated[
        SplitChoice, typer.Option(help="How to cut the validation set.")
    ] = SplitChoice.PATIENT,
    known_patients_only: Annotated[
        bool, typer.Option("--known-patients-only", help="Leave out images without a patient id.")
    ] = False,
    search: Annotated[int, typer.Option(min=0, help="Trials of the recipe's hyper-parameter search.")] = 0,
    seed: Annotated[int | None, typer.Option(min=0, help="Replaces the recipe's seed.")] = None,
    config: SiteOption = None,
) -> None:
    """Train a bundle, or train one further. Run the same command again to resume."""
    require_extra()
    from preread_training import continuing, training
    from preread_training.recipe import Recipe
    from preread_training.splitting import SplitBy

    logs.configure()
    if search if start else not recipe or automatic or epochs:
        raise OperatorError(
            "give a recipe, which may have --search, or --from, which may have --automatic and --epochs"
        )
    if bool(unlabelled) > automatic or (automatic and not (unlabelled or config)):
        raise OperatorError("--automatic takes --unlabelled or --config, and --unlabelled takes --automatic")
    settings, base = load_config(config) if config else None, _bundle(start, config) if start else None
    plan = Recipe.shipped_for(base.manifest.analysis) if base and not recipe else Recipe.find(recipe or "")
    if seed is not None:
        plan = plan.model_copy(update={"seed": seed})
    sets, by = site_sets(settings, plan.analysis, data, extra), SplitBy(split_by)
    usable = partial(_is_usable, settings, known_patients_only)
    with (
        progress_bar() as progress,
        tempfile.TemporaryDirectory(dir=settings.data_dir if settings else None) as scratch,
    ):
        if base:
            new = unlabelled or (
                [_unreviewed(config, plan.analysis, Path(scratch))] if automatic and config else []
            )
            out = out or Path("bundles", "{name}-{version}".format_map(continuing.successor(base.manifest)))
            bundle = continuing.learn(
                base,
                sets,
                out,
                progress,
                recipe=plan,
                epochs=epochs,
                unlabelled=new,
                split_by=by,
                usable=usable,
            )
        else:
            out = out or Path("bundles", plan.name)
            bundle = training.train(plan, sets, out, progress, split_by=by, usable=usable, trials=search)
    typer.echo(f"Wrote {bundle.id.name} {bundle.id.version} to {bundle.folder}")


@one_line_errors()
def evaluate(
    bundle: Annotated[
        str, typer.Argument(help="A bundle's folder, or the name of a shipped analysis or 'view'.")
    ],
    data: DataOption = None,
    extra: ExtraOption = None,
    out: Annotated[Path, typer.Option(dir_okay=False, help="The HTML report.")] = Path("evaluation.html"),
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    record: Annotated[
        bool, typer.Option("--record", help="Write the figures into the bundle, where its floor is checked.")
    ] = False,
    config: SiteOption = None,
) -> None:
    """Measure a bundle on `test` and `external` rows, or on all rows if the data names no splits."""
    require_extra()
    from preread_training import evaluation, report

    found = _bundle(bundle, config)
    sets = site_sets(load_config(config) if config else None, found.manifest.analysis, data, extra)
    if record and found.folder.name == found.id.sha256:
        raise OperatorError(
            "--record would change the hash of an installed bundle: record in a copy, and install that"
        )
    logs.configure("warning")
    out.parent.mkdir(parents=True, exist_ok=True)
    with progress_bar() as progress:
        measured = evaluation.evaluate(found, sets, progress)
    if record:
        measured = measured.recorded()
    out.write_text(report.html(measured), encoding="utf-8")
    if as_json:
        typer.echo(json.dumps(measured.manifest.model_dump(mode="json")["figures"], indent=2))
    else:
        typer.echo(report.markdown(measured.manifest))
        typer.echo(f"\n{report.floor_sentence(measured.manifest)} The report is {out}")


@one_line_errors()
def simulate(
    heads: Annotated[Path, typer.Argument(exists=True, help="A CSV manifest of head CTs, or its folder.")],
    out: Annotated[Path, typer.Option(help="For the films and their two manifests.")],
    poses: Annotated[
        int, typer.Option(min=1, help="For each coarse head; a fine one gets 7 times that.")
    ] = 16,
    seed: Annotated[int, typer.Option(min=0)] = 0,
) -> None:
    """Make labelled Waters' views from head CTs, for training sinusitis and the view classifier."""
    require_extra()
    from preread_training.simulation import waters

    logs.configure()
    with progress_bar() as progress:
        films = waters.simulate(heads, out, poses, seed, progress)
    typer.echo(f"Wrote {films} simulated Waters' views to {out}")


@one_line_errors()
def compare_classifiers(
    data: Annotated[list[Path], typer.Option(exists=True, help=_DATA_HELP)],
    simulated: Annotated[int, typer.Option(min=0, help="ROIs of each pattern from each normal one.")] = 3,
    folds: Annotated[int, typer.Option(min=2)] = 10,
    epochs: Annotated[int, typer.Option(min=1, help="Of the deep network.")] = 300,
) -> None:
    """Cross-validate six classifiers and five reductions on the texture features of lung ROIs."""
    require_extra()
    from preread_training import comparison, datasets

    logs.configure()
    with progress_bar() as progress:
        typer.echo(comparison.compare([*map(datasets.Data, data)], simulated, folds, epochs, progress))


def site_sets(
    settings: "Config | None", analysis: str, data: list[Path] | None, extra: list[str] | None = None
) -> list["Data"]:
    from preread.review.site_data import SiteData
    from preread_training.datasets import Data

    if not data:
        if settings is None:
            raise OperatorError(
                "give --data, or --config for the cases that the site's readers have reviewed"
            )
        data = [SiteData(settings.data_dir).existing(analysis)]
    return [*map(Data, data), *map(Data.extra, extra or [])]


def _bundle(name_or_folder: str, config: Path | None) -> "Bundle":
    from preread_training.evaluation import find_bundle

    if config:
        with opened(config) as site:
            if active := lineup_of(*site).active.get(name_or_folder):
                return active
    return find_bundle(name_or_folder)


def _is_usable(settings: "Config | None", known_patients_only: bool, row: "Row") -> bool:
    """The site's test patients are not trained on, even if their images come from elsewhere."""
    from preread.review.site_data import ORIGIN, SiteData

    if row.patient is None:
        return not known_patients_only
    return not (
        settings and row.origin != ORIGIN and SiteData(settings.data_dir).is_test_patient(row.patient)
    )


def _unreviewed(config: Path, analysis: str, folder: Path) -> Path:
    from preread.ledger.reviews import Reviews
    from preread.review.errands import kept

    with opened(config) as (settings, database):
        for case in islice(Reviews(database).unreviewed(analysis), _MOST_UNREVIEWED):
            with suppress(FileNotFoundError, UnreadableImageError):  # retention goes on meanwhile
                kept(settings.data_dir, case, case.model_answers, folder)
    if not (folder / "manifest.csv").exists():
        raise OperatorError(f"the spool holds no unreviewed images for {analysis}")
    return folder


def require_extra() -> None:
    if not all(map(find_spec, ("torch", "timm", "onnx", "sklearn", "nibabel", "matplotlib"))):
        raise OperatorError(
            "this command needs the extra 'train': run deploy/install.sh --train, or pip install '.[train]'"
        )
