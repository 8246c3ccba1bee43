"""The audit trail: who sent what, which bundle read it, and where the results went."""

import json
from collections.abc import Iterator
from typing import Any

from preread.ledger.database import Database
from preread.ledger.jobs import WANTED

Entry = dict[str, Any]

_PAGE = 200
_EVENTS = """
    SELECT MIN(received_at), 'received', json_object('sender', sender, 'address', address,
        'certificate', certificate, 'objects', COUNT(*), 'not_read', reason_not_read)
    FROM instances JOIN associations ON associations.id = association_id
    WHERE series_id = :series GROUP BY association_id, reason_not_read
    UNION ALL
    SELECT results.created_at, status, json_object('analysis', NULLIF(analysis, ''), 'source_uid', source_uid,
        'revision', revision, 'state', results.state, 'reason', json_extract(summary, '$.reason'),
        'bundle', json_extract(summary, '$.bundle'))
    FROM jobs JOIN results ON job_id = jobs.id WHERE series_id = :series
    UNION ALL
    SELECT IFNULL(ended_at, created_at), state,
        json_object('source_uid', source_uid, 'attempts_lost', attempts_lost)
    FROM jobs WHERE series_id = :series AND state != 'done'
    UNION ALL
    SELECT IFNULL(deliveries.ended_at, results.created_at), deliveries.state, json_object(
        'destination', destination, 'sent_to', sent_to, 'kind', deliveries.kind,
        'sop_instance_uid', sop_instance_uid, 'answer', answer, 'remove_from_pacs',
        IIF(results.state = 'withdrawn' AND deliveries.state = 'delivered', json('true'), NULL))
    FROM jobs JOIN results ON job_id = jobs.id JOIN deliveries ON result_id = results.id
    WHERE series_id = :series
    ORDER BY 1"""


def trail(database: Database, wanted: str | None = None) -> Iterator[Entry]:
    """Series by series. `wanted` is a study or series UID, an accession number or a patient id."""
    after = 0
    while True:
        # In pages, so that a long export does not keep the gateway's log from being written back.
        with database.transaction() as db:
            page = db.execute(
                f"""SELECT id, study_uid, series_uid FROM series WHERE id > :after
                    AND {WANTED}
                    ORDER BY id LIMIT {_PAGE}""",
                {"after": after, "wanted": wanted},
            ).fetchall()
            events = [db.execute(_EVENTS, {"series": series["id"]}).fetchall() for series in page]
        if not page:
            return
        after = page[-1]["id"]
        for series, own in zip(page, events, strict=True):
            for at, event, details in own:
                about = {
                    "at": at,
                    "event": event,
                    "study_uid": series["study_uid"],
                    "series_uid": series["series_uid"],
                }
                yield about | {key: value for key, value in json.loads(details).items() if value is not None}
