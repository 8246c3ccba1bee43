"""A member's state between epochs, as safetensors."""

from collections import defaultdict
from pathlib import Path

from safetensors.torch import load_file, save_file
from torch import Tensor, nn, tensor
from torch.optim import Optimizer


def save(path: Path, epochs_done: int, model: nn.Module, optimiser: Optimizer) -> None:
    tensors = {f"model/{name}": value for name, value in model.state_dict().items()}
    for index, state in optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in state.items()}
    tensors = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    save_file(tensors | {"run/epochs_done": tensor(epochs_done)}, partial)
    partial.replace(path)


def restore(path: Path, model: nn.Module, optimiser: Optimizer) -> int:
    """Returns the number of epochs done."""
    groups: dict[str, dict[str, Tensor]] = defaultdict(dict)
    for key, value in load_file(path).items():
        group, name = key.split("/")
        groups[group][name] = value
    model.load_state_dict(groups.pop("model"))
    epochs_done = int(groups.pop("run")["epochs_done"])
    state = {int(index): values for index, values in groups.items()}
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return epochs_done
