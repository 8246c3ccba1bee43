"""What is on its way to each destination: results, forwarded originals, and webhook events."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from preread.config import AnyDestination, Webhook
from preread.dispatch.messages import Reported
from preread.ledger.database import Database
from preread.ledger.finding import is_wanted
from preread.ledger.jobs import UNFINISHED
from preread.results.identity import Identity
from preread_inference.findings import Status

ORIGINAL, FINDINGS, WITHDRAWAL = "original", "findings", "withdrawal"
_LONGEST_WAIT_SECONDS = 60
# What comes back this soon and unchanged is the destination's echo, which would go round for ever.
_ECHO_SECONDS = 600

# A newer copy of the source that is still being read may be a correction, so the result waits for it.
_SENDABLE = f"""FROM deliveries delivery JOIN series ON series.id = delivery.series_id
    LEFT JOIN results result ON result.id = result_id LEFT JOIN jobs job ON job.id = result.job_id
    WHERE delivery.state = 'pending' AND destination = :destination
    AND NOT EXISTS (SELECT 1 FROM jobs WHERE source_uid = job.source_uid AND +state IN {UNFINISHED}
                    AND deferred IS NULL)"""
_ADD = """INSERT INTO deliveries (series_id, result_id, instance_id, destination, kind, sop_instance_uid,
    path, state, created_at, due_at) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, 'pending', ?8, ?8)"""


@dataclass(frozen=True)
class Delivery:
    id: int
    kind: str
    path: str
    """Empty for a webhook's event."""
    study_uid: str
    created_at: float


def add(
    db: sqlite3.Connection,
    series: int,
    result: int,
    reported: Reported,
    destinations: Sequence[AnyDestination],
    now: float,
) -> None:
    for destination in destinations:
        if isinstance(destination, Webhook):
            db.execute(_ADD, [series, result, None, destination.name, FINDINGS, None, None, now])
            continue
        kinds = [kind for kind in reported.objects if kind in destination.objects]
        # "Not analysed" is one object: the first kind that the destination takes.
        for kind in kinds if reported.status is Status.ANALYSED else kinds[:1]:
            uid = Identity(reported.identity).instance_uid(kind)
            db.execute(_ADD, [series, result, None, destination.name, kind, uid, reported.objects[kind], now])


def forward(db: sqlite3.Connection, instance: sqlite3.Row, destination: str, now: float) -> None:
    row = [instance["series_id"], None, instance["id"], destination, ORIGINAL, instance["sop_instance_uid"]]
    db.execute(_ADD, [*row, instance["path"], now])


def was_just_forwarded(db: sqlite3.Connection, instance: int, destination: str, now: float) -> bool:
    return bool(
        db.execute(
            """SELECT 1 FROM deliveries WHERE instance_id = ? AND +destination = ?
               AND (state = 'pending' OR state = 'delivered' AND ended_at > ?)""",
            [instance, destination, now - _ECHO_SECONDS],
        ).fetchone()
    )


def cancel(db: sqlite3.Connection, result: int, now: float) -> list[str]:
    """Returns the instance UIDs for which it is too late."""
    db.execute(
        """UPDATE deliveries SET state = 'cancelled', ended_at = ?
           WHERE result_id = ? AND +state = 'pending' AND kind != ?""",
        [now, result, WITHDRAWAL],
    )
    delivered = "SELECT DISTINCT sop_instance_uid FROM deliveries WHERE result_id = ? AND state = 'delivered'"
    return [uid for (uid,) in db.execute(delivered, [result]) if uid]


def announce_withdrawal(db: sqlite3.Connection, result: int, now: float) -> None:
    """Also to a webhook whose event was cancelled: it may have been on its way."""
    for series, destination in db.execute(
        "SELECT series_id, destination FROM deliveries WHERE result_id = ? AND kind = ?", [result, FINDINGS]
    ).fetchall():
        db.execute(_ADD, [series, result, None, destination, WITHDRAWAL, None, None, now])


class Outbox:
    def __init__(self, database: Database) -> None:
        self._database = database

    def next_due(self, destination: str, now: float) -> Delivery | None:
        with self._database.transaction() as db:
            row = db.execute(
                f"""SELECT delivery.id, delivery.kind, IFNULL(path, ''), study_uid, delivery.created_at
                    {_SENDABLE} AND due_at <= :now ORDER BY due_at, delivery.id LIMIT 1""",
                {"destination": destination, "now": now},
            ).fetchone()
        return Delivery(*row) if row else None

    def next_due_at(self, destination: str) -> float | None:
        with self._database.transaction() as db:
            row = db.execute(
                f"SELECT due_at {_SENDABLE} ORDER BY due_at LIMIT 1", {"destination": destination}
            ).fetchone()
        return float(row["due_at"]) if row else None

    def event(self, delivery: Delivery) -> dict[str, Any]:
        """What a webhook is told."""
        with self._database.transaction() as db:
            row = db.execute(
                """SELECT identity AS result_id, revision, study_uid, series_uid, source_uid,
                       accession_number, patient_id, summary
                   FROM deliveries JOIN results ON results.id = result_id JOIN jobs ON jobs.id = job_id
                   JOIN series ON series.id = jobs.series_id WHERE deliveries.id = ?""",
                [delivery.id],
            ).fetchone()
        about = dict(row)
        summary = json.loads(about.pop("summary"))
        said = summary if delivery.kind == FINDINGS else {"analysis": summary["analysis"]}
        return {"event": delivery.kind, **about, **said}

    def count_pending(self) -> dict[str, int]:
        with self._database.transaction() as db:
            return dict(
                db.execute("SELECT destination, COUNT(*) FROM deliveries WHERE state = 'pending' GROUP BY 1")
            )

    def waiting(self, destination: str, wanted: str | None) -> dict[int, str]:
        """The kind of each."""
        with self._database.transaction() as db:
            return dict(
                db.execute(
                    f"""SELECT deliveries.id, kind FROM deliveries JOIN series ON series.id = series_id
                        WHERE deliveries.state = 'pending' AND destination = :destination
                        AND {is_wanted(wanted)}""",
                    {"destination": destination, "wanted": wanted},
                )
            )

    def drop(self, deliveries: Sequence[int], now: float) -> int:
        with self._database.transaction() as db:
            return db.executemany(
                "UPDATE deliveries SET state = 'dropped', ended_at = ? WHERE id = ? AND state = 'pending'",
                [(now, delivery) for delivery in deliveries],
            ).rowcount

    def delivered(self, delivery: Delivery, warning: str | None, now: float, sent_to: str = "") -> None:
        with self._database.transaction() as db:
            db.execute(
                """UPDATE deliveries SET state = 'delivered', ended_at = ?, answer = ?, sent_to = ?,
                   held = FALSE WHERE id = ?""",
                [now, warning, sent_to, delivery.id],
            )

    def failed(self, delivery: Delivery, cause: str, now: float, *, held: bool = False) -> None:
        """It stays pending for as long as it takes."""
        with self._database.transaction() as db:
            (failures,) = db.execute(
                "SELECT failures + 1 FROM deliveries WHERE id = ?", [delivery.id]
            ).fetchone()
            db.execute(
                "UPDATE deliveries SET failures = ?, answer = ?, due_at = ?, held = ? WHERE id = ?",
                [failures, cause, now + backoff_seconds(failures), held, delivery.id],
            )


def backoff_seconds(failures: int) -> float:
    return float(min(2 ** min(failures - 1, 10), _LONGEST_WAIT_SECONDS))
