"""One number for each first reading, which drift is judged from."""

import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from preread.dispatch.messages import Outcome
from preread.ledger.database import Database
from preread_inference import views
from preread_inference.analyses.ct_region import CtRegion
from preread_inference.findings import Status
from preread_inference.imaging.header import Kind

DECLINED = "declined"
# The bundle that decides whether a source is read at all.
_GATES = {f"{DECLINED} {Kind.RADIOGRAPH}": views.NAME, f"{DECLINED} {Kind.CT}": CtRegion.name}


@dataclass(frozen=True)
class Stream:
    signal: str
    bundle: str
    station: str


def observe(db: sqlite3.Connection, job: sqlite3.Row, outcome: Outcome, now: float) -> None:
    analysed = [each for each in outcome.results if each.status is Status.ANALYSED]
    values = [
        (each.analysis, fmean(chances), each.needs_review)
        for each in analysed
        if each.revision == 1
        and (chances := [p for one in each.summary["findings"] if (p := one["probability"]) is not None])
    ]
    if not job["deferred"] and outcome.results and all(each.revision == 1 for each in outcome.results):
        values.append((f"{DECLINED} {job['kind']}", float(not (analysed or outcome.deferred)), False))
    db.executemany(
        "INSERT INTO observations (signal, bundle, station, value, doubtful, at) VALUES (?, ?, ?, ?, ?, ?)",
        [
            (signal, _bundle(signal, outcome.bundles), job["station"] or job["sender"], value, doubtful, now)
            for signal, value, doubtful in values
        ],
    )


def _bundle(signal: str, hashes: Mapping[str, str]) -> str:
    return hashes.get(_GATES.get(signal, signal), "")


class Observations:
    def __init__(self, database: Database) -> None:
        self._database = database

    def streams(self, hashes: Mapping[str, str], since: float) -> list[Stream]:
        """Those of these bundles, the busiest first."""
        with self._database.transaction() as db:
            rows = db.execute(
                """SELECT signal, bundle, station FROM observations INDEXED BY observations_by_time
                   WHERE at > ? GROUP BY 1, 2, 3 ORDER BY COUNT(*) DESC""",
                [since],
            ).fetchall()
        return [Stream(*row) for row in rows if row["bundle"] == _bundle(row["signal"], hashes)]

    def latest(self, stream: Stream, since: float, most: int) -> dict[int, float]:
        return self._values("station = :station AND +at > :bound ORDER BY id DESC", stream, since, most)

    def first(self, stream: Stream, before_id: int, most: int) -> dict[int, float]:
        return self._values("station = :station AND id < :bound ORDER BY id", stream, before_id, most)

    def first_of_site(self, stream: Stream, before_id: int, most: int) -> dict[int, float]:
        return self._values("id < :bound ORDER BY id", stream, before_id, most)

    def doubtful_share(self, analysis: str, bundle: str) -> float:
        with self._database.transaction() as db:
            (share,) = db.execute(
                """SELECT AVG(doubtful) FROM (SELECT doubtful FROM observations
                   WHERE signal = ? AND bundle = ? ORDER BY id DESC LIMIT 5000)""",
                [analysis, bundle],
            ).fetchone()
        return float(share or 0)

    def _values(self, condition: str, stream: Stream, bound: float, most: int) -> dict[int, float]:
        with self._database.transaction() as db:
            return dict(
                db.execute(
                    f"""SELECT id, value FROM observations
                        WHERE signal = :signal AND bundle = :bundle AND {condition} LIMIT :most""",
                    vars(stream) | {"bound": bound, "most": most},
                )
            )
