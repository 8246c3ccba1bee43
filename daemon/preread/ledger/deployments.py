"""The bundles that a site has installed: candidates, and a stack of promoted ones for each analysis."""

from dataclasses import dataclass

from preread.ledger.database import Database


@dataclass(frozen=True)
class Deployment:
    sha256: str
    analysis: str
    role: str
    since: float


class Deployments:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[Deployment]:
        """The one whose role changed last comes last."""
        with self._database.transaction() as db:
            rows = db.execute("SELECT sha256, analysis, role, since FROM deployments ORDER BY rank")
            return [Deployment(*row) for row in rows]

    def active(self) -> dict[str, str]:
        return {each.analysis: each.sha256 for each in self.all() if each.role == "promoted"}

    def candidates(self) -> dict[str, str]:
        return {each.analysis: each.sha256 for each in self.all() if each.role == "candidate"}

    def assign(self, analysis: str, sha256: str, role: str, now: float) -> None:
        """A new candidate retires the one before."""
        with self._database.transaction() as db:
            if role == "candidate":
                db.execute(
                    "UPDATE deployments SET role = 'retired' WHERE analysis = ? AND role = 'candidate'",
                    [analysis],
                )
            db.execute(
                """INSERT OR REPLACE INTO deployments
                   SELECT ?, ?, ?, IFNULL(MAX(rank), 0) + 1, ? FROM deployments""",
                [sha256, analysis, role, now],
            )
            if role != "candidate":
                db.execute(
                    """UPDATE jobs SET state = 'cancelled', ended_at = ?
                       WHERE candidate = ? AND +state = 'waiting'""",
                    [now, sha256],
                )

    def agreement_in_shadow(self, candidate: str) -> tuple[int, int]:
        """On how many sources it has found what the active bundle found, and how many it has read."""
        values = (
            "(SELECT json_group_array(json_extract(value, '$.value') || json_extract(value, '$.present'))"
        )
        with self._database.transaction() as db:
            same, count = db.execute(
                f"""SELECT TOTAL({values} FROM json_each(trial.summary, '$.findings'))
                        = {values} FROM json_each((
                            SELECT summary FROM jobs other JOIN results ON job_id = other.id
                            WHERE source_uid = job.source_uid AND other.id < job.id AND candidate IS NULL
                            AND analysis = trial.analysis AND amends IS NULL ORDER BY results.id DESC LIMIT 1
                        ), '$.findings'))), COUNT(*)
                    FROM jobs job JOIN results trial ON trial.job_id = job.id WHERE job.candidate = ?""",
                [candidate],
            ).fetchone()
        return int(same), count
