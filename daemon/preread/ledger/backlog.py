"""What waits, and what needs someone. Each query reads only such rows, however long the ledger is."""

from dataclasses import dataclass
from typing import Any

from preread.ledger.database import Database
from preread.ledger.jobs import Priority

# Until it is tried again, or retention has removed its images.
STILL_PARKED = """jobs.state = 'parked' AND jobs.candidate IS NULL
    AND NOT EXISTS (SELECT 1 FROM jobs later WHERE source_uid = jobs.source_uid AND later.id > jobs.id)
    AND EXISTS (SELECT 1 FROM job_instances JOIN instances ON id = instance_id
                WHERE job_id = jobs.id AND kept_since IS NOT NULL)"""
TO_REMOVE = """FROM results INDEXED BY results_withdrawn CROSS JOIN deliveries ON result_id = results.id
    CROSS JOIN series ON series.id = deliveries.series_id
    WHERE results.state = 'withdrawn' AND +deliveries.state = 'delivered' AND sop_instance_uid IS NOT NULL"""
_STUDY = "series.id AS series_id, study_uid, accession_number"
_MOST_LISTED = 200

Row = dict[str, Any]


@dataclass(frozen=True)
class Waiting:
    count: int = 0
    since: float | None = None


@dataclass(frozen=True)
class Undelivered(Waiting):
    held: int = 0
    failing: int = 0
    last_answer: str | None = None


@dataclass(frozen=True)
class Backlog:
    receiving: int
    running: int
    waiting: dict[str, Waiting]
    """By priority."""
    undelivered: dict[str, Undelivered]
    parked: list[Row]
    to_remove: list[Row]
    to_review: int


def backlog(database: Database) -> Backlog:
    with database.transaction() as db:
        jobs = db.execute(
            "SELECT priority, COUNT(*), MIN(created_at) FROM jobs WHERE state = 'waiting' GROUP BY 1"
        ).fetchall()
        outboxes = db.execute(
            """SELECT destination, COUNT(*), MIN(created_at), SUM(held), SUM(failures AND NOT held),
                   (SELECT answer FROM deliveries WHERE destination = own.destination AND state = 'pending'
                    AND failures ORDER BY held, due_at DESC LIMIT 1)
               FROM deliveries own WHERE state = 'pending' GROUP BY 1"""
        ).fetchall()
        receiving, running, to_review = db.execute(
            """SELECT (SELECT COUNT(*) FROM series WHERE state = 'receiving'),
                   (SELECT COUNT(*) FROM jobs WHERE state = 'running'),
                   (SELECT COUNT(*) FROM results WHERE queued)"""
        ).fetchone()
        parked = db.execute(
            f"SELECT {_STUDY} FROM jobs JOIN series ON series.id = series_id WHERE {STILL_PARKED}"
        )
        to_remove = db.execute(f"SELECT {_STUDY}, destination, sop_instance_uid {TO_REMOVE}")
        return Backlog(
            receiving=receiving,
            running=running,
            waiting={priority.name.lower(): Waiting() for priority in Priority}
            | {Priority(priority).name.lower(): Waiting(*rest) for priority, *rest in jobs},
            undelivered={name: Undelivered(*rest) for name, *rest in outboxes},
            parked=list(map(dict, parked)),
            to_remove=list(map(dict, to_remove)),
            to_review=to_review,
        )


def undelivered_studies(database: Database) -> list[Row]:
    """The oldest, with those that have failed first."""
    with database.transaction() as db:
        rows = db.execute(
            f"""SELECT {_STUDY}, destination, COUNT(*) AS objects, MIN(created_at) AS since,
                    MAX(failures) AS failures, MAX(held) AS held, MAX(answer) AS answer
                FROM deliveries INDEXED BY deliveries_due JOIN series ON series.id = series_id
                WHERE deliveries.state = 'pending' GROUP BY study_uid, owner_digest, destination
                ORDER BY MAX(failures) = 0, since LIMIT {_MOST_LISTED}"""
        )
        return list(map(dict, rows))
