"""Lung patterns, ROI by ROI. Normal ROIs in HU also give simulated ones, which are counted apart."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from preread_inference.analyses.lung_patterns import LungPatterns
from preread_inference.bundle import Figure, Manifest
from preread_inference.reader import Reader
from preread_training.cases import Case
from preread_training.datasets import SIMULATED, Row
from preread_training.figures import in_order, share
from preread_training.tasks.lung_patterns import LungPatternsTask

_SIMULATED_EACH = 2


def cases(row: Row, reader: Reader) -> Iterator[Case]:
    ensemble, rng = (
        reader.ensemble(LungPatterns.name),
        np.random.default_rng(zlib.crc32(row.path.name.encode())),
    )
    for example in LungPatternsTask().real_and_simulated(
        row, ensemble.manifest.preprocessing.size_px, _SIMULATED_EACH, rng
    ):
        classes = ensemble.score(example.square).classes[0]
        cells = (
            {"label_source": SIMULATED}
            if example.extra_set
            else {"source": "8-bit" if example.windowed else "HU"}
        )
        own = replace(row, label=example.label, cells={**row.cells, **cells})
        yield Case(own, classes, int(classes.argmax()), (), pixels=example.square)


def figures(cases: Sequence[Case], manifest: Manifest) -> dict[str, Figure]:
    return in_order(
        {
            f"recall_{label}": share([case.called == index for case in cases if case.label.worst == index])
            for index, label in enumerate(manifest.labels)
        }
    )
