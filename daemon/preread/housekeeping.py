"""Remove what has had its time, and what a crash left behind."""

from collections.abc import Callable, Iterator

import structlog

from preread.config import Storage
from preread.ledger.retention import BATCH, Retention
from preread.spool import Spool

log = structlog.get_logger(__name__)

_HOUR, _DAY = 3600, 86400
_LONGEST_PAUSE_SECONDS = 60.0
# A file is written a moment before its row, so only an old one without a row is a stray.
_STRAY_AFTER_SECONDS = _HOUR


class Housekeeping:
    def __init__(
        self, settings: Storage, spool: Spool, retention: Retention, clock: Callable[[], float]
    ) -> None:
        self.settings, self._spool, self._retention, self._clock = settings, spool, retention, clock
        self._unchecked: Iterator[str] | None = None
        self._next_search_at = clock()

    def step(self) -> float:
        settings, retention, now = self.settings, self._retention, self._clock()
        removed = {
            "images": retention.forget_images(now - settings.images_hours * _HOUR, self._spool.remove),
            "results": retention.forget_result_objects(
                now - settings.results_days * _DAY, self._spool.remove
            ),
            "patients": retention.forget_patients(now - settings.patient_days * _DAY),
        }
        if any(removed.values()):
            log.info("retention", **removed)
        if self._remove_strays(now) or BATCH in removed.values():
            return 0.05
        return min(_LONGEST_PAUSE_SECONDS, max(1, settings.images_hours * _HOUR / 10))

    def _remove_strays(self, now: float) -> bool:
        """Once a day, a batch at a time. Returns whether there is more to look at."""
        if self._unchecked is None and now >= self._next_search_at:
            self._unchecked, self._next_search_at = (
                self._spool.entries(now - _STRAY_AFTER_SECONDS),
                now + _DAY,
            )
        for count, path in enumerate(self._unchecked or (), 1):
            if not self._retention.knows(path):
                # Set aside, not removed: a ledger that was restored from a backup does not know them either.
                log.warning("a file that the ledger does not know is set aside", path=path)
                self._spool.set_aside(path)
            if count == BATCH:
                return True
        self._unchecked = None
        self._spool.clear_aside(now - max(self.settings.images_hours * _HOUR, _DAY))
        return False
