"""Fit one member. The same recipe, seed and films give the same weights, interrupted or not."""

import hashlib
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from rich.progress import Progress
from torch import Tensor, optim

from preread_inference.bundle import Architecture
from preread_inference.decision import Floats, softmax
from preread_inference.errors import OperatorError
from preread_inference.preprocessing import Layout
from preread_training import checkpoints
from preread_training.augmentation import Batch
from preread_training.examples import Example, draw_epoch, fingerprint
from preread_training.export import load_weights
from preread_training.losses import lasso
from preread_training.networks import Member
from preread_training.recipe import Fitting, MemberRecipe, Recipe
from preread_training.tasks.base import Task

log = logging.getLogger(__name__)

OPTIMISERS: dict[str, Callable[..., optim.Optimizer]] = {
    "adadelta": optim.Adadelta,
    "adadelta_slow": partial(optim.Adadelta, rho=0.99, eps=1e-8),
    "adagrad": optim.Adagrad,
    "adam": optim.Adam,
    "adamax": optim.Adamax,
    "adamw": optim.AdamW,
    "sgd": partial(optim.SGD, momentum=0.9),
}
_WARM_UP_SHARE = 0.08
_REPORTS = 12


class DivergedError(OperatorError):
    """The loss stopped being a number."""


def new_member(architecture: Architecture, task: Task, dropout: float = 0.0) -> Member:
    if architecture.layout is Layout.HALVES and task.sides != 2:
        raise OperatorError("members.layout: this analysis has no sides, so it cannot be read in halves")
    sides = 1 if architecture.layout is Layout.HALVES else task.sides
    return Member(architecture, sides, len(task.labels), dropout)


@dataclass
class Trainer:
    task: Task
    training: Sequence[Example]
    validation: Sequence[Example]
    checkpoint_folder: Path
    progress: Progress

    @cached_property
    def device(self) -> torch.device:
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        log.info("training on %s", device)
        return device

    @cached_property
    def _has_bfloat16(self) -> bool:
        """Elsewhere torch emulates it, which is nine times as slow as fp32."""
        if self.device.type == "cuda":
            return bool(torch.cuda.is_bf16_supported(including_emulation=False))
        return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))

    @cached_property
    def _fingerprint(self) -> str:
        return fingerprint(self.training)

    def fit(self, recipe: Recipe, member: MemberRecipe, start: bytes | None = None) -> Member:
        """`start` is an exported member to go on from."""
        shared = {"analysis", "seed", "preprocessing", "augmentation", "fitting"}
        settings = recipe.model_dump_json(include=shared, exclude_defaults=True)
        settings += member.model_dump_json(exclude_defaults=True)
        seed = int(hashlib.sha256(settings.encode()).hexdigest()[:8], 16)
        # Named after all that went into it, so that a changed recipe or data set never resumes from it.
        key = hashlib.sha256((settings + self._fingerprint).encode() + (start or b"")).hexdigest()[:16]
        checkpoint = self.checkpoint_folder / f"{member.network}-{key}.safetensors"
        fitting = member.fitting or recipe.fitting

        torch.manual_seed(seed)
        model = new_member(member.architecture, self.task, fitting.dropout)
        if start:
            load_weights(model, start)
        elif not checkpoint.exists():
            model.load_pretrained(member)
        model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        rate = member.learning_rate or fitting.learning_rate
        optimiser = OPTIMISERS[fitting.optimiser](model.parameters(), rate, weight_decay=fitting.weight_decay)
        done = checkpoints.restore(checkpoint, model, optimiser) if checkpoint.exists() else 0
        if done:
            log.info("%s: resuming after epoch %d of %d", member.network, done, fitting.epochs)

        bar = self.progress.add_task(member.network, total=fitting.epochs, completed=done)
        for epoch in range(done, fitting.epochs):
            rng = np.random.default_rng([seed, epoch])
            torch.manual_seed(seed + epoch)
            model.train().freeze(member.frozen_layers)
            if fitting.frozen_statistics:
                model.keep_statistics()
            order = draw_epoch(self.training, fitting, rng)
            batches = np.array_split(order, max(1, len(order) // fitting.batch_size))
            total = 0.0
            for step, indices in enumerate(batches):
                share = (epoch + (step + 0.5) / len(batches)) / fitting.epochs
                optimiser.param_groups[0]["lr"] = rate * (
                    _cosine(share) if fitting.schedule == "cosine" else 1
                )
                batch = self.task.augment(
                    [self.training[index] for index in indices], recipe.augmentation, rng
                )
                loss = self._loss(model, batch, member, fitting)
                if not loss.isfinite():
                    raise DivergedError(f"{member.network}: the loss diverged; lower learning_rate")
                optimiser.zero_grad()
                torch.autograd.backward(loss)
                torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
                optimiser.step()
                total += loss.item() / len(batches)
                self.progress.update(bar, completed=share * fitting.epochs)
            checkpoints.save(checkpoint, epoch + 1, model, optimiser)
            if (fitting.epochs - epoch - 1) % math.ceil(fitting.epochs / _REPORTS) == 0:
                log.info(
                    "%s: epoch %d of %d, loss %.3f%s",
                    *(member.network, epoch + 1, fitting.epochs, total),
                    self.describe(self.validate(model, recipe)),
                )
        self.progress.remove_task(bar)
        return model.eval()

    def describe(self, classes: Floats) -> str:
        figures = self.task.figures(classes, [example.label for example in self.validation])
        return "".join(f", validation {name} {value:.3f}" for name, value in figures.items())

    @torch.no_grad()
    def validate(self, model: Member, recipe: Recipe) -> Floats:
        """Class probabilities on the validation films, [films, sides, labels]."""
        model.eval()
        logits = []
        for start in range(0, len(self.validation), recipe.fitting.batch_size):
            batch = self.validation[start : start + recipe.fitting.batch_size]
            inputs = model.layout.inputs(np.stack([example.square for example in batch]))
            output, _ = model(torch.from_numpy(inputs).to(self.device))
            logits.append(output.reshape(len(batch), -1, output.shape[-1]).cpu().double().numpy())
        return softmax(np.concatenate(logits))

    def _loss(self, model: Member, batch: Batch, member: MemberRecipe, fitting: Fitting) -> Tensor:
        squares, masks, labels = batch
        with torch.autocast(self.device.type, torch.bfloat16, enabled=member.bfloat16 and self._has_bfloat16):
            logits, maps = model(torch.from_numpy(model.layout.inputs(squares)).to(self.device))
        logits = logits.reshape(len(labels), -1, logits.shape[-1])
        maps = maps.reshape(*logits.shape, *maps.shape[-2:])
        views = torch.from_numpy(Layout.HALVES.inputs(masks) if model.layout is Layout.HALVES else masks)
        views = views.reshape(len(labels), -1, 1, *views.shape[-2:]).expand(*logits.shape[:2], -1, -1, -1)
        loss = self.task.loss(logits, maps, views.to(self.device), labels, fitting)
        return loss + fitting.lasso * lasso(model) if fitting.lasso else loss


def _cosine(share: float) -> float:
    return min(share / _WARM_UP_SHARE, (1 + math.cos(math.pi * share)) / 2)
