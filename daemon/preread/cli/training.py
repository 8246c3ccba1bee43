"""The commands that make and measure bundles. Only these import torch, and only when they are called."""

import json
from enum import StrEnum
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from preread import logs
from preread.cli.terminal import one_line_errors, progress_bar
from preread_inference.errors import OperatorError

DataOption = Annotated[
    list[Path],
    typer.Option(
        exists=True, help="A CSV manifest, or a folder with one subfolder for each label. Repeatable."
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
    recipe: Annotated[str, typer.Argument(help="A TOML file, or the name of a shipped recipe.")],
    data: DataOption,
    extra: ExtraOption = None,
    out: Annotated[
        Path | None, typer.Option(help="The bundle's folder.", show_default="bundles/NAME")
    ] = None,
    split_by: Annotated[
        SplitChoice, typer.Option(help="How to cut the validation set.")
    ] = SplitChoice.PATIENT,
    known_patients_only: Annotated[
        bool, typer.Option("--known-patients-only", help="Leave out images without a patient id.")
    ] = False,
    search: Annotated[int, typer.Option(min=0, help="Trials of the recipe's hyper-parameter search.")] = 0,
    seed: Annotated[int | None, typer.Option(min=0, help="Replaces the recipe's seed.")] = None,
) -> None:
    """Train a bundle. Run the same command again to resume."""
    _require_extra()
    from preread_training import datasets, training
    from preread_training.recipe import Recipe
    from preread_training.splitting import SplitBy

    logs.configure()
    plan = Recipe.find(recipe)
    if seed is not None:
        plan = plan.model_copy(update={"seed": seed})
    with progress_bar() as progress:
        bundle = training.train(
            plan,
            [*map(datasets.Data, data), *map(datasets.Data.extra, extra or [])],
            out or Path("bundles", plan.name),
            progress,
            split_by=SplitBy(split_by),
            known_patients_only=known_patients_only,
            trials=search,
        )
    typer.echo(f"Wrote {bundle.id.name} {bundle.id.version} to {bundle.folder}")


@one_line_errors()
def evaluate(
    bundle: Annotated[
        str, typer.Argument(help="A bundle's folder, or the name of a shipped analysis or 'view'.")
    ],
    data: DataOption,
    extra: ExtraOption = None,
    out: Annotated[Path, typer.Option(dir_okay=False, help="The HTML report.")] = Path("evaluation.html"),
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
    record: Annotated[
        bool, typer.Option("--record", help="Write the figures into the bundle, where its floor is checked.")
    ] = False,
) -> None:
    """Measure a bundle on `test` and `external` rows, or on all rows if the data names no splits."""
    _require_extra()
    from preread_training import datasets, evaluation, report

    logs.configure("warning")
    out.parent.mkdir(parents=True, exist_ok=True)
    with progress_bar() as progress:
        sets = [*map(datasets.Data, data), *map(datasets.Data.extra, extra or [])]
        measured = evaluation.evaluate(evaluation.find_bundle(bundle), sets, progress)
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
    _require_extra()
    from preread_training.simulation import waters

    logs.configure()
    with progress_bar() as progress:
        films = waters.simulate(heads, out, poses, seed, progress)
    typer.echo(f"Wrote {films} simulated Waters' views to {out}")


@one_line_errors()
def compare_classifiers(
    data: DataOption,
    simulated: Annotated[int, typer.Option(min=0, help="ROIs of each pattern from each normal one.")] = 3,
    folds: Annotated[int, typer.Option(min=2)] = 10,
    epochs: Annotated[int, typer.Option(min=1, help="Of the deep network.")] = 300,
) -> None:
    """Cross-validate six classifiers and five reductions on the texture features of lung ROIs."""
    _require_extra()
    from preread_training import comparison, datasets

    logs.configure()
    with progress_bar() as progress:
        typer.echo(comparison.compare([*map(datasets.Data, data)], simulated, folds, epochs, progress))


def _require_extra() -> None:
    if not all(map(find_spec, ("torch", "timm", "onnx", "sklearn", "nibabel", "matplotlib"))):
        raise OperatorError(
            "this command needs the extra 'train': in the checkout, run pip install '.[train]'"
        )
