"""The review queue, what readers have answered, and their amendments."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from preread.config import AnyDestination
from preread.dispatch.messages import Outcome, Reported
from preread.ledger import outbox
from preread.ledger.database import Database
from preread.ledger.jobs import UNFINISHED, copy_instances
from preread.ledger.results import insert, retire
from preread.review.case import Answers, ReviewCase

# The model's result, while it or an amendment of it stands.
_CASE = """SELECT model.*, series_id, source_uid, patient_id, study_uid, accession_number,
        standing.id AS standing_id, standing.identity AS standing_identity,
        (SELECT MAX(revision) FROM jobs other JOIN results ON job_id = other.id
         WHERE other.source_uid = job.source_uid AND analysis = model.analysis) AS last_revision
    FROM results model JOIN jobs job ON job.id = model.job_id JOIN series ON series.id = series_id
    JOIN results standing ON standing.state = 'current'
        AND standing.id = IFNULL((SELECT MAX(id) FROM results WHERE amends = model.id), model.id)
    WHERE model.id = ? AND model.places IS NOT NULL AND model.amends IS NULL"""


class OvertakenError(Exception):
    """The result has changed since the reader was shown it."""


@dataclass(frozen=True)
class Tally:
    analysis: str
    bundle: str
    station: str
    stratum: str
    agreed: int
    count: int


class Reviews:
    def __init__(self, database: Database) -> None:
        self._database = database

    def queue(self, most: int, after: int | None = None) -> list[int]:
        """Those that need review, then the random sample, each from the oldest. `after` is one of them."""
        with self._database.transaction() as db:
            rows = db.execute(
                """SELECT id FROM results WHERE queued
                   AND IFNULL((stratum, id) > (SELECT stratum, id FROM results WHERE id = ?), TRUE)
                   ORDER BY stratum, id LIMIT ?""",
                [after, most],
            )
            return [result for (result,) in rows]

    def queued(self) -> dict[str, int]:
        with self._database.transaction() as db:
            return dict(db.execute("SELECT stratum, COUNT(*) FROM results WHERE queued GROUP BY 1"))

    def case(self, result: int) -> ReviewCase | None:
        """None if it has been replaced, or its images are gone."""
        with self._database.transaction() as db:
            if not (row := db.execute(_CASE, [result]).fetchone()):
                return None
            files = db.execute(
                """SELECT sop_instance_uid, path FROM job_instances JOIN instances ON id = instance_id
                   WHERE job_id = ? AND kept_since IS NOT NULL""",
                [row["job_id"]],
            )
            paths = dict(files)
            given = db.execute("SELECT * FROM reviews WHERE result_id = ? ORDER BY id", [result]).fetchall()
        places = json.loads(row["places"])
        uids = [place.get("sop_instance_uid", row["source_uid"]) for place in places]
        if not set(uids) <= paths.keys():
            return None
        values: dict[str, Any] = {key: row[key] for key in ReviewCase.model_fields.keys() & set(row.keys())}
        return ReviewCase.model_validate(
            values
            | {"summary": json.loads(row["summary"]), "places": places, "paths": [paths[uid] for uid in uids]}
            | {
                "blind_answers": {
                    each["reader"]: json.loads(each["answers"]) for each in given if each["blind"]
                }
            }
            | {
                "final_answers": next(
                    (json.loads(each["answers"]) for each in given[::-1] if not each["blind"]), None
                )
            }
        )

    def unreviewed(self, analysis: str) -> Iterator[ReviewCase]:
        """Of the images that are still in the spool."""
        with self._database.transaction() as db:
            rows = db.execute(
                """SELECT results.id FROM jobs JOIN results ON job_id = jobs.id
                   WHERE series_id IN (SELECT series_id FROM instances WHERE kept_since IS NOT NULL)
                   AND analysis = ? AND NOT EXISTS (SELECT 1 FROM reviews WHERE result_id = results.id)
                   ORDER BY results.id DESC""",
                [analysis],
            ).fetchall()
        return filter(None, (self.case(result) for (result,) in rows))

    def pass_over(self, result: int) -> None:
        with self._database.transaction() as db:
            db.execute("UPDATE results SET queued = FALSE WHERE id = ?", [result])

    def record_blind(self, case: ReviewCase, reader: str, answers: Answers, now: float) -> None:
        with self._database.transaction() as db:
            _add(db, case, reader, answers, now, blind=True)

    def record(
        self,
        case: ReviewCase,
        reader: str,
        answers: Answers,
        now: float,
        amendment: tuple[str, Reported] | None,
        destinations: Sequence[AnyDestination],
    ) -> None:
        """The amendment comes with its folder, and goes wherever the result went."""
        with self._database.transaction(exclusive=True) as db:
            row = db.execute(_CASE, [case.id]).fetchone()
            if not row or (row["standing_id"], row["last_revision"]) != (
                case.standing_id,
                case.last_revision,
            ):
                raise OvertakenError
            _add(db, case, reader, answers, now, blind=False)
            db.execute("UPDATE results SET queued = FALSE WHERE id = ?", [case.id])
            if amendment:
                _amend(db, row, *amendment, destinations, now)

    def tallies(self) -> list[Tally]:
        """By each result's first review, which is the blind one where there is one."""
        with self._database.transaction() as db:
            rows = db.execute(
                """SELECT analysis, json_extract(summary, '$.bundle.sha256'),
                       IIF(station = '', sender, station), stratum, SUM(agreed), COUNT(*)
                   FROM reviews CROSS JOIN results ON results.id = result_id
                   CROSS JOIN jobs ON jobs.id = job_id CROSS JOIN series ON series.id = series_id
                   WHERE reviews.id IN (SELECT MIN(id) FROM reviews GROUP BY result_id) GROUP BY 1, 2, 3, 4"""
            )
            return [Tally(*row) for row in rows]


def _add(
    db: sqlite3.Connection, case: ReviewCase, reader: str, answers: Answers, now: float, *, blind: bool
) -> None:
    db.execute(
        "INSERT INTO reviews (result_id, reader, blind, answers, agreed, at) VALUES (?, ?, ?, ?, ?, ?)",
        [case.id, reader, blind, json.dumps(answers), answers == case.model_answers, now],
    )


def _amend(
    db: sqlite3.Connection,
    model: sqlite3.Row,
    folder: str,
    reported: Reported,
    destinations: Sequence[AnyDestination],
    now: float,
) -> None:
    # A job that is under way has been told which revision comes next.
    busy = f"SELECT 1 FROM jobs WHERE source_uid = ? AND +state IN {UNFINISHED} AND deferred IS NULL"
    if db.execute(busy, [model["source_uid"]]).fetchone():
        raise OvertakenError
    job = db.execute(
        """INSERT INTO jobs (series_id, kind, source_uid, exposure_uid, route, state, attempt, created_at,
               ended_at)
           SELECT series_id, kind, source_uid, exposure_uid, route, 'done', ?1, ?2, ?2
           FROM jobs WHERE id = ?3""",
        [folder, now, model["job_id"]],
    ).lastrowid
    assert job is not None
    copy_instances(db, model["job_id"], job)
    retire(db, [model["standing_id"]], "replaced", now)
    outcome = Outcome(pixel_digest=model["pixel_digest"], bundles=json.loads(model["bundles"]), results=())
    # With the model's digest, so that reading the same images again changes nothing.
    result = insert(
        db,
        job,
        outcome,
        reported.model_copy(update={"verdict_digest": model["verdict_digest"]}),
        "current",
        now,
    )
    db.execute("UPDATE results SET amends = ? WHERE id = ?", [model["id"], result])
    names = {
        name
        for (name,) in db.execute("SELECT destination FROM deliveries WHERE result_id = ?", [model["id"]])
    }
    outbox.add(
        db, model["series_id"], result, reported, [each for each in destinations if each.name in names], now
    )
