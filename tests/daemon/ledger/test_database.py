import shutil
from contextlib import closing

import pytest

from preread.ledger.database import MIGRATIONS, Database
from preread_inference.errors import OperatorError


def one(database, query):
    with database.transaction() as db:
        return db.execute(query).fetchone()[0]


@pytest.fixture
def ledger(tmp_path):
    with closing(Database(tmp_path / "ledger")) as database:
        one(database, "INSERT INTO senders (ae_title) VALUES ('CT1') RETURNING 1")
    return tmp_path / "ledger"


def with_migration(tmp_path, script):
    folder = shutil.copytree(MIGRATIONS, tmp_path / "migrations", dirs_exist_ok=True)
    (folder / "9999_test.sql").write_text(script)
    return folder


def test_commits_are_synced(ledger):
    with closing(Database(ledger)) as database:
        assert (one(database, "PRAGMA journal_mode"), one(database, "PRAGMA synchronous")) == ("wal", 2)


def test_a_migration_keeps_the_rows_and_an_older_release_then_refuses_the_ledger(ledger, tmp_path):
    with closing(Database(ledger, with_migration(tmp_path, "ALTER TABLE senders ADD note TEXT"))) as database:
        assert one(database, "SELECT ae_title FROM senders WHERE note IS NULL") == "CT1"
    with pytest.raises(OperatorError, match="a newer preread wrote it"):
        Database(ledger)


def test_a_migration_that_fails_changes_nothing(ledger, tmp_path):
    with pytest.raises(OperatorError, match="cannot open the ledger"):
        Database(ledger, with_migration(tmp_path, "DELETE FROM senders; NOT SQL"))
    with closing(Database(ledger)) as database:
        assert one(database, "SELECT ae_title FROM senders") == "CT1"
