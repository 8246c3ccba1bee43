"""What may be forgotten. Digests, findings and the audit trail never are."""

from collections.abc import Callable

from preread.ledger.database import Database
from preread.ledger.jobs import UNFINISHED

BATCH = 500

_BUSY = f"SELECT 1 FROM jobs WHERE series_id = series.id AND (+state IN {UNFINISHED} OR ended_at > :before)"
_UNDELIVERED = """SELECT 1 FROM results JOIN deliveries ON result_id = results.id
                  WHERE job_id = jobs.id
                  AND (deliveries.state = 'pending' OR deliveries.ended_at > :before)"""


class Retention:
    """Files go before their rows change, so that a full disk, which takes no commit, is still relieved."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def forget_images(self, before: float, remove: Callable[[str], None]) -> int:
        with self._database.transaction() as db:
            rows = db.execute(
                f"""SELECT instances.id, series_id, path FROM instances JOIN series ON series.id = series_id
                    WHERE kept_since < :before AND series.state IS NOT 'receiving' AND NOT EXISTS ({_BUSY})
                    AND NOT EXISTS (SELECT 1 FROM deliveries
                                    WHERE instance_id = instances.id AND +state = 'pending')
                    LIMIT {BATCH}""",
                {"before": before},
            ).fetchall()
            for row in rows:
                remove(row["path"])
            db.executemany(
                "UPDATE instances SET kept_since = NULL WHERE id = ?", [[row["id"]] for row in rows]
            )
            db.executemany(
                """UPDATE results SET queued = FALSE WHERE +queued AND job_id IN (
                       SELECT job_id FROM jobs JOIN job_instances ON job_id = jobs.id
                       JOIN instances ON instances.id = instance_id
                       WHERE jobs.series_id = ? AND kept_since IS NULL)""",
                {(row["series_id"],) for row in rows},
            )
        return len(rows)

    def forget_result_objects(self, before: float, remove: Callable[[str], None]) -> int:
        with self._database.transaction() as db:
            rows = db.execute(
                f"""SELECT id, attempt FROM jobs INDEXED BY jobs_with_folder
                    WHERE attempt IS NOT NULL AND ended_at < :before AND NOT EXISTS ({_UNDELIVERED})
                    LIMIT {BATCH}""",
                {"before": before},
            ).fetchall()
            for row in rows:
                remove(row["attempt"])
            db.executemany("UPDATE jobs SET attempt = NULL WHERE id = ?", [[row["id"]] for row in rows])
        return len(rows)

    def forget_patients(self, before: float) -> int:
        """Not while a result waits: whoever has to mend that needs to find the study."""
        with self._database.transaction() as db:
            count = db.execute(
                f"""UPDATE series SET patient_id = '', accession_number = '', description = '',
                        study_date = '', named_since = NULL
                    WHERE named_since < :before AND state IS NOT 'receiving' AND NOT EXISTS ({_BUSY})
                    AND NOT EXISTS (SELECT 1 FROM deliveries WHERE series_id = series.id
                                    AND (+state = 'pending' OR ended_at > :before))""",
                {"before": before},
            ).rowcount
        if count:
            self._database.empty_log()
        return count

    def knows(self, path: str) -> bool:
        """Whether a received file or an attempt's folder is accounted for, or is about to be."""
        with self._database.transaction() as db:
            return bool(
                db.execute(
                    """SELECT EXISTS (SELECT 1 FROM instances WHERE path = :path AND kept_since IS NOT NULL)
                           OR EXISTS (SELECT 1 FROM jobs WHERE attempt = :path)
                           OR EXISTS (SELECT 1 FROM associations
                                      WHERE state = 'open' AND :path LIKE 'received/%/' || id || '-%')""",
                    {"path": path},
                ).fetchone()[0]
            )
