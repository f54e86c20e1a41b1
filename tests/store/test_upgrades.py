"""Each released format has a database in upgrades/ that its version wrote, and the rows that it printed."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from condor_ledger.store import schema
from tests.support.ledger import ledger, rows
from tests.support.logtext import JobLog
from tests.support.record import integrity_of

UPGRADES = Path(__file__).with_name("upgrades")
VERSIONS = range(1, len(schema.migrations()) + 1)
SCHEMA = "SELECT name, sql FROM sqlite_master ORDER BY name"


@pytest.mark.parametrize("version", VERSIONS)
def test_it_opens_whole_and_its_events_fold_to_the_same_rows(tmp_path, version):
    database = shutil.copy(UPGRADES / f"format-{version}.db", tmp_path)
    expected = json.loads((UPGRADES / f"format-{version}.json").read_text())
    ledger("rebuild", "--db", database)
    for command, printed in expected.items():
        now = rows(command, "--db", database)
        assert [{name: row[name] for name in old} for row, old in zip(now, printed, strict=True)] == printed
    ledger("import", JobLog("999.0").submit().write(tmp_path / "job.log"), "--db", database)
    assert len(rows("jobs", "--db", database)) == len(expected["jobs"]) + 1
    assert integrity_of(database) == "ok"


@pytest.mark.parametrize("version", VERSIONS)
def test_a_released_migration_has_not_changed(version):
    fixture = (UPGRADES / f"format-{version}.db").as_uri()
    with (
        closing(sqlite3.connect(f"{fixture}?immutable=1", uri=True)) as old,
        closing(sqlite3.connect(":memory:")) as new,
    ):
        new.executescript(schema.upgrade_script(0, schema.migrations()[:version]))
        assert new.execute(SCHEMA).fetchall() == old.execute(SCHEMA).fetchall()
