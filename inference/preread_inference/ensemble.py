"""Run a bundle's members and combine what they say."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from preread_inference.bundle import Bundle, Combination
from preread_inference.decision import Floats, median_classes, softmax
from preread_inference.errors import OperatorError
from preread_inference.imaging.geometry import Pixels
from preread_inference.probe import agree, probe
from preread_inference.runtime import Outputs, Runtime

if TYPE_CHECKING:
    from preread_inference.fusion import Fused

log = logging.getLogger(__name__)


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
        self.bundle, self._runtime = bundle, runtime
        self.manifest = manifest = bundle.manifest
        self._sessions = [runtime.session(bundle.model(member)) for member in manifest.members]
        self.locator = runtime.session(bundle.model(manifest.locator)) if manifest.locator else None
        self._weights = np.array([member.weight for member in manifest.members])
        self.fused: dict[int, Fused] = {}
        """By batch size."""

    def prove(self, batch_size: int) -> None:
        """Run every member in the shape that studies will have, and check its answer against the record."""
        outputs = self._run(self._probes(batch_size), batch_size, batch_size)
        for member, (logits, _) in zip(self.manifest.members, outputs, strict=True):
            first = logits[: len(logits) // batch_size]
            if member.known_logits and not agree(first, np.array(member.known_logits, np.float32)):
                raise OperatorError(
                    f"{member.file} of {self.manifest.name} gave a wrong answer to its probe on "
                    f"{self._runtime.device}: check the driver and the version of ONNX Runtime"
                )

    def fuse(self, batch_size: int) -> None:
        """Use one fp16 graph for batches of this size from now on, if it answers as the members do."""
        from preread_inference.fusion import Fused  # onnx is slow to import

        # A graph that replays stale inputs is right on one of them.
        trials = [self._probes(batch_size, variant) for variant in range(3)]
        try:
            models = [self.bundle.model(member) for member in self.manifest.members]
            fused = Fused(models, trials[0], self._runtime.device)
            for inputs in trials:
                pairs = zip(fused.run(inputs), self._run(inputs, batch_size, batch_size), strict=True)
                if not all(agree(fast[0], plain[0]) for fast, plain in pairs):
                    raise OperatorError("its answers differ")
        except Exception as error:  # the errors of onnx and ONNX Runtime share no base class
            log.warning("%s runs member by member in fp32, not as one graph: %s", self.manifest.name, error)
        else:
            self.fused[batch_size] = fused

    def score(self, square: Pixels) -> Scores:
        return next(self.score_each(square[None], 1))

    def score_each(self, squares: Pixels, batch_size: int) -> Iterator[Scores]:
        layouts = [member.architecture.layout for member in self.manifest.members]
        for start in range(0, len(squares), batch_size):
            batch = squares[start : start + batch_size]
            inputs = {layout: layout.inputs(batch) for layout in set(layouts)}
            outputs = self._run([inputs[layout] for layout in layouts], len(batch), batch_size)
            shape = (len(batch), -1, len(self.manifest.labels))
            member_classes = softmax(np.array([logits.reshape(shape) for logits, _ in outputs], np.float64))
            member_maps = [maps.reshape(*shape, *maps.shape[-2:]) for _, maps in outputs]
            classes = combine(member_classes, self._weights, self.manifest.combination)
            for index in range(len(batch)):
                yield Scores(
                    member_classes[:, index], tuple(maps[index] for maps in member_maps), classes[index]
                )

    def _probes(self, count: int, variant: int = 0) -> list[Pixels]:
        size = self.manifest.preprocessing.size_px
        return [probe(member.architecture, size, count, variant) for member in self.manifest.members]

    def _run(self, inputs: list[Pixels], count: int, batch_size: int) -> list[Outputs]:
        # fp16 may overflow on an odd picture, which fp32 then reads.
        if batch_size in self.fused and _finite(outputs := self.fused[batch_size].run(inputs)):
            return outputs
        outputs = [
            session.run(own, len(own) // count * batch_size)
            for session, own in zip(self._sessions, inputs, strict=True)
        ]
        # NaN is below every threshold, and so would read as a negative.
        if not _finite(outputs):
            raise OperatorError(f"bundle {self.manifest.name} gave a score that is not a number")
        return outputs


def _finite(outputs: list[Outputs]) -> bool:
    return all(np.isfinite(logits).all() for logits, _ in outputs)
