"""From a recipe and labelled films to a bundle."""

import logging
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from rich.progress import Progress

from preread_inference.analyses.tuberculosis import Tuberculosis
from preread_inference.bundle import MANIFEST, Bundle, Manifest, Member, Source, sha256
from preread_inference.decision import Decision
from preread_inference.ensemble import Ensemble
from preread_inference.errors import OperatorError
from preread_inference.runtime import Device, Runtime
from preread_training import networks
from preread_training.calibration import fit_weights, presence_auc
from preread_training.datasets import Data, Row, read_rows
from preread_training.examples import Example, prepare
from preread_training.export import export, load_weights
from preread_training.fitting import Trainer, new_member
from preread_training.recipe import Recipe
from preread_training.search import search
from preread_training.splitting import SplitBy, split
from preread_training.tasks import task_for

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
    if recipe.augmentation.right_angles and task.sides > 1:
        raise OperatorError("augmentation.right_angles: a turned film has no left and right")
    if recipe.augmentation.painted_opacities and recipe.analysis != Tuberculosis.name:
        raise OperatorError("augmentation.painted_opacities: they imitate tuberculosis, and nothing else")
    rows = [row for row in read_rows(sets, task) if row.patient or not known_patients_only]
    training_rows, validation_rows = split(rows, split_by, recipe.validation_share, recipe.seed)
    log.info("%d images for training, %d for validation", len(training_rows), len(validation_rows))
    training, validation = (
        prepare(progress.track(part, description="Reading images"), task, recipe.preprocessing, recipe.seed)
        for part in (training_rows, validation_rows)
    )
    trainer = Trainer(training, validation, out.with_name(f"{out.name}.checkpoints"), progress)
    if trials:
        recipe = search(recipe, trainer, trials)

    draft = trainer.checkpoint_folder / "bundle"
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    samples = np.stack([example.square for example in validation[:4]])
    members = []
    for number, member in enumerate(recipe.members, 1):
        content = export(trainer.fit(recipe, member), member.layout.inputs(samples))
        file = f"{number}-{member.network}.onnx"
        (draft / file).write_bytes(content)
        pretrained = member.weights_file.name if member.weights_file else member.weights
        members.append(
            Member(
                file=file,
                sha256=sha256(content),
                architecture=member.architecture,
                weight=1 / len(recipe.members),
                pretrained_from=pretrained,
            )
        )
    Manifest(
        name=recipe.name,
        version=recipe.version,
        analysis=recipe.analysis,
        labels=task.labels,
        minimum_age_years=recipe.minimum_age_years,
        preprocessing=recipe.preprocessing,
        members=tuple(members),
        decision=Decision(),
        training_sources=_sources(training_rows + validation_rows),
        floors=recipe.floors,
    ).write(draft)
    _calibrated(Bundle.open(draft), recipe, validation).write(draft)
    draft.replace(out)
    return Bundle.open(out)


def rebuild_members(bundle: Bundle) -> list[networks.Member]:
    """A bundle's members in torch, with no pickle and no download."""
    manifest, members = bundle.manifest, []
    for member in manifest.members:
        model = new_member(member.architecture, manifest.analysis).eval()
        load_weights(model, bundle.model(member))
        members.append(model)
    return members


def _calibrated(draft: Bundle, recipe: Recipe, validation: Sequence[Example]) -> Manifest:
    """Fit the decision on the exported members, because those are what will run."""
    ensemble = Ensemble(draft, Runtime(Device.CPU))
    labels = [example.label for example in validation]
    member_classes = np.stack(
        [ensemble.score(example.square).member_classes for example in validation], axis=1
    )
    weights = np.array([member.weight for member in draft.manifest.members])
    if recipe.decision.fit_weights:
        weights = fit_weights(member_classes, labels)
    classes = np.average(member_classes, axis=0, weights=weights)
    log.info("ensemble: validation AUC %.3f on %d images", presence_auc(classes, labels), len(labels))
    members = tuple(
        member.model_copy(
            update={"weight": float(weight), "validation_auc": round(presence_auc(own, labels), 4)}
        )
        for member, weight, own in zip(draft.manifest.members, weights, member_classes, strict=True)
    )
    decision = task_for(recipe.analysis).decision(classes, labels, recipe.decision)
    return draft.manifest.model_copy(update={"members": members, "decision": decision})


def _sources(rows: Sequence[Row]) -> tuple[Source, ...]:
    counts = Counter((row.origin, row.terms) for row in rows)
    return tuple(
        Source(name=name, terms=terms, images=images) for (name, terms), images in counts.most_common()
    )
