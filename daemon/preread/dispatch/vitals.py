"""A Celery worker's sign of life, to `status` and to systemd's watchdog."""

import multiprocessing
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import structlog

from preread import systemd
from preread.dispatch.carrier import Carrier, CarrierError
from preread.presence import BEAT_SECONDS, WorkerPresence

log = structlog.get_logger(__name__)

_LOADING_SECONDS, _DEAF_AFTER_SECONDS = 60, 60


class Vitals:
    """A worker that takes no job while jobs wait has lost its broker without noticing."""

    def __init__(
        self,
        presence: WorkerPresence,
        path: Path,
        broker: Carrier,
        timer: Callable[[], float] = time.monotonic,
    ) -> None:
        self._presence, self._path, self._broker, self._timer = presence, path, broker, timer
        # Shared with the processes that are forked from this one. No lock: one may be killed at any time.
        self._excused_until = multiprocessing.RawValue("d", timer() + _LOADING_SECONDS)

    def busy_for(self, seconds: float) -> None:
        self._excused_until.value = self._timer() + seconds

    def step(self) -> float:
        waiting = 0
        with suppress(CarrierError):  # a restart would not bring Redis back
            waiting = self._broker.backlog()
        if not waiting:
            self._excused_until.value = max(self._excused_until.value, self._timer())
        if self._timer() - self._excused_until.value < _DEAF_AFTER_SECONDS:
            self._presence.publish(self._path)
            systemd.notify(WATCHDOG=1)
        else:
            log.error("jobs wait and this worker takes none: restart it")
        return systemd.beat_seconds(BEAT_SECONDS)

    def end(self) -> None:
        with suppress(OSError):
            self._path.unlink()
