import asyncio
import re
import sqlite3
from contextlib import closing

import pytest

from condor_ledger.errors import LedgerError
from condor_ledger.store import schema
from condor_ledger.store.database import open_database
from tests.support.ledger import ledger
from tests.support.paths import RECORDINGS
from tests.support.record import import_into, select

LOG = RECORDINGS / "lifecycle" / "ckpt.log"


def contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def execute(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def newer(path):
    import_into(path, LOG)
    execute(path, "PRAGMA user_version = 9999")


@pytest.mark.parametrize("command", [("import", LOG), ("jobs",), ("run", LOG), ("rebuild",)])
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (newer, "written by a newer condor-ledger"),
        (
            lambda path: execute(path, "PRAGMA journal_mode = WAL; CREATE TABLE recipes (a)"),
            "another program's",
        ),
        (lambda path: path.write_text("shopping list\n" * 100), "not a condor-ledger database"),
    ],
)
def test_a_newer_or_foreign_database_is_refused_untouched(tmp_path, make, message, command):
    make(tmp_path / "db")
    before = contents(tmp_path)
    refused = ledger(*command, "--db", tmp_path / "db", check=False)
    assert (refused.returncode, len(refused.stderr.splitlines())) == (1, 1)
    assert message in refused.stderr
    assert contents(tmp_path) == before


def open_with(path, migrations):
    async def version():
        async with open_database(path, "test", migrations=migrations) as database:
            return await database.query(
                "SELECT user_version, (SELECT count(*) FROM jobs) FROM pragma_user_version"
            )

    return asyncio.run(version())[0]


def test_a_migration_keeps_the_rows(tmp_path):
    import_into(tmp_path / "db", LOG)
    scripts = [*schema.migrations(), "ALTER TABLE files ADD COLUMN note TEXT;"]
    assert open_with(tmp_path / "db", scripts) == (len(scripts), 1)
    assert open_with(tmp_path / "db", scripts) == (len(scripts), 1)


def test_a_migration_that_fails_leaves_the_old_version_whole(tmp_path):
    import_into(tmp_path / "db", LOG)
    with pytest.raises(LedgerError, match="no such table"):
        open_with(tmp_path / "db", [*schema.migrations(), "DELETE FROM job_records; DROP TABLE absent;"])
    assert len(select(tmp_path / "db", "SELECT * FROM jobs")) == 1


async def test_commits_are_durable_and_all_or_nothing(tmp_path):
    async with open_database(tmp_path / "db", "test") as database:
        assert await database.query("SELECT * FROM pragma_journal_mode, pragma_synchronous") == [("wal", 2)]
        with pytest.raises(LedgerError, match="UNIQUE"):
            await database.commit([("INSERT INTO stale VALUES (?)", [(1,), (2,), (1,)])])
        assert await database.query("SELECT * FROM stale") == []


async def test_there_is_one_writer_however_the_path_is_spelled(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "db")
    async with open_database(tmp_path / "db", "import"):
        with pytest.raises(LedgerError, match=re.escape("in use by `condor-ledger import`")):
            async with open_database(tmp_path / "link", "run"):
                pass


def test_the_views_answer_in_plain_sql(tmp_path):
    import_into(tmp_path / "db", LOG)
    assert select(
        tmp_path / "db",
        "SELECT job_id, attempt, max(taken_at) AS last, count(*) AS n FROM attempts "
        "JOIN checkpoints USING (job_key, attempt_key) GROUP BY attempt",
    ) == [
        {"job_id": "2.0", "attempt": 1, "last": "2026-12-25T10:16:25Z", "n": 3},
        {"job_id": "2.0", "attempt": 2, "last": "2026-12-25T10:16:33Z", "n": 1},
    ]
