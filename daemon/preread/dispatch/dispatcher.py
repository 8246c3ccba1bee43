"""Start attempts, watch their leases, and commit the first valid outcome."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import structlog

from preread import metrics
from preread.config import Queue
from preread.dispatch.attempt import Attempt
from preread.dispatch.carrier import Carrier, CarrierError
from preread.dispatch.messages import Job, Outcome
from preread.ledger.jobs import Jobs, Priority, WaitingJob
from preread.ledger.results import Results
from preread.spool import Spool

log = structlog.get_logger(__name__)

_POLL_SECONDS = 0.02
_STALLED_POLL_SECONDS = 0.25
_OFFER_AGAIN_SECONDS = 2.0


@dataclass(frozen=True)
class Plan:
    """What every job is to do."""

    bundles: dict[str, str]
    send: tuple[str, ...]
    candidates: dict[str, str] = field(default_factory=dict)


@dataclass
class _Lease:
    attempt: Attempt
    job: Job | None
    """None for an attempt that an earlier gateway started."""
    priority: int
    not_before: float
    renewed_at: float
    finished: bool = False
    """Its outcome is there, and waits for its time."""
    heartbeat: bytes | None = None


class Dispatcher:
    def __init__(
        self,
        settings: Queue,
        plan: Plan,
        spool: Spool,
        jobs: Jobs,
        results: Results,
        carrier: Carrier,
        clock: Callable[[], float],
        on_end: Callable[[], None],
        timer: Callable[[], float] = time.monotonic,
    ) -> None:
        self._settings, self.plan, self._spool = settings, plan, spool
        self._jobs, self._results, self._carrier = jobs, results, carrier
        self._clock, self._timer, self._on_end = clock, timer, on_end
        self._leases = {
            job: _Lease(Attempt(spool, name), None, priority, not_before, timer())
            for job, name, priority, not_before in jobs.running()
        }
        self._unsent: list[Job] = []
        self._offered_at = self._progress_at = timer()
        self.broker_is_down = False
        self.draining = False
        """No further job is started."""

    @property
    def busy(self) -> bool:
        """Whether a worker has begun a job that has not been committed."""
        return any(lease.attempt.heartbeat() is not None for lease in list(self._leases.values()))

    @property
    def stalled(self) -> bool:
        """Whether jobs are out, and for longer than any may take, none has begun or ended."""
        limit = self._settings.job_timeout_seconds + 3 * self._settings.lease_seconds
        return bool(self._leases) and self._timer() - self._progress_at > limit

    def step(self) -> float | None:
        for job_id, lease in list(self._leases.items()):
            if self._has_ended(job_id, lease):
                del self._leases[job_id]
                self._progress_at = self._timer()
                self._on_end()
        while not self.draining and (waiting := self._jobs.next_waiting(self._least_urgent_with_room())):
            self._start(waiting)
        self._offer()
        if not self._leases:
            return None
        return (
            _POLL_SECONDS
            if self._timer() - self._progress_at < self._settings.lease_seconds
            else _STALLED_POLL_SECONDS
        )

    def _least_urgent_with_room(self) -> int:
        """A job competes for room only with those that are as urgent: the carrier lets it pass the rest."""
        out = sorted(lease.priority for lease in self._leases.values() if not lease.finished)
        return out[self._carrier.capacity - 1] - 1 if len(out) >= self._carrier.capacity else max(Priority)

    def _has_ended(self, job_id: int, lease: _Lease) -> bool:
        early = self._clock() < lease.not_before
        if lease.finished and early:
            return False
        try:
            outcome = lease.attempt.outcome()
        except ValueError:
            return self._requeue(job_id, lease, "its outcome is not valid", lost=True)
        if outcome and early:
            lease.finished, lease.heartbeat = True, b""
            return False
        if outcome:
            self._commit(job_id, lease, outcome)
            return True
        heartbeat = lease.attempt.heartbeat()
        if lease.attempt.handed_back or (heartbeat is None and lease.job is None):
            return self._requeue(job_id, lease, "no worker holds it", lost=False)
        if heartbeat is None or heartbeat != lease.heartbeat:
            lease.heartbeat, lease.renewed_at = heartbeat, self._timer()
        elif self._timer() - lease.renewed_at > self._settings.lease_seconds:
            return self._requeue(job_id, lease, "its worker was lost", lost=True)
        return False

    def _requeue(self, job_id: int, lease: _Lease, cause: str, *, lost: bool) -> bool:
        log.warning("job goes back to the queue", job=job_id, cause=cause)
        self._jobs.requeue(job_id, lost=lost)
        metrics.ATTEMPTS_LOST.inc(lost)
        lease.attempt.discard()
        return True

    def _commit(self, job_id: int, lease: _Lease, outcome: Outcome) -> None:
        now = self._clock()
        commit = self._results.commit(job_id, lease.attempt.name, outcome, now, self.plan.candidates)
        if not (commit and commit.keeps_files):
            lease.attempt.discard()
        if not commit:
            return
        metrics.JOB_SECONDS.labels(commit.kind).observe(outcome.seconds)
        waited = max(0, now - commit.created_at - outcome.seconds)
        metrics.JOB_WAIT_SECONDS.labels(Priority(lease.priority).name.lower()).observe(waited)
        for result in () if lease.job and lease.job.on_trial else outcome.results:
            metrics.RESULTS.labels(result.analysis or "none", result.status).inc()
        readings = [
            " ".join(filter(None, (result.analysis, result.status, result.summary.get("reason"))))
            for result in outcome.results
        ]
        log.info(
            "job parked" if outcome.gave_up else "job done",
            job=job_id,
            issued=commit.issued,
            readings=readings,
        )
        if commit.to_remove:
            log.warning(
                "identifiers were corrected: remove these objects from the PACS", uids=commit.to_remove
            )

    def _start(self, waiting: WaitingJob) -> None:
        if waiting.attempts_lost > self._settings.max_attempts:
            log.error("job parked: not even its notice could be written", job=waiting.id)
            self._jobs.park(waiting.id, self._clock())
            self._on_end()
            return
        attempt, plan, route = Attempt.create(self._spool, waiting.id), self.plan, waiting.route
        job = Job(
            id=waiting.id,
            attempt=attempt.name,
            paths=waiting.paths,
            bundles=plan.bundles | ({waiting.deferred[0]: waiting.candidate} if waiting.candidate else {}),
            send=() if route.shadow else tuple(filter(route.has_analysis, plan.send)),
            skip=tuple(name for name in plan.bundles if not route.has_analysis(name)),
            on_trial=bool(waiting.candidate),
            deferred=waiting.deferred,
            priority=waiting.priority,
            history=self._results.history(waiting.id),
            lease_seconds=self._settings.lease_seconds,
            timeout_seconds=self._settings.job_timeout_seconds,
            give_up=waiting.attempts_lost == self._settings.max_attempts,
        )
        try:
            self._jobs.start(job.id, attempt.name)
        except Exception:
            attempt.discard()
            raise
        self._leases[job.id] = _Lease(attempt, job, job.priority, waiting.not_before, self._timer())
        self._unsent.append(job)
        self._progress_at = self._timer()

    def _offer(self) -> None:
        """Send new jobs. Now and then, send again those that are neither claimed nor in the carrier."""
        jobs, self._unsent = self._unsent, []
        unclaimed = [lease.job for lease in self._leases.values() if lease.job and lease.heartbeat is None]
        try:
            if len(unclaimed) == len(jobs) and not self.broker_is_down:
                self._offered_at = self._timer()
            elif self._timer() - self._offered_at >= _OFFER_AGAIN_SECONDS:
                self._offered_at = self._timer()
                if self._carrier.backlog() < len(unclaimed) - len(jobs):
                    jobs = unclaimed
                if self.broker_is_down:
                    log.info("the broker is back")
                self.broker_is_down = False
            for job in [] if self.broker_is_down else jobs:
                self._carrier.send(job)
        except CarrierError as error:
            if not self.broker_is_down:
                log.warning("cannot reach the broker; jobs wait in the ledger", cause=str(error))
            self.broker_is_down, self._offered_at = True, self._timer()
