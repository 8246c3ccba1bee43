"""Additional learning: go on from a bundle's own weights, with no download."""

import logging
import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from rich.progress import Progress

from preread_inference.bundle import Bundle, Manifest
from preread_inference.errors import OperatorError
from preread_training import evaluation, self_labelling
from preread_training.datasets import Data, Row, Split, read_rows
from preread_training.labels import Label
from preread_training.recipe import MemberRecipe, Recipe
from preread_training.splitting import SplitBy, split
from preread_training.tasks import task_for
from preread_training.training import fit_bundle, require_empty

log = logging.getLogger(__name__)

# A few images only nudge a bundle. From this many, and this share of its own, it learns at the full rate.
_MANY_IMAGES, _MANY_SHARE, _NUDGING_RATE = 250, 0.15, 0.1
_BATCH_SIZE, _LEAST_EPOCHS, _LEAST_STEPS = 16, 6, 120


def learn(
    base: Bundle,
    sets: Sequence[Data],
    out: Path,
    progress: Progress,
    *,
    recipe: Recipe | None = None,
    epochs: int | None = None,
    unlabelled: Sequence[Path] = (),
    split_by: SplitBy = SplitBy.PATIENT,
    usable: Callable[[Row], bool] = lambda row: True,
) -> Bundle:
    """With `unlabelled` images, the base labels those. The new bundle is measured on any held-out rows."""
    require_empty(out)
    task, recipe = task_for(base.manifest.analysis), recipe or Recipe.shipped_for(base.manifest.analysis)
    rows = [row for row in read_rows(sets, task.label) if row.held_out or usable(row)]
    training, validation = split(rows, split_by, recipe.validation_share, recipe.seed, task)
    if unlabelled:
        taken = {row.patient_key for row in rows} - {row.patient_key for row in training}
        new = read_rows([Data(path, "unlabelled") for path in unlabelled], lambda _: Label.exactly(0))
        new = [
            row
            for row in new
            if usable(row) and row.split in (None, Split.TRAIN) and row.patient_key not in taken
        ]
        training += _self_labelled(base, validation, new, progress)
    plan = further_recipe(base.manifest, recipe, len(training), epochs)
    bundle = fit_bundle(plan, training, validation, out, progress, base=base)
    return evaluation.with_figures(bundle, rows, progress)


def further_recipe(base: Manifest, recipe: Recipe, images: int, epochs: int | None = None) -> Recipe:
    """The base's networks, with the recipe's augmentation and decision."""
    if recipe.analysis != base.analysis:
        raise OperatorError(f"the recipe is for {recipe.analysis}, and the bundle for {base.analysis}")
    epochs = epochs or max(_LEAST_EPOCHS, math.ceil(_LEAST_STEPS / max(1, images // _BATCH_SIZE)))
    few = images < max(_MANY_IMAGES, _MANY_SHARE * sum(source.images for source in base.training_sources))
    members = []
    for member in base.members:
        alike = (each for each in recipe.members if each.architecture == member.architecture)
        own = next(alike, MemberRecipe(**member.architecture.model_dump()))
        fitting = own.fitting or recipe.fitting
        changes = {
            "epochs": epochs,
            "batch_size": _BATCH_SIZE,
            "images_per_epoch": None,
            "learning_rate": (_NUDGING_RATE if few else 1) * (own.learning_rate or fitting.learning_rate),
            "frozen_statistics": few,
        }
        members.append(
            own.model_copy(update={"learning_rate": None, "fitting": fitting.model_copy(update=changes)})
        )
    return recipe.model_copy(
        update=successor(base)
        | {key: getattr(base, key) for key in ("minimum_age_years", "preprocessing", "floors")}
        | {"members": tuple(members), "locator": None}
        | {
            "decision": recipe.decision.model_copy(
                update={"combination": base.combination, "member_accuracy": 0}
            )
        }
    )


def successor(base: Manifest) -> dict[str, object]:
    """Its name says that it is the site's, and its version counts on."""
    stem, number = re.findall(r"^(.*?)(\d*)$", base.version)[0]
    return {
        "name": f"{base.name.removesuffix('-site')[:35]}-site",
        "version": f"{stem}{int(number or 1) + 1}"[-40:],
    }


def _self_labelled(base: Bundle, validation: list[Row], new: list[Row], progress: Progress) -> list[Row]:
    rows: list[Row] = []
    if not (
        objections := self_labelling.too_weak(evaluation.cases_of(base, validation, progress), base.manifest)
    ):
        rows = self_labelling.labelled(evaluation.cases_of(base, new, progress), base.manifest)
        objections = self_labelling.lost_classes(rows, base.manifest)
    if objections:
        raise OperatorError(
            f"no automatic learning from {base.id.name}: {'; '.join(objections)}. Label more images"
        )
    log.info("the model is sure of %d of %d new images, and labels those", len(rows), len(new))
    return rows
