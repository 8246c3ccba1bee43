"""The view classifier."""

from collections.abc import Iterator, Sequence

import numpy as np

from preread_inference.bundle import Figure, Manifest
from preread_inference.reader import Reader
from preread_inference.views import View
from preread_training.cases import Case
from preread_training.datasets import Row
from preread_training.figures import in_order, share

_CHESTS = (View.CHEST_FRONTAL, View.CHEST_MIRRORED)


def cases(row: Row, reader: Reader) -> Iterator[Case]:
    call = reader.view(row.open())
    called = View.CHEST_MIRRORED if call.mirrored else call.view
    yield Case(row, np.array(call.probabilities), list(View).index(called), (), needs_review=call.mirrored)


def figures(cases: Sequence[Case], manifest: Manifest) -> dict[str, Figure]:
    pairs = [(View(manifest.labels[case.label.worst]), View(manifest.labels[case.called])) for case in cases]
    read = (*_CHESTS, View.WATERS)
    return in_order(
        {
            "wrong_views_declined": share([called not in read for true, called in pairs if true not in read]),
            "frontal_chests_kept": share([called in _CHESTS for true, called in pairs if true in _CHESTS]),
            "waters_kept": share([called is true for true, called in pairs if true is View.WATERS]),
            "taken_for_mirrored": share(
                [called is View.CHEST_MIRRORED for true, called in pairs if true is View.CHEST_FRONTAL]
            ),
        }
    )
