"""All that the ledger knows of a study, for `explain` and the console."""

import json
import sqlite3
from dataclasses import dataclass
from typing import Any

from preread.ledger.audit import Entry, events_of
from preread.ledger.database import Database
from preread.ledger.finding import is_wanted
from preread.routing import Route

Row = dict[str, Any]

_PREFIXED = """
    SELECT id FROM (SELECT id FROM series WHERE accession_number LIKE :prefix ESCAPE '\\' LIMIT 500)
    UNION SELECT id FROM (SELECT id FROM series WHERE patient_id LIKE :prefix ESCAPE '\\' LIMIT 500)"""
_LATEST = """SELECT MAX(id) FROM series other
    WHERE study_uid = series.study_uid AND owner_digest = series.owner_digest"""
_SAME_STUDY = """SELECT other.* FROM series own JOIN series other USING (study_uid, owner_digest)
    WHERE own.id = ? ORDER BY other.id"""


@dataclass(frozen=True)
class SeriesRecord:
    row: Row
    objects: dict[str | None, int]
    """By the reason why they are not read."""
    jobs: list[Row]
    results: list[Row]
    deliveries: list[Row]
    reviews: list[Row]
    images_kept: bool
    received_at: float

    def route(self, job_id: int) -> Route:
        return Route.model_validate_json(next(job["route"] for job in self.jobs if job["id"] == job_id))


class Studies:
    """A study is the series that share a study UID and a patient. The id of any of them names it."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def find(
        self, wanted: str | None, most: int, before: int | None = None, *, prefix: bool = False
    ) -> list[int]:
        """The latest series of each, newest first."""
        found = is_wanted(wanted) + f" OR series.id IN ({_PREFIXED})" * bool(prefix and wanted)
        start = "".join(f"\\{each}" if each in "\\%_" else each for each in (wanted or "").strip())
        with self._database.transaction() as db:
            rows = db.execute(
                f"SELECT id FROM series WHERE id < :before AND id = ({_LATEST}) ORDER BY id DESC LIMIT :most"
                if wanted is None
                else f"""SELECT DISTINCT ({_LATEST}) AS own FROM series WHERE ({found}) AND own < :before
                         ORDER BY own DESC LIMIT :most""",
                {"wanted": wanted, "prefix": f"{start}%", "most": most, "before": before or 2**62},
            )
            return [series for (series,) in rows]

    def series(self, study: int) -> list[SeriesRecord]:
        with self._database.transaction() as db:
            return [_record(db, row) for row in db.execute(_SAME_STUDY, [study]).fetchall()]

    def events(self, study: int) -> list[Entry]:
        with self._database.transaction() as db:
            events = [
                event for row in db.execute(_SAME_STUDY, [study]).fetchall() for event in events_of(db, row)
            ]
        return sorted(events, key=lambda event: event["at"])

    def picture(self, result: int) -> tuple[int, str] | None:
        """With its series."""
        with self._database.transaction() as db:
            row = db.execute(
                """SELECT series_id, picture FROM results JOIN jobs ON jobs.id = job_id
                   WHERE results.id = ? AND picture IS NOT NULL AND attempt IS NOT NULL""",
                [result],
            ).fetchone()
        return (row[0], row[1]) if row else None


def _record(db: sqlite3.Connection, series: sqlite3.Row) -> SeriesRecord:
    def rows(query: str) -> list[Row]:
        return list(map(dict, db.execute(query, [series["id"]])))

    groups = rows(
        """SELECT reason_not_read, COUNT(DISTINCT sop_instance_uid) AS count, COUNT(kept_since) AS kept,
               MAX(received_at) AS at FROM instances WHERE series_id = ? GROUP BY 1"""
    )
    results = rows(
        """SELECT results.*, source_uid, attempt IS NOT NULL AND picture IS NOT NULL AS has_picture
           FROM jobs JOIN results ON job_id = jobs.id WHERE series_id = ? ORDER BY results.id"""
    )
    return SeriesRecord(
        row=dict(series),
        objects={group["reason_not_read"]: group["count"] for group in groups},
        jobs=rows("SELECT * FROM jobs WHERE series_id = ? AND candidate IS NULL ORDER BY id"),
        results=[result | {"summary": json.loads(result["summary"])} for result in results],
        deliveries=rows("SELECT * FROM deliveries WHERE series_id = ? ORDER BY id"),
        reviews=rows(
            """SELECT reviews.* FROM jobs JOIN results ON job_id = jobs.id
               JOIN reviews ON result_id = results.id WHERE series_id = ? AND NOT blind ORDER BY reviews.id"""
        ),
        images_kept=any(group["kept"] for group in groups),
        received_at=max((group["at"] for group in groups), default=0),
    )
