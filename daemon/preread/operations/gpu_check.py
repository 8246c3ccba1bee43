"""Hold the path that a worker takes on a GPU against the CPU, on real pictures, and time both."""

import time
from collections.abc import Iterator, Mapping
from statistics import median

import numpy as np

from preread.demo import sample_files
from preread.operations.doctor import Check
from preread_inference.bundle import Bundle, Manifest
from preread_inference.decision import Floats
from preread_inference.ensemble import Ensemble
from preread_inference.errors import OperatorError
from preread_inference.imaging.geometry import Box, Pixels, cut_out
from preread_inference.imaging.header import open_dicom
from preread_inference.imaging.radiograph import Radiograph
from preread_inference.imaging.series import Series
from preread_inference.preprocessing import stretch
from preread_inference.reader import batch_size
from preread_inference.runtime import Device, Runtime

TOLERANCE = 0.02
_ROUNDS = 5


def gpu_checks(bundles: Mapping[str, Bundle], device: Device = Device.CUDA) -> Iterator[Check]:
    for name, bundle in bundles.items():
        size, squares = batch_size(name), sample_squares(bundle.manifest, 8)
        try:
            fast = Ensemble(bundle, Runtime(device))
            fast.prove(size)
        except OperatorError as error:
            yield Check(
                "gpu", "failed", str(error), "Install the NVIDIA driver and preread[cuda]; see `nvidia-smi`."
            )
            return
        fast.fuse(size)
        (expected, cpu_ms), (actual, own_ms) = (
            _timed(each, squares, size) for each in (Ensemble(bundle, Runtime(Device.CPU)), fast)
        )
        gap, same = difference(bundle.manifest, actual, expected)
        detail = f"within {gap:.4f} of the CPU, with {'the same' if same else 'OTHER'} grades; "
        detail += f"{own_ms:.1f} ms for a batch of {size}, against {cpu_ms:.1f}"
        if gap > TOLERANCE or not same:
            yield Check(
                f"gpu {name}", "failed", detail, 'Set device = "cpu" until the driver or preread is updated.'
            )
        elif not fast.fused:
            yield Check(
                f"gpu {name}", "warning", f"{detail}; not as one fp16 graph", "The log above says why."
            )
        else:
            yield Check(f"gpu {name}", "ok", detail)


def difference(manifest: Manifest, actual: Floats, expected: Floats) -> tuple[float, bool]:
    """The largest in any probability, and whether the grades are the same."""
    decision = manifest.decision
    gap = max(
        np.abs(actual - expected).max(),
        np.abs(decision.calibrated(actual) - decision.calibrated(expected)).max(),
    )
    return float(gap), bool((decision.grade(actual) == decision.grade(expected)).all())


def sample_squares(manifest: Manifest, count: int) -> Pixels:
    """Ever closer views of pydicom's chest film, or of its head CT."""
    chest, _, head = sample_files()
    if in_hu := any(member.architecture.windows_hu for member in manifest.members):
        series = Series.open([head])
        pixels = series.section(series.slices[0]).hu
    else:
        pixels = Radiograph.from_dicom(open_dicom(chest)).exposed
    whole = Box(0, 0, *pixels.shape[::-1])
    views = (whole.resized(share * whole.width, share * whole.height) for share in np.linspace(1, 0.7, count))
    squares = (cut_out(pixels, view, manifest.preprocessing.size_px) for view in views)
    return np.stack([square if in_hu else stretch(square) for square in squares])


def _timed(ensemble: Ensemble, squares: Pixels, size: int) -> tuple[Floats, float]:
    classes = np.array([each.classes for each in ensemble.score_each(squares, size)])
    batch, seconds = np.resize(squares, (size, *squares.shape[1:])), []
    for _ in range(_ROUNDS):
        began = time.perf_counter()
        list(ensemble.score_each(batch, size))
        seconds.append(time.perf_counter() - began)
    return classes, 1000 * median(seconds)
