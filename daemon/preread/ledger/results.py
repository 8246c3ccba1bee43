"""One report for each source: what a job's outcome replaces, withdraws and sends."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from preread.config import Destination
from preread.dispatch.messages import History, Outcome, Reported
from preread.ledger import outbox
from preread.ledger.database import Database
from preread.ledger.jobs import add_shadow_job
from preread.results.summary import summarise
from preread.results.verdict import same_amounts, same_anatomy
from preread_inference.findings import Reading, Status

_RESULTS = """SELECT result.*, job.source_uid, series.owner_digest FROM results result
              JOIN jobs job ON job.id = result.job_id JOIN series ON series.id = job.series_id"""


@dataclass(frozen=True)
class Commit:
    issued: int = 0
    """Results that became DICOM objects."""
    to_remove: tuple[str, ...] = ()
    """Instance UIDs that were delivered under identifiers that have now been corrected."""


class Results:
    def __init__(self, database: Database, destinations: Sequence[Destination]) -> None:
        self._database, self._destinations = database, destinations

    def history(self, job_id: int) -> History:
        with self._database.transaction() as db:
            own, _ = _earlier(db, _job(db, job_id))
        return History(
            revisions={row["analysis"]: row["revision"] for row in own},
            issued={
                row["analysis"]: row["identity"]
                for row in own
                if row["state"] == "current" and row["identity"]
            },
        )

    def commit(self, job_id: int, attempt: str, outcome: Outcome, now: float) -> Commit | None:
        """End the job and queue its deliveries, in one transaction. None for a stale attempt."""
        with self._database.transaction() as db:
            if not db.execute(
                "UPDATE jobs SET state = ?, ended_at = ? WHERE id = ? AND state = 'running' AND attempt = ?",
                ["parked" if outcome.gave_up else "done", now, job_id, attempt],
            ).rowcount:
                return None
            job = _job(db, job_id)
            own, foreign = _earlier(db, job)
            # The same image under other identifiers is a correction. With other pixels it is a clash of UIDs.
            twins = _twins(db, job)
            if any(twins.values()):
                # The correction came while this job waited, and has a job of its own.
                for reported in outcome.results:
                    _insert(db, job, outcome, reported, "withdrawn", now)
                return Commit()
            owners = {
                row["owner_digest"] for row in foreign if row["pixel_digest"] == outcome.pixel_digest != ""
            }
            corrected = [row["id"] for row in foreign if row["owner_digest"] in {*owners, *twins}]
            # Shadow analyses may run after a later copy's job, and the job before them has seen to this.
            to_remove = _retire(db, [] if job["deferred"] else corrected, "withdrawn", now)
            if outcome.deferred:
                add_shadow_job(db, job_id, outcome.deferred, now)
            current = [row for row in own if row["state"] == "current"]
            bundles = _bundles(outcome)
            if any(
                row["pixel_digest"] == outcome.pixel_digest != "" and row["bundles"] != bundles
                for row in current
            ):
                return Commit(0, to_remove)
            issued = sum(
                self._record(db, job, outcome, reported, current, now) for reported in outcome.results
            )
            return Commit(issued, to_remove)

    def summaries(self) -> list[dict[str, Any]]:
        """Every standing result, and every object that was not read, with the UID of its source."""
        with self._database.transaction() as db:
            results = db.execute(f"{_RESULTS} WHERE result.state IN ('current', 'redundant') ORDER BY job.id")
            lines = [json.loads(row["summary"]) | {"source_uid": row["source_uid"]} for row in results]
            unread = db.execute(
                "SELECT sop_instance_uid, reason_not_read FROM instances WHERE kind = 'other'"
            )
            return lines + [
                summarise(Reading.out_of_scope(reason)) | {"source_uid": uid} for uid, reason in unread
            ]

    def _record(
        self,
        db: sqlite3.Connection,
        job: sqlite3.Row,
        outcome: Outcome,
        reported: Reported,
        current: list[sqlite3.Row],
        now: float,
    ) -> bool:
        """Returns whether the result is issued."""
        for row in current:
            if (row["analysis"], row["verdict_digest"]) == (
                reported.analysis,
                reported.verdict_digest,
            ) and same_amounts(json.loads(row["summary"]), reported.summary):
                db.execute(
                    "UPDATE results SET pixel_digest = ? WHERE id = ?", [outcome.pixel_digest, row["id"]]
                )
                return False
        # A damaged or partial resend takes nothing away from the whole copy that was read.
        poorer = reported.status is Status.FAILED or job["partial"]
        outdone = poorer and any(row["status"] != Status.FAILED for row in current)
        redundant = outdone or _copy_was_reported(db, job, outcome, reported)
        issued = bool(reported.objects) and not redundant
        if not redundant:
            # A result without an analysis speaks for the whole source.
            rivals = [
                row for row in current if not reported.analysis or row["analysis"] in ("", reported.analysis)
            ]
            _retire(db, [row["id"] for row in rivals], "replaced", now)
        result = _insert(db, job, outcome, reported, "redundant" if redundant else "current", now)
        if issued:
            outbox.add(db, result, reported, self._destinations, now)
        return issued


def _insert(
    db: sqlite3.Connection, job: sqlite3.Row, outcome: Outcome, reported: Reported, state: str, now: float
) -> int:
    identity = reported.identity if reported.objects and state == "current" else None
    (result,) = db.execute(
        """INSERT INTO results (job_id, analysis, revision, status, state, identity, pixel_digest,
               verdict_digest, bundles, summary, created_at)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id""",
        [
            *(job["id"], reported.analysis, reported.revision, reported.status, state, identity),
            *(
                outcome.pixel_digest,
                reported.verdict_digest,
                _bundles(outcome),
                json.dumps(reported.summary),
                now,
            ),
        ],
    ).fetchone()
    return int(result)


def _bundles(outcome: Outcome) -> str:
    return json.dumps(outcome.bundles, sort_keys=True)


def _job(db: sqlite3.Connection, job_id: int) -> sqlite3.Row:
    job: sqlite3.Row = db.execute(
        """SELECT job.*, owner_digest, series_uid FROM jobs job JOIN series ON series.id = series_id
           WHERE job.id = ?""",
        [job_id],
    ).fetchone()
    return job


def _earlier(db: sqlite3.Connection, job: sqlite3.Row) -> tuple[list[sqlite3.Row], list[sqlite3.Row]]:
    """The source's results, oldest first: under the job's own identifiers, and under others."""
    rows = db.execute(
        f"{_RESULTS} WHERE job.source_uid = ? ORDER BY result.id", [job["source_uid"]]
    ).fetchall()
    own = [row for row in rows if row["owner_digest"] == job["owner_digest"]]
    return own, [row for row in rows if row not in own and row["state"] != "withdrawn"]


def _twins(db: sqlite3.Connection, job: sqlite3.Row) -> dict[str, bool]:
    """The other owners of the job's images, and whether each got them later than the job's owner did."""
    return dict(
        db.execute(
            """SELECT owner_digest, MAX(twin.id) > MAX(own.id)
               FROM job_instances JOIN instances own ON own.id = instance_id
               JOIN instances twin ON twin.sop_instance_uid = own.sop_instance_uid
                   AND twin.encoded_pixels_digest = own.encoded_pixels_digest AND twin.kind = own.kind
               JOIN series ON series.id = twin.series_id
               WHERE job_id = ? AND owner_digest != ? AND series_uid = ? GROUP BY owner_digest""",
            [job["id"], job["owner_digest"], job["series_uid"]],
        )
    )


def _retire(db: sqlite3.Connection, results: list[int], state: str, now: float) -> tuple[str, ...]:
    """Cancel what has not left. Returns the instance UIDs of what has."""
    db.executemany("UPDATE results SET state = ? WHERE id = ?", [(state, result) for result in results])
    return tuple(uid for result in results for uid in outbox.cancel(db, result, now))


def _copy_was_reported(
    db: sqlite3.Connection, job: sqlite3.Row, outcome: Outcome, reported: Reported
) -> bool:
    """Whether another copy of the exposure, or another reconstruction of the scan, has been analysed."""
    copies = db.execute(
        f"""{_RESULTS} WHERE job.exposure_uid = ? AND job.source_uid != ? AND owner_digest = ?
            AND result.state = 'current' AND result.status = 'analysed'""",
        [job["exposure_uid"], job["source_uid"], job["owner_digest"]],
    ).fetchall()
    return any(reported.analysis in (row["analysis"], "") for row in copies) and same_anatomy(
        [each.summary for each in outcome.results], [json.loads(row["summary"]) for row in copies]
    )
