"""Empty one destination's outbox. Each destination has its own courier, so a dead one holds up no other."""

from collections.abc import Callable

import structlog
from pydicom import dcmread, uid
from pynetdicom import build_context

from preread.config import Destination
from preread.delivery.store import Link, NotStoredError, UnreachableError, connect
from preread.ledger.outbox import Delivery, Outbox, backoff_seconds
from preread.loop import Loop
from preread.results.kinds import SOP_CLASSES
from preread.spool import Spool
from preread.tls import client_context

log = structlog.get_logger(__name__)

SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian]


class Courier:
    def __init__(
        self,
        ae_title: str,
        destination: Destination,
        spool: Spool,
        outbox: Outbox,
        clock: Callable[[], float],
    ) -> None:
        self._ae_title, self._destination = ae_title, destination
        self._spool, self._outbox, self._clock = spool, outbox, clock
        self._tls = client_context(destination.tls) if destination.tls else None
        self._failed_connections = 0
        self._paused_until = 0.0
        self.loop = Loop(f"courier {destination.name}", self.step)

    @property
    def busy(self) -> bool:
        """Whether something could be sent now."""
        return not self._failed_connections and self._next() is not None

    def step(self) -> float | None:
        if self._clock() >= self._paused_until:
            self._deliver_due()
        due_at = self._outbox.next_due_at(self._destination.name)
        return None if due_at is None else max(0.0, max(due_at, self._paused_until) - self._clock())

    def _deliver_due(self) -> None:
        if not (delivery := self._next()):
            return
        contexts = [build_context(sop_class, [*SYNTAXES]) for sop_class in SOP_CLASSES.values()]
        try:
            with connect(self._ae_title, self._destination, contexts, self._tls) as link:
                # Asked again, because a correction may have come while we were connecting.
                while delivery := self._next():
                    self._deliver(link, delivery)
                    self._failed_connections = 0
        except UnreachableError as error:
            self._failed_connections += 1
            self._paused_until = self._clock() + backoff_seconds(self._failed_connections)
            if delivery:
                self._failed(delivery, str(error))

    def _next(self) -> Delivery | None:
        return None if self.loop.stopping else self._outbox.next_due(self._destination.name, self._clock())

    def _deliver(self, link: Link, delivery: Delivery) -> None:
        try:
            warning = link.store(dcmread(self._spool.path(delivery.path)))
        except UnreachableError:
            raise
        except (NotStoredError, OSError) as error:
            self._failed(delivery, str(error))
            return
        except Exception:  # pydicom raises many kinds, and one bad file must not hold up the rest
            self._failed(delivery, "the result's file in the spool is damaged")
            return
        place = self._destination
        self._outbox.delivered(
            delivery, warning, self._clock(), f"{place.ae_title}@{place.host}:{place.port}"
        )
        log.info(
            "delivered", destination=self._destination.name, delivery=delivery.id, answer=warning or "success"
        )

    def _failed(self, delivery: Delivery, cause: str) -> None:
        self._outbox.failed(delivery, cause, self._clock())
        log.warning(
            "not delivered; will retry", destination=self._destination.name, delivery=delivery.id, cause=cause
        )
