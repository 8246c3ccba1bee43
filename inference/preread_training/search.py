"""A hyper-parameter search on Optuna, judged on the validation films."""

import logging

import numpy as np
import optuna

from preread_inference.errors import OperatorError
from preread_training.figures import balanced_accuracy
from preread_training.fitting import DivergedError, Trainer
from preread_training.recipe import Recipe

log = logging.getLogger(__name__)


def search(recipe: Recipe, trainer: Trainer, trials: int) -> Recipe:
    """The variant of the recipe with the best balanced accuracy.

    The sampler is seeded and every trial keeps its checkpoint, so a search that is run again resumes.
    """
    space = {key: values for key, values in recipe.search if values}
    if not space:
        raise OperatorError(f"the recipe {recipe.name} has no [search] table")
    graded = [index for index, example in enumerate(trainer.validation) if example.label.grade is not None]
    truth = np.array([trainer.validation[index].label.grade for index in graded])
    variants: dict[int, Recipe] = {}

    def objective(trial: optuna.Trial) -> float:
        chosen = {
            key: values[trial.suggest_categorical(key, range(len(values)))] for key, values in space.items()
        }
        members = (chosen.pop("members"),) if "members" in chosen else recipe.members
        if "learning_rate" in chosen:
            members = tuple(member.model_copy(update={"learning_rate": None}) for member in members)
        variant = recipe.model_copy(
            update={"members": members, "fitting": recipe.fitting.model_copy(update=chosen)}
        )
        variants[trial.number] = variant
        classes = np.mean(
            [trainer.validate(trainer.fit(variant, member), variant) for member in members], axis=0
        )
        called = classes[graded].argmax(axis=-1).max(axis=1)
        score = balanced_accuracy(truth, called)
        networks = ", ".join(member.network for member in members)
        log.info(
            "trial %d of %d: %s, %s: balanced accuracy %.3f",
            trial.number + 1,
            trials,
            networks,
            chosen,
            score,
        )
        return score

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=recipe.seed))
    study.optimize(objective, trials, catch=DivergedError)
    if not any(trial.value is not None for trial in study.trials):
        raise OperatorError("every trial diverged: lower the learning rates in [search]")
    log.info("the best is trial %d", study.best_trial.number + 1)
    return variants[study.best_trial.number]
