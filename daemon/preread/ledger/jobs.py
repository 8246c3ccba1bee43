"""Jobs and their attempts."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from enum import IntEnum

from preread.ledger.database import Database
from preread.routing import Origin, Route, Router
from preread_inference.imaging.header import Kind

UNFINISHED = "('waiting', 'running')"


class Priority(IntEnum):
    """The lowest goes first."""

    URGENT = 0
    RADIOGRAPH = 1
    CT = 2
    LOW = 3


@dataclass(frozen=True)
class Source:
    """A radiograph or a CT series, as a job reads it."""

    series: int
    kind: Kind
    uid: str
    exposure_uid: str
    instances: tuple[int, ...]
    partial: bool = False
    """Retention has removed some of its slices."""


@dataclass(frozen=True)
class WaitingJob:
    id: int
    paths: tuple[str, ...]
    attempts_lost: int
    priority: int
    not_before: float
    deferred: tuple[str, ...]
    route: Route
    candidate: str | None


def add_job(
    db: sqlite3.Connection,
    source: Source,
    router: Router,
    now: float,
    *,
    not_before: float = 0,
    forced: bool = False,
) -> bool:
    """Returns False if the rules leave it nothing to do."""
    # Jobs of one source run in turn, and this one is not to wait for the shadow analyses of an older copy.
    db.execute(
        """UPDATE jobs SET state = 'cancelled', ended_at = ?
           WHERE source_uid = ? AND +state = 'waiting' AND deferred IS NOT NULL AND +series_id = ?""",
        [now, source.uid, source.series],
    )
    route, ordered_urgently = _route(db, source.series, router, now)
    urgency = route.priority or ("low" if route.shadow else "urgent" if ordered_urgently else "normal")
    usual = Priority.CT if source.kind is Kind.CT else Priority.RADIOGRAPH
    # Even with no analysis, a correction must withdraw what was sent for the other patient.
    needed = router.reads(route, source.kind) or bool(
        db.execute("SELECT 1 FROM jobs WHERE source_uid = ? AND +state != 'skipped'", [source.uid]).fetchone()
    )
    job = db.execute(
        """INSERT INTO jobs (series_id, kind, source_uid, exposure_uid, partial, not_before, forced, route,
               priority, created_at, state, ended_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)""",
        [
            *(
                source.series,
                source.kind,
                source.uid,
                source.exposure_uid,
                source.partial,
                not_before,
                forced,
            ),
            route.model_dump_json(exclude_defaults=True),
            {"urgent": Priority.URGENT, "normal": usual, "low": Priority.LOW}[urgency],
            *((now, "waiting", None) if needed else (now, "skipped", now)),
        ],
    ).lastrowid
    db.executemany("INSERT INTO job_instances VALUES (?, ?)", [(job, each) for each in source.instances])
    return needed


def _route(db: sqlite3.Connection, series: int, router: Router, now: float) -> tuple[Route, bool]:
    row = db.execute(
        "SELECT * FROM series LEFT JOIN fetches ON fetches.id = fetch_id WHERE series.id = ?", [series]
    ).fetchone()
    day = date.fromisoformat(row["study_date"]) if row["study_date"] else None
    route = router.route(Origin(row["sender"], row["station"], row["modality"], day), now)
    if row["fetch_id"]:
        route = route.model_copy(
            update={"fetched": True, "shadow": bool(row["shadow"]), "priority": row["priority"]}
        )
    return route, bool(row["urgent"])


def add_follow_up(
    db: sqlite3.Connection, after: int, analyses: Iterable[str], now: float, candidate: str | None = None
) -> None:
    """For the same images as the job `after`: analyses in shadow, or one by a candidate bundle."""
    job = db.execute(
        """INSERT INTO jobs (series_id, kind, source_uid, exposure_uid, partial, forced, route, state,
               created_at, priority, deferred, candidate)
           SELECT series_id, kind, source_uid, exposure_uid, partial, forced, route, 'waiting', ?, ?, ?, ?
           FROM jobs WHERE id = ?""",
        [now, Priority.LOW, json.dumps(list(analyses)), candidate, after],
    ).lastrowid
    copy_instances(db, after, job)


def copy_instances(db: sqlite3.Connection, of_job: int, to_job: int | None) -> None:
    db.execute(
        "INSERT INTO job_instances SELECT ?, instance_id FROM job_instances WHERE job_id = ?",
        [to_job, of_job],
    )


def paths_of(db: sqlite3.Connection, job: int) -> tuple[str, ...]:
    rows = db.execute(
        "SELECT path FROM job_instances JOIN instances ON id = instance_id WHERE job_id = ?", [job]
    )
    return tuple(path for (path,) in rows)


def cancel_early_job(db: sqlite3.Connection, series: int, now: float) -> bool:
    return bool(
        db.execute(
            f"""UPDATE jobs SET state = 'cancelled', ended_at = :now
                WHERE series_id = :series AND +state IN {UNFINISHED} AND not_before > :now""",
            {"series": series, "now": now},
        ).rowcount
    )


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def next_waiting(self, most_priority: int) -> WaitingJob | None:
        """The jobs of one source run in turn, so that each knows the last one's result.

        Only shadow analyses wait for later jobs too, and are waited for only once they run.
        """
        with self._database.transaction() as db:
            job = db.execute(
                """SELECT * FROM jobs job WHERE state = 'waiting' AND priority <= ? AND NOT EXISTS
                    (SELECT 1 FROM jobs WHERE source_uid = job.source_uid AND id != job.id
                     AND (+state = 'running' OR +state = 'waiting' AND deferred IS NULL
                          AND (id < job.id OR job.deferred IS NOT NULL)))
                    ORDER BY priority, id LIMIT 1""",
                [most_priority],
            ).fetchone()
            if job is None:
                return None
            return WaitingJob(
                id=job["id"],
                paths=paths_of(db, job["id"]),
                attempts_lost=job["attempts_lost"],
                priority=job["priority"],
                not_before=job["not_before"],
                deferred=tuple(json.loads(job["deferred"] or "[]")),
                route=Route.model_validate_json(job["route"]),
                candidate=job["candidate"],
            )

    def running(self) -> list[tuple[int, str, int, float]]:
        """Id, attempt, priority and `not_before` of each."""
        with self._database.transaction() as db:
            return list(
                map(
                    tuple,
                    db.execute("SELECT id, attempt, priority, not_before FROM jobs WHERE state = 'running'"),
                )
            )

    def count_unfinished(self) -> int:
        """Jobs, and what may become jobs."""
        with self._database.transaction() as db:
            (count,) = db.execute(
                f"""SELECT (SELECT COUNT(*) FROM jobs WHERE state IN {UNFINISHED})
                         + (SELECT COUNT(*) FROM series WHERE state = 'receiving')
                         + (SELECT COUNT(*) FROM associations WHERE state = 'open')"""
            ).fetchone()
            return int(count)

    def start(self, job: int, attempt: str) -> None:
        with self._database.transaction() as db:
            db.execute(
                "UPDATE jobs SET state = 'running', attempt = ? WHERE id = ? AND state = 'waiting'",
                [attempt, job],
            )

    def requeue(self, job: int, *, lost: bool) -> None:
        """A lost attempt counts against the job; one that a faulty worker handed back does not."""
        with self._database.transaction() as db:
            db.execute(
                """UPDATE jobs SET state = 'waiting', attempt = NULL, attempts_lost = attempts_lost + ?
                   WHERE id = ? AND state = 'running'""",
                [lost, job],
            )

    def park(self, job: int, now: float) -> None:
        with self._database.transaction() as db:
            db.execute("UPDATE jobs SET state = 'parked', ended_at = ? WHERE id = ?", [now, job])
