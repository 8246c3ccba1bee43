"""Studies that were asked for, so that they are told from new ones when they come."""

import sqlite3

from preread.config import Urgency
from preread.ledger.database import Database

# For a command that dies while the PACS sends, and for a PACS that answers before it has sent.
_WHILE_MOVING_SECONDS, _AFTER_MOVE_SECONDS = 3600, 120


def fetch_of(db: sqlite3.Connection, study_uid: str, at: float) -> int | None:
    row = db.execute(
        "SELECT MAX(id) FROM fetches WHERE study_uid = ? AND ? BETWEEN started_at AND expected_until",
        [study_uid, at],
    ).fetchone()
    return int(row[0]) if row[0] else None


class Fetches:
    def __init__(self, database: Database) -> None:
        self._database = database

    def has_come(self, study_uid: str) -> bool:
        with self._database.transaction() as db:
            return bool(
                db.execute("SELECT 1 FROM fetches WHERE study_uid = ? AND complete", [study_uid]).fetchone()
            )

    def begin(self, study_uid: str, priority: Urgency, now: float, *, shadow: bool) -> int:
        with self._database.transaction() as db:
            (fetch,) = db.execute(
                """INSERT INTO fetches (study_uid, shadow, priority, started_at, expected_until)
                   VALUES (?, ?, ?, ?, ?) RETURNING id""",
                [study_uid, shadow, priority, now, now + _WHILE_MOVING_SECONDS],
            ).fetchone()
            return int(fetch)

    def end(self, fetch: int, now: float, *, complete: bool) -> None:
        with self._database.transaction() as db:
            db.execute(
                "UPDATE fetches SET expected_until = ?, complete = ? WHERE id = ?",
                [now + _AFTER_MOVE_SECONDS, complete, fetch],
            )

    def send_from_now_on(self, study_uid: str) -> bool:
        """Returns whether it was in shadow."""
        with self._database.transaction() as db:
            changed = db.execute(
                "UPDATE fetches SET shadow = FALSE WHERE study_uid = ? AND shadow", [study_uid]
            )
            return bool(changed.rowcount)
