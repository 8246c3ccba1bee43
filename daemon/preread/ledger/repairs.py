"""What an operator can set going again."""

import sqlite3
from dataclasses import dataclass

from preread.ledger.arrivals import ct_source, film_source
from preread.ledger.backlog import STILL_PARKED, TO_REMOVE
from preread.ledger.database import Database
from preread.ledger.finding import is_wanted
from preread.ledger.jobs import UNFINISHED, Source, add_job
from preread.routing import Router
from preread_inference.imaging.header import Kind

# Reading the old copy again would pass for a correction back to the wrong patient.
_CORRECTED = """SELECT 1 FROM job_instances JOIN instances own ON own.id = instance_id
    JOIN instances later ON later.sop_instance_uid = own.sop_instance_uid AND later.id > own.id
    WHERE job_id = jobs.id AND later.series_id != own.series_id"""


@dataclass
class Retried:
    deliveries: int = 0
    jobs: int = 0
    images_gone: int = 0
    """Radiographs and series that would have to be sent again."""


def retry_deliveries(database: Database, wanted: str | None, destination: str | None, now: float) -> int:
    with database.transaction() as db:
        return db.execute(
            f"""UPDATE deliveries SET due_at = MIN(due_at, :now) WHERE id IN (
                    SELECT deliveries.id FROM deliveries JOIN series ON series.id = series_id
                    WHERE deliveries.state = 'pending' AND IFNULL(destination = :destination, TRUE)
                    AND {is_wanted(wanted)})""",
            {"wanted": wanted, "destination": destination, "now": now},
        ).rowcount


def retry_jobs(
    database: Database, router: Router, wanted: str | None, now: float, *, forced: bool
) -> Retried:
    """What is parked. Of a named study, also what failed or was skipped, or with `forced` all of it."""
    unread = """jobs.state IN ('parked', 'skipped')
                OR EXISTS (SELECT 1 FROM results WHERE job_id = jobs.id AND status = 'failed')"""
    latest = f"""jobs.id = (SELECT MAX(id) FROM jobs own WHERE source_uid = jobs.source_uid
                            AND +series_id = series.id AND candidate IS NULL) AND ({forced} OR {unread})"""
    retried = Retried()
    with database.transaction(exclusive=True) as db:
        for job in db.execute(
            f"""SELECT jobs.* FROM jobs JOIN series ON series.id = series_id
                WHERE {is_wanted(wanted)} AND {STILL_PARKED if wanted is None else latest}
                AND NOT EXISTS ({_CORRECTED}) AND series.state IS NOT 'receiving' AND NOT EXISTS (
                    SELECT 1 FROM jobs busy WHERE source_uid = jobs.source_uid AND +state IN {UNFINISHED}
                    AND deferred IS NULL)""",
            {"wanted": wanted},
        ).fetchall():
            if source := _whole_source(db, job):
                retried.jobs += add_job(db, source, router, now, forced=forced)
            else:
                retried.images_gone += 1
    return retried


def mark_removed(database: Database, wanted: str) -> int:
    with database.transaction() as db:
        return db.execute(
            f"""UPDATE deliveries SET state = 'removed'
                WHERE id IN (SELECT deliveries.id {TO_REMOVE} AND {is_wanted(wanted)})""",
            {"wanted": wanted},
        ).rowcount


def _whole_source(db: sqlite3.Connection, job: sqlite3.Row) -> Source | None:
    if job["kind"] == Kind.CT:
        return None if (source := ct_source(db, job["series_id"])).partial else source
    instance = db.execute(
        "SELECT instances.* FROM job_instances JOIN instances ON id = instance_id WHERE job_id = ?",
        [job["id"]],
    ).fetchone()
    return None if instance["kept_since"] is None else film_source(instance)
