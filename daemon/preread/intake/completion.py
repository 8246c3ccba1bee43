"""When a CT series is complete: on evidence where there is some, and else after a quiet period."""

from collections.abc import Callable

import structlog

from preread.config import Listen
from preread.ledger.arrivals import Arrivals, AssociationState, OpenSeries
from preread_inference.imaging.spacing import has_gap

log = structlog.get_logger(__name__)

AFTER_RELEASE_SECONDS = 1.0
TRUSTED_AFTER_SERIES = 3


class Completion:
    def __init__(
        self, settings: Listen, arrivals: Arrivals, clock: Callable[[], float], on_job: Callable[[], None]
    ) -> None:
        self._settings, self._arrivals, self._clock, self._on_job = settings, arrivals, clock, on_job

    def close_due(self) -> float | None:
        """Turn complete series into jobs. Returns the seconds until the next one is due."""
        waits = []
        for series in self._arrivals.open_series():
            due_at, now = complete_at(series, self._settings), self._clock()
            if due_at is None:
                continue
            if due_at > now:
                waits.append(due_at - now)
            elif self._arrivals.complete(series, _sent_whole(series), now):
                log.info("series complete", series=series.id, gap=has_gap(series.positions_mm))
                self._on_job()
        return min(waits, default=None)


def complete_at(series: OpenSeries, settings: Listen) -> float | None:
    """None while an association that brought slices is open."""
    if any(visit.state is AssociationState.OPEN for visit in series.visits):
        return None
    visit = series.visits[0]
    known = visit.sender in settings.whole_series_senders or visit.whole_series_seen >= TRUSTED_AFTER_SERIES
    # Half a scan has no gap either, so the positions alone are not enough.
    quick = known and not visit.demoted and looks_whole(series)
    wait = min(AFTER_RELEASE_SECONDS, settings.quiet_seconds) if quick else settings.quiet_seconds
    return max(visit.ended_at or 0 for visit in series.visits) + wait


def looks_whole(series: OpenSeries) -> bool:
    states = [visit.state for visit in series.visits]
    return states == [AssociationState.RELEASED] and not has_gap(series.positions_mm)


def _sent_whole(series: OpenSeries) -> bool | None:
    """None for a single slice, such as a bolus monitor, which proves nothing about its sender."""
    return looks_whole(series) if len(series.positions_mm) > 1 else None
