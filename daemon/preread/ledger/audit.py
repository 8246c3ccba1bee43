"""The audit trail: who sent what, which bundle read it, where the results went, and who has looked."""

import json
import sqlite3
from collections.abc import Iterator
from typing import Any

from preread.ledger.database import Database
from preread.ledger.finding import is_wanted

Entry = dict[str, Any]

_PAGE = 200
_ACTIVITY = "SELECT at, action, json_object('by', actor, 'detail', detail), id FROM activity"
_EVENTS = f"""
    SELECT MIN(received_at), 'received', json_object('sender', sender, 'address', address,
        'certificate', certificate, 'objects', COUNT(*), 'not_read', reason_not_read), 0
    FROM instances JOIN associations ON associations.id = association_id
    WHERE series_id = :series GROUP BY association_id, reason_not_read
    UNION ALL
    SELECT results.created_at, IIF(amends, 'amended', status), json_object('analysis', NULLIF(analysis, ''),
        'source_uid', source_uid, 'revision', revision, 'state', results.state,
        'reason', json_extract(summary, '$.reason'), 'bundle', json_extract(summary, '$.bundle'),
        'rules', json_extract(route, '$.rules')), 1
    FROM jobs JOIN results ON job_id = jobs.id WHERE series_id = :series
    UNION ALL
    SELECT IFNULL(ended_at, created_at), state, json_object('source_uid', source_uid,
        'attempts_lost', attempts_lost, 'rules', json_extract(route, '$.rules')), 1
    FROM jobs WHERE series_id = :series AND state != 'done'
    UNION ALL
    SELECT IFNULL(ended_at, deliveries.created_at), deliveries.state, json_object(
        'destination', destination, 'sent_to', sent_to, 'kind', kind,
        'sop_instance_uid', sop_instance_uid, 'answer', answer, 'remove_from_pacs',
        IIF(results.state = 'withdrawn' AND deliveries.state = 'delivered' AND sop_instance_uid IS NOT NULL,
            json('true'), NULL)), 2
    FROM deliveries LEFT JOIN results ON results.id = result_id WHERE series_id = :series
    UNION ALL
    {_ACTIVITY} WHERE series_id = :series
    ORDER BY 1, 4"""


def trail(database: Database, wanted: str | None = None) -> Iterator[Entry]:
    """Series by series. Without `wanted`, logins and changes of models and users follow."""
    after = 0
    while True:
        # In pages, so that a long export does not keep the gateway's log from being written back.
        with database.transaction() as db:
            page = db.execute(
                f"SELECT * FROM series WHERE id > :after AND {is_wanted(wanted)} ORDER BY id LIMIT {_PAGE}",
                {"after": after, "wanted": wanted},
            ).fetchall()
            events = [event for series in page for event in events_of(db, series)]
        if not page:
            break
        after = page[-1]["id"]
        yield from events
    with database.transaction() as db:
        general = db.execute(f"{_ACTIVITY} WHERE series_id IS NULL AND ?", [wanted is None]).fetchall()
    yield from (_entry(row, {}) for row in general)


def events_of(db: sqlite3.Connection, series: sqlite3.Row) -> list[Entry]:
    about = {"study_uid": series["study_uid"], "series_uid": series["series_uid"]}
    return [_entry(row, about) for row in db.execute(_EVENTS, {"series": series["id"]})]


def _entry(row: sqlite3.Row, about: Entry) -> Entry:
    at, event, details, _ = row
    given = {key: value for key, value in json.loads(details).items() if value is not None}
    return {"at": at, "event": event} | about | given
