"""Objects on their way to each destination."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass

from preread.config import Destination
from preread.dispatch.messages import Reported
from preread.ledger.database import Database
from preread.ledger.jobs import UNFINISHED, WANTED
from preread.results.identity import Identity
from preread_inference.findings import Status

_LONGEST_WAIT_SECONDS = 60

# A newer copy of the source that is still being read may be a correction, so the result waits for it.
_SENDABLE = f"""FROM deliveries delivery
    JOIN results result ON result.id = result_id JOIN jobs job ON job.id = result.job_id
    WHERE delivery.state = 'pending' AND destination = :destination
    AND NOT EXISTS (SELECT 1 FROM jobs WHERE source_uid = job.source_uid AND +state IN {UNFINISHED}
                    AND deferred IS NULL)"""


@dataclass(frozen=True)
class Delivery:
    id: int
    path: str


def add(
    db: sqlite3.Connection, result: int, reported: Reported, destinations: Sequence[Destination], now: float
) -> None:
    for destination in destinations:
        kinds = [kind for kind in reported.objects if kind in destination.objects]
        # "Not analysed" is one object: the first kind that the destination takes.
        for kind in kinds if reported.status is Status.ANALYSED else kinds[:1]:
            db.execute(
                """INSERT INTO deliveries (result_id, destination, kind, sop_instance_uid, path,
                       state, due_at) VALUES (?, ?, ?, ?, ?, 'pending', ?)""",
                [
                    *(result, destination.name, kind),
                    *(Identity(reported.identity).instance_uid(kind), reported.objects[kind], now),
                ],
            )


def cancel(db: sqlite3.Connection, result: int, now: float) -> list[str]:
    """Returns the instance UIDs for which it is too late."""
    db.execute(
        "UPDATE deliveries SET state = 'cancelled', ended_at = ? WHERE result_id = ? AND state = 'pending'",
        [now, result],
    )
    delivered = "SELECT DISTINCT sop_instance_uid FROM deliveries WHERE result_id = ? AND state = 'delivered'"
    return [uid for (uid,) in db.execute(delivered, [result])]


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def next_due(self, destination: str, now: float) -> Delivery | None:
        with self._database.transaction() as db:
            row = db.execute(
                f"""SELECT delivery.id, path {_SENDABLE} AND due_at <= :now
                    ORDER BY due_at, delivery.id LIMIT 1""",
                {"destination": destination, "now": now},
            ).fetchone()
        return Delivery(*row) if row else None

    def next_due_at(self, destination: str) -> float | None:
        with self._database.transaction() as db:
            row = db.execute(
                f"SELECT due_at {_SENDABLE} ORDER BY due_at LIMIT 1", {"destination": destination}
            ).fetchone()
        return float(row["due_at"]) if row else None

    def count_pending(self) -> dict[str, int]:
        with self._database.transaction() as db:
            return dict(
                db.execute("SELECT destination, COUNT(*) FROM deliveries WHERE state = 'pending' GROUP BY 1")
            )

    def waiting(self, destination: str, wanted: str | None) -> list[int]:
        """`wanted` is a study or series UID, an accession number or a patient id."""
        with self._database.transaction() as db:
            rows = db.execute(
                f"""SELECT deliveries.id FROM deliveries JOIN results ON results.id = result_id
                   JOIN jobs ON jobs.id = job_id JOIN series ON series.id = series_id
                   WHERE deliveries.state = 'pending' AND destination = :destination
                   AND {WANTED}""",
                {"destination": destination, "wanted": wanted},
            )
            return [delivery for (delivery,) in rows]

    def drop(self, deliveries: Sequence[int], now: float) -> int:
        with self._database.transaction() as db:
            return db.executemany(
                "UPDATE deliveries SET state = 'dropped', ended_at = ? WHERE id = ? AND state = 'pending'",
                [(now, delivery) for delivery in deliveries],
            ).rowcount

    def delivered(self, delivery: Delivery, warning: str | None, now: float, sent_to: str = "") -> None:
        with self._database.transaction() as db:
            db.execute(
                """UPDATE deliveries SET state = 'delivered', ended_at = ?, answer = ?, sent_to = ?
                   WHERE id = ?""",
                [now, warning, sent_to, delivery.id],
            )

    def failed(self, delivery: Delivery, cause: str, now: float) -> None:
        """It stays pending for as long as it takes."""
        with self._database.transaction() as db:
            (failures,) = db.execute(
                "SELECT failures + 1 FROM deliveries WHERE id = ?", [delivery.id]
            ).fetchone()
            db.execute(
                "UPDATE deliveries SET failures = ?, answer = ?, due_at = ? WHERE id = ?",
                [failures, cause, now + backoff_seconds(failures), delivery.id],
            )


def backoff_seconds(failures: int) -> float:
    return float(min(2 ** min(failures - 1, 10), _LONGEST_WAIT_SECONDS))
