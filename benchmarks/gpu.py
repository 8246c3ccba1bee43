"""python -m benchmarks.gpu: the same ensembles in eager torch, in plain ONNX Runtime, and as we run them."""

import time
from collections.abc import Callable
from statistics import median

import numpy as np
import onnxruntime
import torch
import typer

from preread.operations.gpu_check import difference, sample_squares
from preread_inference.bundle import Bundle
from preread_inference.ensemble import Ensemble
from preread_inference.reader import shipped_folders
from preread_inference.runtime import CPU, CUDA, Device, Runtime
from preread_training.training import rebuild_members

_ANALYSES, _BATCH_SIZES = ("pleural_effusion", "tuberculosis", "ct_region"), (1, 64)
_SECONDS_EACH = 2


def main(device: Device = Device.CUDA) -> None:
    """Each time runs from pictures in host memory to logits and maps in host memory."""
    if device is not Device.CPU and not (device is Device.CUDA and torch.cuda.is_available()):
        raise SystemExit("torch finds no GPU. --device cpu tries the code, and says nothing of a GPU's speed")
    print(torch.cuda.get_device_name() if device is Device.CUDA else "CPU")
    for name in _ANALYSES:
        for size in _BATCH_SIZES:
            print(f"{name}, batch {size}: {_compare(Bundle.open(shipped_folders()[name]), size, device)}")


def _compare(bundle: Bundle, size: int, device: Device) -> str:
    manifest, squares = bundle.manifest, sample_squares(bundle.manifest, size)
    ours = Ensemble(bundle, Runtime(device))
    ours.fuse(size)
    inputs = [member.architecture.layout.inputs(squares) for member in manifest.members]
    providers = [CUDA, CPU] if device is Device.CUDA else [CPU]
    sessions = [
        onnxruntime.InferenceSession(bundle.model(each), providers=providers) for each in manifest.members
    ]
    networks = [network.to(str(device)) for network in rebuild_members(bundle)]

    @torch.inference_mode()
    def eager() -> object:
        outputs = [
            network(torch.from_numpy(own).to(str(device)))
            for network, own in zip(networks, inputs, strict=True)
        ]
        return [tensor.cpu() for output in outputs for tensor in output]

    own = _seconds(lambda: list(ours.score_each(squares, size)))
    peers = {
        "eager torch": _seconds(eager),
        "ONNX Runtime": _seconds(
            lambda: [each.run(None, {"image": x}) for each, x in zip(sessions, inputs, strict=True)]
        ),
    }
    actual, expected = (
        np.array([scores.classes for scores in ensemble.score_each(squares, size)])
        for ensemble in (ours, Ensemble(bundle, Runtime(Device.CPU)))
    )
    gap, same = difference(manifest, actual, expected)
    against = "; ".join(f"{name} {1000 * each:.1f} ({each / own:.2f}x)" for name, each in peers.items())
    return f"{1000 * own:.1f} ms, fused {bool(ours.fused)}; {against}; within {gap:.4f}, same grades {same}"


def _seconds(work: Callable[[], object]) -> float:
    work()
    times, deadline = [], time.perf_counter() + _SECONDS_EACH
    while (began := time.perf_counter()) < deadline:
        work()
        times.append(time.perf_counter() - began)
    return median(times)


typer.run(main)
