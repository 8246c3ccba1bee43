"""Members in torch. Each returns its logits and its activation maps from one forward pass."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import timm
import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from preread_inference.bundle import Architecture
from preread_inference.errors import OperatorError
from preread_inference.preprocessing import Layout
from preread_inference.texture import NAMES
from preread_training.recipe import MemberRecipe

_IMAGENET_MEAN, _IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
FEEDFORWARD, HIDDEN_UNITS = "feedforward", 230


class PooledHead(nn.Module):
    """A linear layer at every place, then pooling. With average pooling, its maps equal Grad-CAM's."""

    def __init__(self, channels: int, sides: int, labels: int, pooling: str, dropout: float) -> None:
        super().__init__()
        self.shape, self.pooling = (sides, labels), pooling
        self.dropout = nn.Dropout2d(dropout)
        self.linear = nn.Conv2d(channels, sides * labels, 1)
        nn.init.normal_(self.linear.weight, std=0.005)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        maps = self.linear(self.dropout(features)).float().unflatten(1, self.shape)
        if self.pooling == "average":
            return maps.mean((-2, -1)), maps
        # A soft maximum of the evidence against label 0, so that a small finding is not averaged away.
        evidence = (maps - maps[:, :, :1]).flatten(-2)
        return evidence.logsumexp(-1) - math.log(evidence.shape[-1]), maps


class DenseHead(nn.Module):
    """AlexNet's fully connected layers. Grad-CAM's gradient is written out, as ONNX has no backward pass."""

    CELLS = 6

    def __init__(self, classifier: nn.Sequential, sides: int, labels: int) -> None:
        super().__init__()
        self.shape = (sides, labels)
        self.first, self.second, _ = (layer for layer in classifier if isinstance(layer, nn.Linear))
        self.dropout = nn.Dropout(0.5)
        self.last = nn.Linear(self.second.out_features, sides * labels)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        cells = functional.interpolate(features, (self.CELLS, self.CELLS), mode="bilinear")
        hidden = self.first(self.dropout(cells.flatten(1))).relu()
        output = self.second(self.dropout(hidden)).relu()
        gradient = (self.last.weight * (output > 0)[:, None]) @ self.second.weight
        gradient = (gradient * (hidden > 0)[:, None]) @ self.first.weight
        channel_weights = gradient.detach().unflatten(-1, (features.shape[1], -1)).sum(-1)
        maps = (channel_weights @ features.flatten(2)).unflatten(-1, features.shape[2:])
        return self.last(output).float().unflatten(1, self.shape), maps.float().unflatten(1, self.shape)


class Member(nn.Module):
    """[inputs, 1, height, width] to logits [inputs, sides, labels] and maps [..., rows, columns]."""

    mean: Tensor
    std: Tensor
    windows: Tensor | None

    def __init__(self, architecture: Architecture, sides: int, labels: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(_IMAGENET_MEAN).view(1, 3, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(_IMAGENET_STD).view(1, 3, 1, 1), persistent=False)
        self.layout = architecture.layout
        windows = (
            torch.tensor(architecture.windows_hu).T.reshape(2, 3, 1, 1) if architecture.windows_hu else None
        )
        self.register_buffer("windows", windows, persistent=False)
        if (architecture.network == FEEDFORWARD) != (self.layout is Layout.TEXTURE):
            raise OperatorError(f"members.layout: 'texture' and the network '{FEEDFORWARD}' go only together")
        self.trunk, self._features, channels = _trunk(architecture.network, architecture.stages)
        self.head: nn.Module
        if architecture.network == "alexnet":
            self.head = DenseHead(self.trunk.classifier, sides, labels)  # type: ignore[arg-type]
        else:
            self.head = PooledHead(channels, sides, labels, architecture.pooling, dropout)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        if self.windows is not None:
            image = ((image - self.windows[0]) / (self.windows[1] - self.windows[0])).clamp(0, 1)
        if self.layout is not Layout.TEXTURE:
            image = ((image - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
        outputs: tuple[Tensor, Tensor] = self.head(self._features(self.trunk, image))
        return outputs

    def load_pretrained(self, recipe: MemberRecipe) -> None:
        if not (path := recipe.weights_file or (recipe.weights and _download(recipe.weights))):
            return
        try:
            missing = self.trunk.load_state_dict(load_file(path), strict=False).missing_keys
        except (OSError, RuntimeError, SafetensorError) as error:
            cause = str(error).splitlines()[0]
            raise OperatorError(f"{path}: no safetensors weights for {recipe.network}: {cause}") from None
        if missing:
            raise OperatorError(f"{path} holds no weights for {recipe.network}: {missing[0]} is missing")

    def keep_statistics(self) -> None:
        """A few images from one site must not replace what the batch norms know. Call it after `train()`."""
        for module in self.modules():
            if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
                module.eval()

    def freeze(self, layers: int) -> None:
        """Fix the first convolutions with their batch norms. Call it again after `train()`."""
        seen = 0
        for module in self.trunk.modules():
            seen += isinstance(module, nn.Conv2d)
            if seen > layers:
                break
            if seen and isinstance(module, nn.Conv2d | nn.BatchNorm2d):
                module.eval().requires_grad_(False)


def feedforward(inputs: int) -> nn.Sequential:
    """The hidden layers of the diffuse lung disease paper's deep feed-forward network."""
    layers = ((nn.Linear(width, HIDDEN_UNITS), nn.Tanh()) for width in (inputs, HIDDEN_UNITS, HIDDEN_UNITS))
    return nn.Sequential(*(module for layer in layers for module in layer))


def _trunk(network: str, stages: int | None) -> tuple[nn.Module, Callable[[nn.Module, Tensor], Tensor], int]:
    """The network, how to get its last feature map, and that map's channels."""
    if stages and not timm.is_model(network):
        raise OperatorError(f"members.stages: only a timm model can be cut short, and '{network}' is none")
    if network == FEEDFORWARD:
        standardise = nn.BatchNorm1d(len(NAMES), affine=False, momentum=0.01)
        layers = nn.Sequential(nn.Flatten(), standardise, feedforward(len(NAMES)))
        return layers, lambda trunk, features: trunk(features)[..., None, None], HIDDEN_UNITS
    if network == "alexnet":
        alexnet = torchvision.models.alexnet()
        alexnet.classifier[-1].requires_grad_(False)
        return alexnet, lambda trunk, pixels: trunk.get_submodule("features")(pixels), 256
    if network == "googlenet":
        return torchvision.models.googlenet(aux_logits=False, init_weights=True), _googlenet_features, 1024
    if not timm.is_model(network):
        raise OperatorError(f"network: '{network}' is not alexnet, googlenet or the name of a timm model")
    model: Any = timm.create_model(network, num_classes=0)
    if hasattr(model, "pre_logits"):
        # VGG's fully connected layers, which hold nine tenths of its weights and would go unused.
        model.pre_logits = nn.Identity()
    if not stages:
        return model, type(model).forward_features, model.num_features
    if not (hasattr(model, "prune_intermediate_layers") and stages <= len(model.feature_info)):
        raise OperatorError(f"members.stages: {network} cannot be cut after stage {stages}")
    last = [stages - 1]
    model.prune_intermediate_layers(last, prune_norm=True, prune_head=True)

    def features(trunk: Any, pixels: Tensor) -> Tensor:
        maps: Tensor = trunk.forward_intermediates(pixels, last, stop_early=True, intermediates_only=True)[0]
        return maps

    return model, features, model.feature_info[stages - 1]["num_chs"]


def _googlenet_features(trunk: nn.Module, pixels: Tensor) -> Tensor:
    # Its published weights expect -1 to 1, where the others expect ImageNet's statistics.
    mean, std = (pixels.new_tensor(values).view(1, 3, 1, 1) for values in (_IMAGENET_MEAN, _IMAGENET_STD))
    pixels = 2 * (pixels * std + mean) - 1
    for name, layer in trunk.named_children():
        if name == "avgpool":
            break
        pixels = layer(pixels)
    return pixels


def _download(hub_name: str) -> Path:
    try:
        return Path(hf_hub_download(hub_name, "model.safetensors"))
    except Exception as error:  # the hub client's errors share no base class
        raise OperatorError(
            f"cannot download {hub_name} ({type(error).__name__}): name a local file with weights_file"
        ) from None
