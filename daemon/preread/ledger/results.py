"""One report for each source: what a job's outcome replaces, withdraws and sends."""

import json
import random
import sqlite3
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from preread.config import Config
from preread.dispatch.messages import History, Outcome, Reported
from preread.ledger import outbox
from preread.ledger.database import Database
from preread.ledger.jobs import add_follow_up
from preread.ledger.observations import observe
from preread.results.summary import summarise
from preread.results.verdict import same_amounts, same_anatomy
from preread.routing import Route
from preread_inference.findings import Reading, Status

_RESULTS = """SELECT result.*, job.source_uid, series.owner_digest,
    IFNULL((SELECT summary FROM results WHERE id = result.amends), result.summary) AS model_summary
    FROM results result JOIN jobs job ON job.id = result.job_id JOIN series ON series.id = job.series_id"""


@dataclass(frozen=True)
class Commit:
    kind: str
    created_at: float
    issued: int = 0
    """Results that became DICOM objects."""
    keeps_files: bool = False
    to_remove: tuple[str, ...] = ()
    """Instance UIDs that were delivered under identifiers that have now been corrected."""


class Results:
    def __init__(self, database: Database, config: Config) -> None:
        self._database, self.config = database, config

    def history(self, job_id: int) -> History:
        with self._database.transaction() as db:
            own, _ = _earlier(db, job_row(db, job_id))
        return History(
            revisions={row["analysis"]: row["revision"] for row in own},
            issued={
                row["analysis"]: row["identity"]
                for row in own
                if row["state"] == "current" and row["identity"]
            },
        )

    def commit(
        self, job_id: int, attempt: str, outcome: Outcome, now: float, candidates: Mapping[str, str]
    ) -> Commit | None:
        """End the job and queue its deliveries, in one transaction. None for a stale attempt."""
        with self._database.transaction() as db:
            if not db.execute(
                "UPDATE jobs SET state = ?, ended_at = ? WHERE id = ? AND state = 'running' AND attempt = ?",
                ["parked" if outcome.gave_up else "done", now, job_id, attempt],
            ).rowcount:
                return None
            job = job_row(db, job_id)
            own, foreign = _earlier(db, job)
            # The same image under other identifiers is a correction. With other pixels it is a clash of UIDs.
            twins = _twins(db, job)
            if job["candidate"] or any(twins.values()):
                # A correction that came while this job waited has a job of its own.
                for reported in outcome.results:
                    insert(
                        db, job_id, outcome, reported, "candidate" if job["candidate"] else "withdrawn", now
                    )
                return Commit(job["kind"], job["created_at"], keeps_files=bool(job["candidate"]))
            owners = {
                row["owner_digest"] for row in foreign if row["pixel_digest"] == outcome.pixel_digest != ""
            }
            corrected = [row["id"] for row in foreign if row["owner_digest"] in {*owners, *twins}]
            # Shadow analyses may run after a later copy's job, and the job before them has seen to this.
            to_remove = retire(db, [] if job["deferred"] else corrected, "withdrawn", now)
            if outcome.deferred:
                add_follow_up(db, job_id, outcome.deferred, now)
            if not (job["forced"] or job["fetch_id"]):
                observe(db, job, outcome, now)
            current = [row for row in own if row["state"] == "current"]
            recorded = [
                (reported, state)
                for reported in _not_yet_read(job, outcome, current)
                if (state := self._record(db, job, outcome, reported, current, now))
            ]
            standing = [reported for reported, state in recorded if state == "current"]
            for reported in standing:
                if reported.status is Status.ANALYSED and reported.analysis in candidates:
                    add_follow_up(db, job_id, [reported.analysis], now, candidates[reported.analysis])
            issued, shown = (
                sum(bool(each.objects) for each in standing),
                any(each.picture for each in standing),
            )
            return Commit(job["kind"], job["created_at"], issued, bool(issued or shown), to_remove)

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
    ) -> str | None:
        """Returns the state of the new result, or None if an earlier one says the same."""
        for row in () if job["forced"] else current:
            if (row["analysis"], row["verdict_digest"]) == (
                reported.analysis,
                reported.verdict_digest,
            ) and same_amounts(json.loads(row["model_summary"]), reported.summary):
                db.execute(
                    "UPDATE results SET pixel_digest = ? WHERE id = ?", [outcome.pixel_digest, row["id"]]
                )
                return None
        # A result without an analysis speaks for the whole source.
        rivals = [
            row for row in current if not reported.analysis or row["analysis"] in ("", reported.analysis)
        ]
        # A damaged or partial resend takes nothing away from the whole copy that was read.
        poorer = reported.status is Status.FAILED or job["partial"]
        outdone = poorer and any(row["status"] != Status.FAILED for row in current)
        verified = any(row["amends"] and row["pixel_digest"] == outcome.pixel_digest for row in rivals)
        if outdone or verified or _copy_was_reported(db, job, outcome, reported):
            insert(db, job["id"], outcome, reported, "redundant", now)
            return "redundant"
        # A reading in shadow must not cost the PACS a result that is still on its way.
        retire(db, [row["id"] for row in rivals], "replaced", now, cancel=bool(reported.objects))
        result = insert(db, job["id"], outcome, reported, "current", now)
        if reported.places:
            self._draw_for_review(db, result, reported)
        if reported.objects:
            route = Route.model_validate_json(job["route"])
            destinations = [each for each in self.config.destinations if route.has_destination(each.name)]
            outbox.add(db, job["series_id"], result, reported, destinations, now)
        return "current"

    def _draw_for_review(self, db: sqlite3.Connection, result: int, reported: Reported) -> None:
        share = self.config.learning.sample_share
        stratum, weight = (
            ("doubt", 1.0)
            if reported.needs_review
            else ("sample", 1 / share)
            if random.random() < share
            else ("other", 0.0)
        )
        db.execute(
            "UPDATE results SET stratum = ?, weight = ?, queued = ? WHERE id = ?",
            [stratum, weight, bool(weight), result],
        )


def _not_yet_read(job: sqlite3.Row, outcome: Outcome, current: list[sqlite3.Row]) -> list[Reported]:
    """The same pixels are not reported again just because another bundle is active."""
    read = {
        row["analysis"]
        for row in current
        if row["pixel_digest"] == outcome.pixel_digest != "" and row["bundles"] != _bundles(outcome)
    }
    if job["forced"] or not read:
        return list(outcome.results)
    return [each for each in outcome.results if job["deferred"] and each.analysis not in read]


def insert(
    db: sqlite3.Connection, job: int, outcome: Outcome, reported: Reported, state: str, now: float
) -> int:
    identity = reported.identity if reported.objects and state == "current" else None
    (result,) = db.execute(
        """INSERT INTO results (job_id, analysis, revision, status, state, identity, pixel_digest,
               verdict_digest, bundles, summary, picture, places, created_at)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id""",
        [
            *(job, reported.analysis, reported.revision, reported.status, state, identity),
            *(outcome.pixel_digest, reported.verdict_digest, _bundles(outcome), json.dumps(reported.summary)),
            reported.picture if state in ("current", "candidate") else None,
            json.dumps([place.model_dump(exclude_none=True) for place in reported.places])
            if reported.places
            else None,
            now,
        ],
    ).fetchone()
    return int(result)


def _bundles(outcome: Outcome) -> str:
    return json.dumps(outcome.bundles, sort_keys=True)


def job_row(db: sqlite3.Connection, job_id: int) -> sqlite3.Row:
    job: sqlite3.Row = db.execute(
        """SELECT job.*, owner_digest, series_uid, sender, station, fetch_id
           FROM jobs job JOIN series ON series.id = series_id WHERE job.id = ?""",
        [job_id],
    ).fetchone()
    return job


def _earlier(db: sqlite3.Connection, job: sqlite3.Row) -> tuple[list[sqlite3.Row], list[sqlite3.Row]]:
    """The source's results, oldest first: under the job's own identifiers, and under others."""
    rows = db.execute(
        f"{_RESULTS} WHERE job.source_uid = ? AND candidate IS NULL ORDER BY result.id", [job["source_uid"]]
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


def retire(
    db: sqlite3.Connection, results: list[int], state: str, now: float, *, cancel: bool = True
) -> tuple[str, ...]:
    """Cancel what has not left. Returns the instance UIDs of what has."""
    db.executemany(
        "UPDATE results SET state = ?, queued = FALSE WHERE id = ?", [(state, each) for each in results]
    )
    too_late = tuple(uid for result in results if cancel for uid in outbox.cancel(db, result, now))
    for result in results if state == "withdrawn" else ():
        outbox.announce_withdrawal(db, result, now)
    return too_late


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
        [each.summary for each in outcome.results], [json.loads(row["model_summary"]) for row in copies]
    )
