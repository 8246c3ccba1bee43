"""Run a bundle's members and combine what they say."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from preread_inference.bundle import Bundle, Combination, Member
from preread_inference.decision import Floats, median_classes, softmax
from preread_inference.errors import OperatorError
from preread_inference.imaging.geometry import Pixels
from preread_inference.runtime import Runtime, Session


@dataclass(frozen=True)
class Scores:
    member_classes: Floats
    """Probabilities, [members, sides, labels]. An analysis without sides has one."""
    member_maps: tuple[Pixels, ...]
    """For each member, [sides, labels, rows, columns]."""
    classes: Floats
    """The members' probabilities combined, [sides, labels]."""


def combine(member_classes: Floats, weights: Floats, rule: Combination) -> Floats:
    if rule == "majority":
        return median_classes(member_classes)
    return np.asarray(np.average(member_classes, axis=0, weights=weights))


class Ensemble:
    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        self.bundle = bundle
        self.manifest = manifest = bundle.manifest
        self._sessions = [runtime.session(bundle.model(member)) for member in manifest.members]
        self.locator = runtime.session(bundle.model(manifest.locator)) if manifest.locator else None
        self._weights = np.array([member.weight for member in manifest.members])

    def score(self, square: Pixels) -> Scores:
        return next(self.score_each(square[None], 1))

    def score_each(self, squares: Pixels, batch_size: int) -> Iterator[Scores]:
        for start in range(0, len(squares), batch_size):
            batch = squares[start : start + batch_size]
            outputs = [
                self._run(session, member, batch, batch_size)
                for session, member in zip(self._sessions, self.manifest.members, strict=True)
            ]
            member_classes = softmax(np.array([logits for logits, _ in outputs], np.float64))
            classes = combine(member_classes, self._weights, self.manifest.combination)
            for index in range(len(batch)):
                yield Scores(
                    member_classes[:, index], tuple(maps[index] for _, maps in outputs), classes[index]
                )

    def _run(self, session: Session, member: Member, batch: Pixels, batch_size: int) -> tuple[Pixels, Pixels]:
        inputs = member.architecture.layout.inputs(batch)
        logits, maps = session.run(inputs, len(inputs) // len(batch) * batch_size)
        # NaN is below every threshold, and so would read as a negative.
        if not np.isfinite(logits).all():
            raise OperatorError(f"bundle {self.manifest.name} gave a score that is not a number")
        shape = (len(batch), -1, len(self.manifest.labels))
        return logits.reshape(shape), maps.reshape(*shape, *maps.shape[-2:])
