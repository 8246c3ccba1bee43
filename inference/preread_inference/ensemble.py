"""Run a bundle's members and combine what they say."""

from dataclasses import dataclass

import numpy as np

from preread_inference.bundle import Bundle
from preread_inference.decision import Floats, softmax
from preread_inference.errors import OperatorError
from preread_inference.imaging.geometry import Pixels
from preread_inference.runtime import Runtime


@dataclass(frozen=True)
class Scores:
    member_classes: Floats
    """Probabilities, [members, sides, labels]. An analysis without sides has one."""
    member_maps: tuple[Pixels, ...]
    """For each member, [sides, labels, rows, columns]."""
    weights: Floats

    @property
    def classes(self) -> Floats:
        return np.asarray(np.average(self.member_classes, axis=0, weights=self.weights))


class Ensemble:
    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        self.bundle = bundle
        self.manifest = bundle.manifest
        self._sessions = [runtime.session(bundle.model(member)) for member in self.manifest.members]
        self._weights = np.array([member.weight for member in self.manifest.members])

    def score(self, square: Pixels) -> Scores:
        labels = len(self.manifest.labels)
        outputs = [
            session.run(member.architecture.layout.inputs(square[None]))
            for session, member in zip(self._sessions, self.manifest.members, strict=True)
        ]
        logits = np.array([logits.reshape(-1, labels) for logits, _ in outputs], np.float64)
        # NaN is below every threshold, and so would read as a negative.
        if not np.isfinite(logits).all():
            raise OperatorError(f"bundle {self.manifest.name} gave a score that is not a number")
        maps = tuple(maps.reshape(-1, labels, *maps.shape[-2:]) for _, maps in outputs)
        return Scores(softmax(logits), maps, self._weights)
