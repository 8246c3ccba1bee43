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
        self.settings, self._arrivals, self._clock, self._on_job = settings, arrivals, clock, on_job
        self._due_at: dict[int, float] = {}

    def close_due(self) -> float | None:
        """Turn complete series into jobs. Returns the seconds until the next one is due."""
        # More slices only put a series off, so one that is not due needs no second look.
        receiving = self._arrivals.receiving()
        self._due_at = {each: at for each in receiving if (at := self._due_at.get(each, 0)) > self._clock()}
        for series in (self._arrivals.open_series(each) for each in receiving if each not in self._due_at):
            if any(visit.state is AssociationState.OPEN for visit in series.visits):
                continue
            quick, quiet_seconds = _can_be_trusted(series, self.settings), self.settings.quiet_seconds
            ended_at = max(visit.ended_at or 0 for visit in series.visits)
            due_at, now = (
                ended_at + (min(AFTER_RELEASE_SECONDS, quiet_seconds) if quick else quiet_seconds),
                self._clock(),
            )
            # The short wait is spent reading the series.
            if due_at > now and not quick:
                self._due_at[series.id] = due_at
            elif self._arrivals.complete(series, _sent_whole(series), now, due_at):
                log.info("series complete", series=series.id, gap=has_gap(series.positions_mm))
                self._on_job()
        return max(0, min(self._due_at.values()) - self._clock()) if self._due_at else None


def _can_be_trusted(series: OpenSeries, settings: Listen) -> bool:
    """Half a scan has no gap either, so the positions alone are not enough."""
    visit = series.visits[0]
    known = visit.sender in settings.whole_series_senders or visit.whole_series_seen >= TRUSTED_AFTER_SERIES
    return known and not visit.demoted and looks_whole(series)


def looks_whole(series: OpenSeries) -> bool:
    states = [visit.state for visit in series.visits]
    return states == [AssociationState.RELEASED] and not has_gap(series.positions_mm)


def _sent_whole(series: OpenSeries) -> bool | None:
    """None for a single slice, such as a bolus monitor, which proves nothing about its sender."""
    return looks_whole(series) if len(series.positions_mm) > 1 else None
