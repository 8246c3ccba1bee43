"""ONNX Runtime sessions on the device that the settings ask for."""

import contextlib
import io
import logging
import os
from enum import StrEnum
from pathlib import Path
from typing import Any

import numpy as np

from preread_inference.errors import OperatorError
from preread_inference.imaging.geometry import Pixels

log = logging.getLogger(__name__)

CUDA, CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_FATAL_ONLY = 4

Outputs = tuple[Pixels, Pixels]
"""A member's logits and activation maps."""


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"
    CUDA = "cuda"


class Session:
    """One member: pictures in, logits and activation maps out."""

    def __init__(self, session: Any, *, fixed_batches: bool) -> None:
        # Otherwise a GPU fault silently moves the session to the CPU.
        session.disable_fallback()
        self._session, self._fixed_batches = session, fixed_batches

    def run(self, inputs: Pixels, batch_size: int = 0) -> Outputs:
        count = len(inputs)
        if self._fixed_batches:
            # cuDNN stalls to choose its algorithms for each new shape.
            inputs = padded(inputs, batch_size)
        try:
            logits, maps = self._session.run(["logits", "maps"], {"image": inputs})
        except Exception as error:  # ONNX Runtime's errors share no base class
            # Inputs have a fixed shape, so no study can be the cause.
            raise OperatorError(f"ONNX Runtime failed: {error}") from error
        return logits[:count], maps[:count]


class Runtime:
    """Makes sessions. The first one settles the device."""

    def __init__(self, device: Device = Device.AUTO, threads: int = 0) -> None:
        self.device = device
        self._threads = threads
        self._announced = device is Device.CPU  # then there was no choice to tell of

    def session(self, model: bytes) -> Session:
        if self.device is Device.AUTO and not gpu_present():
            self.device = Device.CPU
        session = self._create(model)
        on_gpu = CUDA in session.get_providers()
        if self.device is not Device.CPU and not on_gpu:
            cause = (
                "a GPU is present but unusable: install preread[cuda] and check the NVIDIA driver"
                if gpu_present()
                else "no NVIDIA GPU is visible"
            )
            if self.device is Device.CUDA:
                raise OperatorError(f'device = "cuda", but ONNX Runtime gave a CPU session; {cause}')
            log.warning(cause)
        self.device = Device.CUDA if on_gpu else Device.CPU
        if not self._announced:
            log.info("models run on %s", self.device)
            self._announced = True
        return Session(session, fixed_batches=on_gpu)

    def _create(self, model: bytes) -> Any:
        import onnxruntime  # late, so that a gateway that only dispatches never loads it

        onnxruntime.set_default_logger_severity(_FATAL_ONLY)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads
        # Every member has a thread pool, and a spinning one takes the cores from the next.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers = [CPU]
        # ONNX Runtime prints its complaints to stdout, which may be carrying JSON.
        with contextlib.redirect_stdout(io.StringIO()):
            if self.device is not Device.CPU and CUDA in onnxruntime.get_available_providers():
                onnxruntime.preload_dlls()
                providers.insert(0, CUDA)
            try:
                return onnxruntime.InferenceSession(model, options, providers=providers)
            except Exception as error:
                raise OperatorError(f"ONNX Runtime cannot load a member of the bundle: {error}") from error


def padded(inputs: Pixels, batch_size: int) -> Pixels:
    return inputs if len(inputs) >= batch_size else np.resize(inputs, (batch_size, *inputs.shape[1:]))


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def gpu_present() -> bool:
    """Whether an NVIDIA card is in the machine, with or without a working driver."""
    if any(Path("/dev").glob("nvidia[0-9]*")) or Path("/dev/dxg").exists():
        return True
    return any(
        (device / "vendor").read_text().strip() == "0x10de"
        and (device / "class").read_text().startswith("0x03")
        for device in Path("/sys/bus/pci/devices").glob("*")
    )
