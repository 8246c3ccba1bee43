"""From a recipe and labelled images to a bundle."""

import logging
import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from rich.progress import Progress

from preread_inference.analyses.sinusitis import Sinusitis
from preread_inference.bundle import MANIFEST, Bundle, Manifest, Member, Source, sha256
from preread_inference.decision import Decision
from preread_inference.ensemble import Ensemble, combine
from preread_inference.errors import OperatorError
from preread_inference.runtime import Device, Runtime
from preread_training import networks
from preread_training.calibration import fit_weights
from preread_training.datasets import Data, Row, read_rows
from preread_training.examples import Example
from preread_training.export import export, load_weights
from preread_training.fitting import Trainer, new_member
from preread_training.recipe import MemberRecipe, Recipe
from preread_training.search import search
from preread_training.splitting import SplitBy, split
from preread_training.tasks import task_for
from preread_training.tasks.base import Task
from preread_training.tasks.sinusitis import LocatorTask, SinusitisTask

log = logging.getLogger(__name__)


def train(
    recipe: Recipe,
    sets: Sequence[Data],
    out: Path,
    progress: Progress,
    *,
    split_by: SplitBy = SplitBy.PATIENT,
    known_patients_only: bool = False,
    trials: int = 0,
) -> Bundle:
    out = out.resolve()
    if out.exists() and (out.is_file() or any(out.iterdir())):
        what = "holds a bundle already" if (out / MANIFEST).exists() else "is not an empty folder"
        raise OperatorError(f"{out} {what}: remove it, or choose another --out")
    task = task_for(recipe.analysis)
    task.check(recipe)
    rows = [row for row in read_rows(sets, task.label) if row.patient or not known_patients_only]
    parts = split(rows, split_by, recipe.validation_share, recipe.seed, task)
    log.info("%d images for training, %d for validation", *map(len, parts))
    checkpoints = out.with_name(f"{out.name}.checkpoints")
    draft = checkpoints / "bundle"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)

    def trainer_for(task: Task) -> Trainer:
        training, validation = (
            prepare(progress.track(part, description="Reading images"), task, recipe) for part in parts
        )
        return Trainer(task, training, validation, checkpoints, progress)

    locator = None
    if isinstance(task, SinusitisTask):
        file = draft / "locator.onnx"
        if recipe.locator and all(row.label.organs for row in (*parts[0], *parts[1])):
            locator = _fitted(trainer_for(LocatorTask()), recipe, recipe.locator, file)
        else:
            locator = _shipped_locator(file)
        task = SinusitisTask(Runtime(Device.CPU).session(file.read_bytes()))
    trainer = trainer_for(task)
    if trials:
        recipe = search(recipe, trainer, trials)
    Manifest(
        name=recipe.name,
        version=recipe.version,
        analysis=recipe.analysis,
        labels=task.labels,
        minimum_age_years=recipe.minimum_age_years,
        preprocessing=recipe.preprocessing,
        members=tuple(
            _fitted(trainer, recipe, member, draft / f"{number}-{member.network}.onnx")
            for number, member in enumerate(recipe.members, 1)
        ),
        locator=locator,
        combination=recipe.decision.combination,
        decision=Decision(),
        training_sources=_sources([*parts[0], *parts[1]]),
        caveat=task.caveat(parts[0], recipe),
        floors=recipe.floors,
    ).write(draft)
    _calibrated(Bundle.open(draft), recipe, trainer).write(draft)
    draft.replace(out)
    return Bundle.open(out)


def prepare(rows: Iterable[Row], task: Task, recipe: Recipe) -> list[Example]:
    rng = np.random.default_rng(recipe.seed)
    return [
        replace(example, extra_set=str(row.data.path.resolve())) if row.data.label else example
        for row in rows
        for example in task.examples(row, recipe, rng)
    ]


def rebuild_members(bundle: Bundle) -> list[networks.Member]:
    """A bundle's members in torch, with no pickle and no download."""
    manifest, members = bundle.manifest, []
    for member in manifest.members:
        model = new_member(member.architecture, task_for(manifest.analysis)).eval()
        load_weights(model, bundle.model(member))
        members.append(model)
    return members


def _fitted(trainer: Trainer, recipe: Recipe, member: MemberRecipe, file: Path) -> Member:
    samples = np.stack([example.square for example in trainer.validation[:4]])
    content = export(trainer.fit(recipe, member), member.layout.inputs(samples))
    file.write_bytes(content)
    return Member(
        file=file.name,
        sha256=sha256(content),
        architecture=member.architecture,
        weight=1,
        pretrained_from=member.weights_file.name if member.weights_file else member.weights,
    )


def _shipped_locator(file: Path) -> Member:
    log.info("using the shipped locator: a new one takes [locator], and box_right and box_left in every row")
    shipped = Bundle.open(Sinusitis.shipped_bundle)
    assert shipped.manifest.locator is not None
    file.write_bytes(shipped.model(shipped.manifest.locator))
    return shipped.manifest.locator


def _calibrated(draft: Bundle, recipe: Recipe, trainer: Trainer) -> Manifest:
    """Fit the decision on the exported members, because those are what will run."""
    ensemble, task = Ensemble(draft, Runtime(Device.CPU)), trainer.task
    labels = [example.label for example in trainer.validation]
    squares = np.stack([example.square for example in trainer.validation])
    member_classes = np.stack([each.member_classes for each in ensemble.score_each(squares, 16)], axis=1)
    measured = [
        member.model_copy(
            update={
                f"validation_{name.lower()}": round(value, 4)
                for name, value in task.figures(own, labels).items()
                if name in ("AUC", "accuracy")
            }
        )
        for member, own in zip(draft.manifest.members, member_classes, strict=True)
    ]
    kept = _admitted(measured, recipe)
    for index, member in enumerate(measured):
        if index not in kept:
            (draft.folder / member.file).unlink()
    member_classes = member_classes[kept]
    weights = (
        fit_weights(member_classes, labels)
        if recipe.decision.fit_weights
        else np.full(len(kept), 1 / len(kept))
    )
    classes = combine(member_classes, weights, recipe.decision.combination)
    log.info("ensemble: %d images%s", len(labels), trainer.describe(classes))
    members = tuple(
        measured[index].model_copy(update={"weight": float(weight)})
        for index, weight in zip(kept, weights, strict=True)
    )
    decision = task.decision(classes, labels, recipe.decision)
    return draft.manifest.model_copy(update={"members": members, "decision": decision})


def _admitted(members: Sequence[Member], recipe: Recipe) -> list[int]:
    """The members that are accurate enough on validation."""
    least = recipe.decision.member_accuracy
    kept = [index for index, member in enumerate(members) if (member.validation_accuracy or 0) >= least]
    accuracies = ", ".join(f"{member.file} {member.validation_accuracy}" for member in members)
    needed = 2 if recipe.decision.combination == "majority" else 1
    if len(kept) < needed:
        raise OperatorError(
            f"no bundle: {len(kept)} of {len(members)} members reached the validation accuracy of {least}, "
            f"and it takes {needed} ({accuracies}). Add images or epochs, or lower decision.member_accuracy"
        )
    if len(kept) < len(members):
        log.warning("members under a validation accuracy of %s are left out: %s", least, accuracies)
    return kept


def _sources(rows: Sequence[Row]) -> tuple[Source, ...]:
    counts = Counter((row.origin, row.terms) for row in rows)
    return tuple(
        Source(name=name, terms=terms, images=images) for (name, terms), images in counts.most_common()
    )
