"""Jobs and their attempts."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass

from preread.ledger.database import Database
from preread_inference.imaging.header import Kind

UNFINISHED = "('waiting', 'running')"
# Any series without `:wanted`. An empty one must not match the series that have no accession number.
WANTED = "(:wanted IS NULL OR NULLIF(:wanted, '') IN (study_uid, series_uid, accession_number, patient_id))"


@dataclass(frozen=True)
class WaitingJob:
    id: int
    paths: tuple[str, ...]
    attempts_lost: int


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
) -> None:
    job = db.execute(
        """INSERT INTO jobs (series_id, kind, source_uid, exposure_uid, partial, state, created_at)
           VALUES (?, ?, ?, ?, ?, 'waiting', ?)""",
        [series, kind, source_uid, exposure_uid, partial, now],
    ).lastrowid
    db.executemany("INSERT INTO job_instances VALUES (?, ?)", [(job, instance) for instance in instances])


class Jobs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def waiting(self, limit: int) -> list[WaitingJob]:
        """Radiographs first. The jobs of one source run in turn, so that each knows the last one's result."""
        with self._database.transaction() as db:
            jobs = db.execute(
                f"""SELECT id, attempts_lost FROM jobs job WHERE state = 'waiting' AND NOT EXISTS
                    (SELECT 1 FROM jobs WHERE source_uid = job.source_uid
                     AND id < job.id AND +state IN {UNFINISHED})
                    ORDER BY kind DESC, id LIMIT ?""",
                [limit],
            ).fetchall()
            paths = "SELECT path FROM job_instances JOIN instances ON id = instance_id WHERE job_id = ?"
            return [
                WaitingJob(job, tuple(path for (path,) in db.execute(paths, [job])), lost)
                for job, lost in jobs
            ]

    def running(self) -> dict[int, str]:
        """The attempt of each running job."""
        with self._database.transaction() as db:
            return dict(db.execute("SELECT id, attempt FROM jobs WHERE state = 'running'"))

    def count_unfinished(self) -> int:
        """Jobs, and series that will become jobs."""
        with self._database.transaction() as db:
            (count,) = db.execute(
                f"""SELECT (SELECT COUNT(*) FROM jobs WHERE state IN {UNFINISHED})
                         + (SELECT COUNT(*) FROM series WHERE state = 'receiving')"""
            ).fetchone()
            return int(count)

    def start(self, job: int, attempt: str) -> None:
        with self._database.transaction() as db:
            db.execute("UPDATE jobs SET state = 'running', attempt = ? WHERE id = ?", [attempt, job])

    def requeue(self, job: int, *, lost: bool) -> None:
        """A lost attempt counts against the job; one that a faulty worker handed back does not."""
        with self._database.transaction() as db:
            db.execute(
                """UPDATE jobs SET state = 'waiting', attempt = NULL, attempts_lost = attempts_lost + ?
                   WHERE id = ?""",
                [lost, job],
            )

    def park(self, job: int, now: float) -> None:
        with self._database.transaction() as db:
            db.execute("UPDATE jobs SET state = 'parked', ended_at = ? WHERE id = ?", [now, job])
