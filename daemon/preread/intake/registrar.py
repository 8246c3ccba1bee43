"""Enter kept objects into the ledger, off the path of the reply and many to a commit."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

import structlog

from preread.intake.identify import Identifier, Kept
from preread.intake.seal import is_whole
from preread.ledger.arrivals import Arrival, Arrivals, AssociationState
from preread.loop import Loop
from preread.spool import Spool
from preread_inference.imaging.header import Kind

log = structlog.get_logger(__name__)

_MOST_IN_A_COMMIT = 64
# Slices that follow each other this closely share a commit.
_GATHER_SECONDS = 0.03


@dataclass(frozen=True)
class Ended:
    association: int
    state: AssociationState
    at: float


class Registrar:
    """An association stays open in the ledger until all that it brought is there."""

    def __init__(
        self, spool: Spool, arrivals: Arrivals, on_work: Callable[[], None], on_end: Callable[[], None]
    ) -> None:
        self._spool, self._arrivals, self._on_work, self._on_end = spool, arrivals, on_work, on_end
        self._waiting: deque[Kept | Ended] = deque()
        self._identifier = Identifier(spool)
        self._gathering = False
        self.loop = Loop("registrar", self.step)

    @property
    def busy(self) -> bool:
        return bool(self._waiting)

    def add(self, event: Kept | Ended) -> None:
        self._waiting.append(event)
        if not self._gathering or isinstance(event, Ended):
            self.loop.wake()

    def recover(self, now: float) -> None:
        """Take up what an earlier gateway had acknowledged and not yet entered."""
        unrecorded = []
        associations = self._arrivals.open_associations()
        for association, recorded in associations.items():
            for path in self._spool.received_in(association) - recorded:
                if not is_whole(self._spool.path(path)):
                    self._spool.remove(path)
                    continue
                kept_at = self._spool.path(path).stat().st_mtime_ns
                unrecorded.append((kept_at, path, Kept(association, path, Path(path).stem, now)))
        self._waiting += (kept for *_, kept in sorted(unrecorded, key=lambda each: each[:2]))
        self._waiting += (Ended(association, AssociationState.BROKEN, now) for association in associations)

    def step(self) -> float | None:
        """What fails to be written stays in line, and is tried again."""
        self._gathering, slices = False, False
        while self._waiting:
            self.loop.progressed()
            if isinstance(first := self._waiting[0], Ended):
                self._arrivals.end_association(first.association, first.state, first.at)
                self._waiting.popleft()
                self._on_end()
                continue
            front = takewhile(
                lambda each: isinstance(each, Kept), islice(self._waiting.copy(), _MOST_IN_A_COMMIT)
            )
            arrivals = self._identifier.identify([each for each in front if isinstance(each, Kept)])
            self._record(arrivals)
            slices = arrivals[-1].header.kind is Kind.CT
            if (
                slices
                and len(self._waiting) < _MOST_IN_A_COMMIT
                and not any(isinstance(each, Ended) for each in self._waiting.copy())
            ):
                break
        self._gathering = slices
        return _GATHER_SECONDS if slices else None

    def _record(self, arrivals: list[Arrival]) -> None:
        recorded = self._arrivals.record(arrivals)
        for _ in arrivals:
            self._waiting.popleft()
        for arrival, outcome in zip(arrivals, recorded, strict=True):
            if outcome.forwarded or (outcome.new and arrival.header.kind is Kind.RADIOGRAPH):
                self._on_work()
            if outcome.new and arrival.header.reason:
                log.info("stored, not read", reason=arrival.header.reason)
            elif not outcome.file_needed:
                self._spool.remove(arrival.path)
