"""Empty one destination's outbox. Each destination has its own courier, so a dead one holds up no other."""

from collections.abc import Callable

import structlog

from preread import metrics
from preread.config import AnyDestination, Archive
from preread.delivery.channel import NotStoredError, Parcel, UnreachableError, channel_to
from preread.ledger.outbox import ORIGINAL, Delivery, Outbox, backoff_seconds
from preread.loop import Loop
from preread.spool import Spool

log = structlog.get_logger(__name__)

# Long enough to span a backlog's gaps. Some archives show an object only once its association has ended.
LINGER_SECONDS = 1.0
HELD = "held until the destination has the study"


class Courier:
    def __init__(
        self,
        ae_title: str,
        destination: AnyDestination,
        spool: Spool,
        outbox: Outbox,
        clock: Callable[[], float],
    ) -> None:
        self.destination, self._channel = destination, channel_to(destination, ae_title)
        self._holds = isinstance(destination, Archive) and destination.hold_until_found
        self._spool, self._outbox, self._clock = spool, outbox, clock
        self._failed_connections = 0
        self._paused_until = 0.0
        self._close_at: float | None = None
        self._study_found = ""
        patience_seconds = 900 + 4 * destination.timeout_seconds
        self.loop = Loop(f"courier {destination.name}", self.step, patience_seconds, self._channel.close)
        for outcome in ("delivered", "failed"):
            metrics.DELIVERIES.labels(destination.name, outcome)

    @property
    def busy(self) -> bool:
        """Whether something could be sent now."""
        return not self._failed_connections and self._next() is not None

    def resume(self) -> None:
        self._paused_until = 0
        self.loop.wake()

    def step(self) -> float | None:
        while self._clock() >= self._paused_until and (delivery := self._next()):
            self._close_at = self._clock() + LINGER_SECONDS
            self._attempt(delivery)
            self.loop.progressed()
        if self._close_at is not None and self._clock() >= self._close_at:
            self._close()
        due_at = self._outbox.next_due_at(self.destination.name)
        times = [at for at in (due_at and max(due_at, self._paused_until), self._close_at) if at is not None]
        return max(0.0, min(times) - self._clock()) if times else None

    def _close(self) -> None:
        self._channel.close()
        self._close_at, self._study_found = None, ""

    def _next(self) -> Delivery | None:
        return None if self.loop.stopping else self._outbox.next_due(self.destination.name, self._clock())

    def _attempt(self, delivery: Delivery) -> None:
        parcel: Parcel = self._spool.path(delivery.path) if delivery.path else self._outbox.event(delivery)
        try:
            self._channel.prepare(parcel)
            held = self._holds and delivery.kind != ORIGINAL and not self._has_study(delivery.study_uid)
        except Exception as error:
            return self._failed(delivery, error)
        if held:
            return self._outbox.failed(delivery, HELD, self._clock(), held=True)
        # Asked again, because a correction may have come while we were connecting.
        if self._next() != delivery:
            return None
        try:
            warning = self._channel.send(parcel)
        except Exception as error:
            return self._failed(delivery, error)
        name, now, self._failed_connections = self.destination.name, self._clock(), 0
        self._outbox.delivered(delivery, warning, now, self.destination.address)
        metrics.DELIVERIES.labels(name, "delivered").inc()
        metrics.DELIVERY_SECONDS.labels(name).observe(now - delivery.created_at)
        log.info("delivered", destination=name, delivery=delivery.id, answer=warning or "success")
        return None

    def _has_study(self, study_uid: str) -> bool:
        if study_uid != self._study_found and self._channel.has_study(study_uid):
            self._study_found = study_uid
        return study_uid == self._study_found

    def _failed(self, delivery: Delivery, error: Exception) -> None:
        # pydicom raises many kinds, which may quote a header, and one bad file must not hold up the rest.
        known = isinstance(error, NotStoredError) or (isinstance(error, OSError) and error.errno)
        cause, name = str(error) if known else "its file in the spool is damaged", self.destination.name
        if isinstance(error, UnreachableError):
            self._close()
            self._failed_connections += 1
            self._paused_until = self._clock() + backoff_seconds(self._failed_connections)
        self._outbox.failed(delivery, cause, self._clock())
        metrics.DELIVERIES.labels(name, "failed").inc()
        log.warning("not delivered; will retry", destination=name, delivery=delivery.id, cause=cause)
