"""What an operator and intake ask of a long ledger."""

import sqlite3
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from statistics import median

from preread.config import Config
from preread.drift import drifts
from preread.ledger.arrivals import Arrival, Arrivals, Owner
from preread.ledger.database import LEDGER, Database
from preread.ledger.jobs import Jobs, Priority
from preread.ledger.observations import Observations
from preread.ledger.retention import Retention
from preread.ledger.studies import Studies
from preread.operations.status import status
from preread.operations.story import story, timeline
from preread.routing import Router
from preread_inference.imaging.header import Header, Kind

# One study a minute: nine films to one CT of 91 slices, each with two results and three deliveries.
_FILL = """
    CREATE TEMP TABLE n AS WITH RECURSIVE up(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM up LIMIT {most})
        SELECT i, 60.0 * i AS at, IIF(i % 10, 'radiograph', 'ct') AS kind FROM up;
    INSERT INTO senders (ae_title) VALUES ('CR');
    INSERT INTO associations SELECT i, 'CR', '10.0.0.1', 'released', at, at, NULL FROM n;
    INSERT INTO series (id, series_uid, owner_digest, study_uid, patient_id, accession_number, named_since)
        SELECT i, '2.' || i, i, '1.' || i, 'P' || i, 'A' || i, IIF(i > {most} - 129600, at, NULL) FROM n;
    INSERT INTO instances (series_id, association_id, sop_class_uid, sop_instance_uid, exposure_uid, kind,
            path, file_digest, received_at, kept_since)
        SELECT n.i, n.i, '', hex(randomblob(24)), n.i, n.kind, hex(randomblob(24)), hex(randomblob(32)), n.at,
            IIF(n.i > {most} - 4320, n.at, NULL)
        FROM n CROSS JOIN (SELECT i FROM n LIMIT 91) slice WHERE n.kind = 'ct' OR slice.i = 1;
    INSERT INTO jobs (id, series_id, kind, source_uid, exposure_uid, state, created_at, ended_at)
        SELECT i, i, kind, '2.' || i, i, 'done', at, at FROM n;
    INSERT INTO job_instances SELECT series_id, id FROM instances;
    INSERT INTO results (job_id, analysis, revision, status, state, pixel_digest, verdict_digest, bundles,
            summary, created_at)
        SELECT i, column1, 1, 'analysed', 'current', '', '', '',
            json_object('bundle', json_object('name', 'x', 'version', '1')), at
        FROM n CROSS JOIN (VALUES ('pleural_effusion'), ('tuberculosis'));
    INSERT INTO deliveries (series_id, result_id, destination, kind, state, created_at, due_at, ended_at)
        SELECT i, 2 * i, 'pacs', column1, 'delivered', at, at, at FROM n CROSS JOIN (VALUES (1), (2), (3));
    INSERT INTO observations (signal, bundle, station, value, doubtful, at)
        SELECT analysis, 'x', job_id % 20, abs(random() % 1000) / 1000.0, 0, created_at FROM results;"""


def at_size(folder: Path, instances: int) -> Iterator[str]:
    folder.mkdir()
    (folder / "spool").mkdir()
    Database(folder / LEDGER).close()
    with closing(sqlite3.connect(folder / LEDGER)) as db:
        db.executescript(f"BEGIN; {_FILL.format(most=(most := instances // 10))} COMMIT")
    config, now = Config(data_dir=folder), 60.0 * most
    with closing(Database(folder / LEDGER)) as database:
        studies, arrivals, numbers = Studies(database), Arrivals(database, Router(config)), iter(range(10**9))

        def arrive() -> object:
            uid = f"9.{next(numbers)}"
            header = Header("", uid, uid, Kind.RADIOGRAPH, None, uid, None)
            return arrivals.record([Arrival(header, Owner(uid, uid), 1, now, uid, uid, uid)])

        work: dict[str, Callable[[], object]] = {
            "status": lambda: status(config, database, None, now),
            "explain": lambda: [
                (story(studies.series(i)), timeline(studies.events(i))) for i in studies.find("A500", 50)
            ],
            "recent studies": lambda: [story(studies.series(each)) for each in studies.find(None, 25)],
            "search": lambda: studies.find("A1", 25, prefix=True),
            "drift": lambda: drifts(
                Observations(database), {"pleural_effusion": "x", "tuberculosis": "x"}, now
            ),
            "enter a film": arrive,
            "next job": lambda: Jobs(database).next_waiting(Priority.LOW),
            "retention": lambda: Retention(database).forget_images(now - 4321 * 60, lambda _: None),
        }
        times = {name: median(_milliseconds(each) for _ in range(7)) for name, each in work.items()}
        tracemalloc.start()
        for each in work.values():
            each()
        peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
    size = f"{instances:,} instances, {(folder / LEDGER).stat().st_size / 1e6:.0f} MB"
    took = ", ".join(f"{name} {each:.2f} ms" for name, each in times.items())
    yield f"{size}: {took}; {peak_mb:.1f} MB at most"


def _milliseconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return 1000 * (time.perf_counter() - began)
