"""The SQLite file and its migrations."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from preread_inference.errors import OperatorError

LEDGER = "ledger.sqlite3"
MIGRATIONS = Path(__file__).parent / "migrations"


class Database:
    """One connection, which the gateway's threads take in turn."""

    def __init__(self, path: Path, migrations: Path = MIGRATIONS) -> None:
        path.touch(0o600)
        # SQLite gives its log the same mode. A ledger that was copied back from a backup may have lost it.
        path.chmod(0o600)
        self._lock = threading.Lock()
        self._connection = sqlite3.connect(path, check_same_thread=False)
        self._connection.row_factory = sqlite3.Row
        try:
            # In WAL mode only FULL syncs each commit, which an answer of "success" depends on.
            self._connection.executescript(
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;"
                "PRAGMA foreign_keys=ON; PRAGMA secure_delete=ON"
            )
            self._migrate(sorted(migrations.glob("*.sql")))
        except sqlite3.Error as error:
            self._connection.close()
            raise OperatorError(f"cannot open the ledger {path}: {error}") from None

    @contextmanager
    def transaction(self, *, exclusive: bool = False) -> Iterator[sqlite3.Connection]:
        """If it is `exclusive`, no other connection writes between its reading and its writing."""
        with self._lock, self._connection:
            if exclusive:
                self._connection.execute("BEGIN IMMEDIATE")
            yield self._connection

    @property
    def version(self) -> int:
        """Changes when another connection commits."""
        with self._lock:
            return int(self._connection.execute("PRAGMA data_version").fetchone()[0])

    def empty_log(self) -> None:
        """So that erased values do not live on in it."""
        with self._lock:
            self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    def _migrate(self, scripts: list[Path]) -> None:
        (current,) = self._connection.execute("PRAGMA user_version").fetchone()
        if current > len(scripts):
            raise sqlite3.DatabaseError(f"a newer preread wrote it (version {current}); upgrade preread")
        for version, script in enumerate(scripts[current:], current + 1):
            statements = script.read_text(encoding="utf-8")
            self._connection.executescript(f"BEGIN; {statements}; PRAGMA user_version={version}; COMMIT")
