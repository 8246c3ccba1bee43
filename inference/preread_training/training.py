"""From a recipe and labelled images to a bundle."""

import logging
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from rich.progress import Progress

from preread_inference.analyses.sinusitis import Sinusitis
from preread_inference.bundle import MANIFEST, Architecture, Bundle, Manifest, Member, Source, sha256
from preread_inference.decision import Decision
from preread_inference.ensemble import Ensemble, combine
from preread_inference.errors import OperatorError
from preread_inference.probe import probe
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
    usable: Callable[[Row], bool] = lambda row: True,
    trials: int = 0,
) -> Bundle:
    require_empty(out)
    task = task_for(recipe.analysis)
    task.check(recipe)
    rows = [row for row in read_rows(sets, task.label) if row.held_out or usable(row)]
    training, validation = split(rows, split_by, recipe.validation_share, recipe.seed, task)
    return fit_bundle(recipe, training, validation, out, progress, trials=trials)


def require_empty(out: Path) -> None:
    if out.exists() and (out.is_file() or any(out.iterdir())):
        what = "holds a bundle already" if (out / MANIFEST).exists() else "is not an empty folder"
        raise OperatorError(f"{out.resolve()} {what}: remove it, or choose another --out")


def fit_bundle(
    recipe: Recipe,
    training: Sequence[Row],
    validation: Sequence[Row],
    out: Path,
    progress: Progress,
    *,
    trials: int = 0,
    base: Bundle | None = None,
) -> Bundle:
    """With a `base`, each of the recipe's members starts from the base's member in the same place."""
    out, task, parts = out.resolve(), task_for(recipe.analysis), (training, validation)
    log.info("%d images for training, %d for validation", *map(len, parts))
    starts = [base.model(member) for member in base.manifest.members] if base else []
    checkpoints = out.with_name(f"{out.name}.checkpoints")
    draft = checkpoints / "bundle"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)

    def trainer_for(task: Task) -> Trainer:
        taught, checked = (
            prepare(progress.track(part, description="Reading images"), task, recipe) for part in parts
        )
        return Trainer(task, taught, checked, checkpoints, progress)

    locator = None
    if isinstance(task, SinusitisTask):
        file = draft / "locator.onnx"
        if recipe.locator and all(row.label.organs for row in (*parts[0], *parts[1])):
            locator = _fitted(trainer_for(LocatorTask()), recipe, recipe.locator, file)
        else:
            locator = _borrowed_locator(base or Bundle.open(Sinusitis.shipped_bundle), file)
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
            _fitted(
                trainer,
                recipe,
                member,
                draft / f"{number}-{member.network}.onnx",
                *starts[number - 1 : number],
            )
            for number, member in enumerate(recipe.members, 1)
        ),
        locator=locator,
        combination=recipe.decision.combination,
        decision=Decision(),
        training_sources=_sources([*training, *validation], base.manifest.training_sources if base else ()),
        continues=base and base.id.sha256,
        caveat=_inherited(base.manifest.caveat) if base else task.caveat(training, recipe),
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


def _fitted(
    trainer: Trainer, recipe: Recipe, member: MemberRecipe, file: Path, start: bytes | None = None
) -> Member:
    samples = np.stack([example.square for example in trainer.validation[:4]])
    content = export(trainer.fit(recipe, member, start), member.layout.inputs(samples), start)
    file.write_bytes(content)
    return Member(
        file=file.name,
        sha256=sha256(content),
        architecture=member.architecture,
        weight=1,
        pretrained_from=member.weights_file.name if member.weights_file else member.weights,
        known_logits=known_logits(content, member.architecture, samples.shape[-1]),
    )


def known_logits(model: bytes, architecture: Architecture, size_px: int) -> tuple[float, ...]:
    logits, _ = Runtime(Device.CPU).session(model).run(probe(architecture, size_px))
    return tuple(round(logit, 3) for logit in logits.ravel().tolist())


def _borrowed_locator(lender: Bundle, file: Path) -> Member:
    log.info("keeping the locator of %s: a new one takes [locator], box_right and box_left", lender.id.name)
    assert lender.manifest.locator is not None
    file.write_bytes(lender.model(lender.manifest.locator))
    return lender.manifest.locator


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


def _inherited(caveat: str | None) -> str | None:
    start = "Before it was trained further: "
    return caveat and start + caveat.removeprefix(start)


def _sources(rows: Sequence[Row], earlier: Sequence[Source]) -> tuple[Source, ...]:
    # The same set may have been trained on before, so its larger count stands.
    counts = Counter((row.origin, row.terms) for row in rows)
    counts |= Counter({(source.name, source.terms): source.images for source in earlier})
    return tuple(
        Source(name=name, terms=terms, images=images) for (name, terms), images in counts.most_common()
    )
