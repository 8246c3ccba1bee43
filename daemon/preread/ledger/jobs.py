"""Jobs and their attempts."""

import json
import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

from preread.ledger.database import Database
from preread_inference.imaging.header import Kind

UNFINISHED = "('waiting', 'running')"
# Any series without `:wanted`. An empty one must not match the series that have no accession number.
WANTED = "(:wanted IS NULL OR NULLIF(:wanted, '') IN (study_uid, series_uid, accession_number, patient_id))"


class Priority(IntEnum):
    """The lowest goes first."""

    URGENT = 0
    RADIOGRAPH = 1
    CT = 2
    SHADOW = 3


@dataclass(frozen=True)
class WaitingJob:
    id: int
    paths: tuple[str, ...]
    attempts_lost: int
    priority: int
    not_before: float
    deferred: tuple[str, ...]


def add_job(
    db: sqlite3.Connection,
    series: int,
    kind: Kind,
    source_uid: str,
    exposure_uid: str,
    instances: Iterable[int],
    now: float,
    *,
    partial: bool = False,
    not_before: float = 0,
) -> None:
    # Jobs of one source run in turn, and this one is not to wait for the shadow analyses of an older copy.
    db.execute(
        """UPDATE jobs SET state = 'cancelled', ended_at = ?
           WHERE source_uid = ? AND +state = 'waiting' AND deferred IS NOT NULL AND +series_id = ?""",
        [now, source_uid, series],
    )
    usual = Priority.CT if kind is Kind.CT else Priority.RADIOGRAPH
    job = db.execute(
        """INSERT INTO jobs (series_id, kind, source_uid, exposure_uid, partial, not_before, state,
               created_at, priority)
           SELECT id, ?, ?, ?, ?, ?, 'waiting', ?, IIF(urgent, ?, ?) FROM series WHERE id = ?""",
        [kind, source_uid, exposure_uid, partial, not_before, now, Priority.URGENT, usual, series],
    ).lastrowid
    db.executemany("INSERT INTO job_instances VALUES (?, ?)", [(job, instance) for instance in instances])


def add_shadow_job(db: sqlite3.Connection, after: int, analyses: Iterable[str], now: float) -> None:
    """For the same images as the job `after`."""
    job = db.execute(
        """INSERT INTO jobs (series_id, kind, source_uid, exposure_uid, partial, state, created_at, priority,
               deferred)
           SELECT series_id, kind, source_uid, exposure_uid, partial, 'waiting', ?, ?, ?
           FROM jobs WHERE id = ?""",
        [now, Priority.SHADOW, json.dumps(list(analyses)), after],
    ).lastrowid
    db.execute(
        "INSERT INTO job_instances SELECT ?, instance_id FROM job_instances WHERE job_id = ?", [job, after]
    )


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
            rows = db.execute(
                "SELECT path FROM job_instances JOIN instances ON id = instance_id WHERE job_id = ?",
                [job["id"]],
            )
            paths, deferred = tuple(path for (path,) in rows), tuple(json.loads(job["deferred"] or "[]"))
            return WaitingJob(
                job["id"], paths, job["attempts_lost"], job["priority"], job["not_before"], deferred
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
