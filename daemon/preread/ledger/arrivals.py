"""Associations, the objects that came through them, and what is known of their senders."""

import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from preread.ledger import outbox
from preread.ledger.database import Database
from preread.ledger.fetches import fetch_of
from preread.ledger.jobs import Source, add_job, cancel_early_job
from preread.routing import Router
from preread_inference.imaging.header import Header, Kind


class AssociationState(StrEnum):
    OPEN = "open"
    RELEASED = "released"
    BROKEN = "broken"


@dataclass(frozen=True)
class Owner:
    digest: str = ""
    study_uid: str = ""
    patient_id: str = ""
    accession_number: str = ""


@dataclass(frozen=True)
class Particulars:
    """What rules and the console go by."""

    station: str = ""
    modality: str = ""
    description: str = ""
    study_date: str = ""


@dataclass(frozen=True)
class Arrival:
    header: Header
    owner: Owner
    association: int
    at: float
    path: str
    file_digest: str
    encoded_pixels_digest: str | None
    particulars: Particulars = Particulars()


@dataclass(frozen=True)
class Recorded:
    new: bool
    """False for an unchanged resend."""
    file_needed: bool
    forwarded: bool


@dataclass(frozen=True)
class Visit:
    """An association that brought slices of a series."""

    sender: str
    state: AssociationState
    ended_at: float | None
    whole_series_seen: int
    demoted: bool


@dataclass(frozen=True)
class OpenSeries:
    id: int
    last_instance_id: int
    visits: tuple[Visit, ...]
    positions_mm: tuple[float, ...]


class Arrivals:
    def __init__(self, database: Database, router: Router) -> None:
        self._database, self.router = database, router

    def open_association(self, sender: str, address: str, now: float, certificate: str | None = None) -> int:
        with self._database.transaction() as db:
            db.execute("INSERT OR IGNORE INTO senders (ae_title) VALUES (?)", [sender])
            return _id(
                db.execute(
                    """INSERT INTO associations (sender, address, certificate, state, opened_at)
                       VALUES (?, ?, ?, 'open', ?) RETURNING id""",
                    [sender, address, certificate, now],
                )
            )

    def end_association(self, association: int, state: AssociationState, now: float) -> None:
        with self._database.transaction() as db:
            db.execute(
                "UPDATE associations SET state = ?, ended_at = ? WHERE id = ?", [state, now, association]
            )

    def open_associations(self) -> dict[int, set[str]]:
        """Each with the paths of the objects that it is known to have brought."""
        with self._database.transaction() as db:
            return {
                association: {
                    path
                    for (path,) in db.execute(
                        "SELECT path FROM instances WHERE association_id = ?", [association]
                    )
                }
                for (association,) in db.execute(
                    "SELECT id FROM associations WHERE state = 'open'"
                ).fetchall()
            }

    def record(self, arrivals: Sequence[Arrival]) -> list[Recorded]:
        with self._database.transaction() as db:
            return [_record(db, arrival, self.router) for arrival in arrivals]

    def receiving(self) -> list[int]:
        with self._database.transaction() as db:
            return [series for (series,) in db.execute("SELECT id FROM series WHERE state = 'receiving'")]

    def open_series(self, series: int) -> OpenSeries:
        with self._database.transaction() as db:
            return _open_series(db, series)

    def complete(self, series: OpenSeries, whole: bool | None, now: float, not_before: float) -> bool:
        """Give the series its job, unless a slice has come since `series` was read."""
        with self._database.transaction() as db:
            if max(row["id"] for row in _slices(db, series.id)) != series.last_instance_id:
                return False
            db.execute("UPDATE series SET state = 'complete' WHERE id = ?", [series.id])
            add_job(db, ct_source(db, series.id), self.router, now, not_before=not_before)
            db.executemany(
                "UPDATE senders SET whole_series_seen = IIF(?, whole_series_seen + 1, 0) WHERE ae_title = ?",
                {(whole, visit.sender) for visit in series.visits if whole is not None},
            )
        return True


def ct_source(db: sqlite3.Connection, series: int) -> Source:
    rows = _slices(db, series)
    (uid,) = db.execute("SELECT series_uid FROM series WHERE id = ?", [series]).fetchone()
    kept = tuple(row["id"] for row in rows if row["kept_since"] is not None)
    return Source(series, Kind.CT, uid, min(row["exposure_uid"] for row in rows), kept, len(kept) < len(rows))


def film_source(instance: sqlite3.Row) -> Source:
    uids = instance["sop_instance_uid"], instance["exposure_uid"]
    return Source(instance["series_id"], Kind.RADIOGRAPH, *uids, (instance["id"],))


def _record(db: sqlite3.Connection, arrival: Arrival, router: Router) -> Recorded:
    """A radiograph is complete, so it gets its job here."""
    header, now = arrival.header, arrival.at
    (sender,) = db.execute("SELECT sender FROM associations WHERE id = ?", [arrival.association]).fetchone()
    fetch = fetch_of(db, arrival.owner.study_uid, now)
    onward = router.forwards(sender)
    latest = db.execute(
        "SELECT * FROM instances WHERE sop_instance_uid = ? ORDER BY id DESC LIMIT 1",
        [header.sop_instance_uid],
    ).fetchone()
    if latest and latest["file_digest"] == arrival.file_digest and not _unread(db, header):
        return _record_resend(db, arrival, latest, onward)
    series = db.execute(
        """INSERT INTO series (series_uid, owner_digest, study_uid, patient_id, accession_number, named_since,
               urgent, sender, station, modality, description, study_date, fetch_id)
           VALUES (:series_uid, :digest, :study_uid, :patient_id, :accession_number, :at,
               :urgent, :sender, :station, :modality, :description, :study_date, :fetch)
           ON CONFLICT DO UPDATE
           SET named_since = :at, urgent = MAX(urgent, :urgent), sender = :sender, station = :station,
               modality = :modality, description = :description, study_date = :study_date, fetch_id = :fetch,
               patient_id = :patient_id, accession_number = :accession_number
           RETURNING id, state""",
        vars(header)
        | vars(arrival.owner)
        | vars(arrival.particulars)
        | {"at": now, "sender": sender, "fetch": fetch},
    ).fetchone()
    instance = db.execute(
        """INSERT INTO instances (series_id, association_id, sop_class_uid, sop_instance_uid,
               exposure_uid, kind, reason_not_read, position_mm, path, file_digest,
               encoded_pixels_digest, received_at, kept_since)
           VALUES (:series, :association, :sop_class_uid, :sop_instance_uid,
               :exposure_uid, :kind, :reason, :position_mm, :path, :file_digest,
               :encoded_pixels_digest, :at, :at)
           RETURNING id, series_id, sop_instance_uid, exposure_uid, path""",
        vars(header) | vars(arrival) | {"series": series["id"]},
    ).fetchone()
    for destination in onward:
        outbox.forward(db, instance, destination, now)
    if header.kind is Kind.RADIOGRAPH:
        add_job(db, film_source(instance), router, now)
    elif header.kind is Kind.CT and series["state"] != "receiving":
        # A series that was being read ahead of its time is not complete yet.
        if not cancel_early_job(db, series["id"], now) and series["state"] == "complete" and not latest:
            _demote_senders(db, series["id"], now)
        db.execute("UPDATE series SET state = 'receiving' WHERE id = ?", [series["id"]])
    return Recorded(new=True, file_needed=True, forwarded=bool(onward))


def _record_resend(
    db: sqlite3.Connection, arrival: Arrival, known: sqlite3.Row, onward: list[str]
) -> Recorded:
    onward = [each for each in onward if not outbox.was_just_forwarded(db, known["id"], each, arrival.at)]
    # A slice that retention has removed is kept again, in case new ones follow it.
    if known["kept_since"] is None and (onward or arrival.header.kind is Kind.CT):
        known = db.execute(
            "UPDATE instances SET path = ?, kept_since = ? WHERE id = ? RETURNING *",
            [arrival.path, arrival.at, known["id"]],
        ).fetchone()
    for destination in onward:
        outbox.forward(db, known, destination, arrival.at)
    # The file is known already, too, if a commit that reported an error had reached the disk all the same.
    return Recorded(new=False, file_needed=known["path"] == arrival.path, forwarded=bool(onward))


def _id(cursor: sqlite3.Cursor) -> int:
    return int(cursor.fetchone()["id"])


def _unread(db: sqlite3.Connection, header: Header) -> bool:
    """Whether the last job was given up or failed, so that sending the source again should repeat it."""
    source = header.series_uid if header.kind is Kind.CT else header.sop_instance_uid
    job = db.execute(
        """SELECT state = 'parked'
               OR EXISTS (SELECT 1 FROM results WHERE job_id = jobs.id AND status = 'failed')
           FROM jobs WHERE source_uid = ? AND candidate IS NULL ORDER BY id DESC LIMIT 1""",
        [source],
    ).fetchone()
    return bool(job and job[0])


def _demote_senders(db: sqlite3.Connection, series: int, now: float) -> None:
    db.execute(
        """UPDATE senders SET demoted_at = ? WHERE demoted_at IS NULL AND ae_title IN
           (SELECT sender FROM instances JOIN associations a ON a.id = association_id WHERE series_id = ?)""",
        [now, series],
    )


def _slices(db: sqlite3.Connection, series: int) -> list[sqlite3.Row]:
    """The latest copy of each."""
    return db.execute(
        """SELECT MAX(id) AS id, position_mm, exposure_uid, kept_since FROM instances
           WHERE series_id = ? AND kind = 'ct' GROUP BY sop_instance_uid""",
        [series],
    ).fetchall()


def _open_series(db: sqlite3.Connection, series: int) -> OpenSeries:
    slices = _slices(db, series)
    visits = db.execute(
        """SELECT sender, state, ended_at, whole_series_seen, demoted_at IS NOT NULL
           FROM associations JOIN senders ON ae_title = sender
           WHERE id IN (SELECT association_id FROM instances WHERE series_id = ? AND kind = 'ct')""",
        [series],
    )
    return OpenSeries(
        id=series,
        last_instance_id=max(row["id"] for row in slices),
        visits=tuple(
            Visit(sender, AssociationState(state), ended_at, seen, bool(demoted))
            for sender, state, ended_at, seen, demoted in visits
        ),
        positions_mm=tuple(row["position_mm"] for row in slices if row["position_mm"] is not None),
    )
