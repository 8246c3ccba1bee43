"""Losses that use whatever a label knows, and no more."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from preread_training.labels import Label
from preread_training.recipe import Loss

_FOCAL_GAMMA = 2
_SMOOTHING = 0.02


def grade_loss(logits: Tensor, labels: Sequence[Label], kind: Loss) -> Tensor:
    """`logits` is [films, sides, labels]."""
    low = logits.new_tensor([label.low for label in labels])[..., None]
    high = logits.new_tensor([label.high for label in labels])[..., None]
    worst = logits.new_tensor([label.worst for label in labels])[..., None]
    grades = torch.arange(logits.shape[-1], device=logits.device)
    # The log-odds of "grade 1 or more", "grade 2 or more" and so on.
    at_least = logits.flip(-1).logcumsumexp(-1).flip(-1)[..., 1:] - logits.logcumsumexp(-1)[..., :-1]
    steps = grades[1:]
    if kind == "ordinal":
        known = (steps <= low) | (steps > high)
        target = (steps <= low) * (1 - _SMOOTHING)
        sided = functional.binary_cross_entropy_with_logits(at_least, target, known, reduction="none").sum(-1)
    else:
        allowed = (low <= grades) & (grades <= high)
        sided = -logits.log_softmax(-1).masked_fill(~allowed, -torch.inf).logsumexp(-1)
        if kind == "focal":
            sided = sided * (1 - (-sided).exp()) ** _FOCAL_GAMMA
    # Where the side is unknown, the likelier one has to account for the finding.
    unplaced = (steps <= worst) & (steps > low.amax(1))
    unsided = (functional.softplus(-at_least.amax(1)) * unplaced).sum(-1)
    return (sided.sum(1) + unsided).mean()


def box_loss(maps: Tensor, masks: Tensor) -> Tensor:
    """Draw the evidence into the box. `maps` is [boxes, labels, rows, columns], `masks` [boxes, 1, h, w]."""
    evidence = (maps[:, 1:].logsumexp(1) - maps[:, 0]).flatten(1)
    cover = functional.adaptive_avg_pool2d(masks, (maps.shape[-2], maps.shape[-1])).flatten(1)
    cover = cover / cover.amax(1, keepdim=True).clamp(min=1e-6)
    inside = (evidence.softmax(1) * cover).sum(1)
    return -((inside + 1e-4).log() * cover.amax(1)).sum()


def outline_loss(maps: Tensor, masks: Tensor) -> Tensor:
    """Make each place of the map say how much of it the box covers. Shapes are as for `box_loss`."""
    cover = functional.adaptive_avg_pool2d(masks, (maps.shape[-2], maps.shape[-1]))
    return functional.binary_cross_entropy_with_logits(maps[:, 1] - maps[:, 0], cover[:, 0])


def lasso(model: nn.Module) -> Tensor:
    return torch.stack([weights.abs().sum() for weights in model.parameters() if weights.ndim > 1]).sum()
