"""A mirror that two hosts filled with format 1. In format-1/ are its rows, and one host's database."""

import re
import shutil
import uuid
from pathlib import Path

import pytest

from condor_ledger.mirror import schema
from tests.mirror.ledgers import VIEWS, ledger_with, local, mirrored, sync
from tests.support.ledger import ledger
from tests.support.postgres import query

pytestmark = pytest.mark.slow

RELEASED = Path(__file__).with_name("format-1")
OF_HOST = """
    SELECT job_id, result, exit_signal, kept_seconds, lost_seconds, inferred ? 'result' AS guessed
    FROM jobs WHERE ledger_host = %s ORDER BY job_id::numeric
"""


def right_values(base, guessed):
    """Job 2 keeps 30 s of 40 before an eviction, and 60 s of 1000 before it exits with 3."""
    return [
        (f"{base + 1}.0", "succeeded", None, 100, 0, guessed),
        (f"{base + 2}.0", "failed", None, 90, 950, guessed),
        (f"{base + 3}.0", "failed", 11, 0, 500, guessed),
        (f"{base + 4}.0", None, None, 0, 20, False),
    ]


def jobs_of(url, host):
    return [tuple(row.values()) for row in query(url, OF_HOST, [host])]


@pytest.fixture
def released(url):
    query(url, schema.migrations()[0] + (RELEASED / "rows.sql").read_text())
    return url


def test_rows_of_hosts_that_are_not_upgraded_are_put_right_from_their_exit_codes(released, tmp_path):
    counts = ", ".join(f"(SELECT count(*) FROM {view} WHERE ledger_host != 'ap3') {view}" for view in VIEWS)
    before = query(released, f"SELECT {counts}")
    sync(new := ledger_with(tmp_path, "ap3", [1]), released, "ap3")
    assert mirrored(new, released) == local(new)
    assert query(released, f"SELECT {counts}") == before
    assert jobs_of(released, "ap2") == right_values(0, True) + right_values(10, True)
    sql = "SELECT result, kept_seconds, lost_seconds, inferred FROM attempts WHERE job_id = '2.0'"
    assert [tuple(row.values()) for row in query(released, f"{sql} AND schedd ~ 'ap2' ORDER BY attempt")] == [
        (None, 30, 10, ["cause"]),
        ("failed", 60, 940, ["result"]),
    ]


@pytest.mark.parametrize("damage", ["SELECT 1", "DROP VIEW actions", "DROP TABLE ledger_format"])
def test_grants_and_users_own_views_outlast_the_upgrade_and_a_mending(released, tmp_path, damage):
    role = f"reader_{uuid.uuid4().hex}"
    query(
        released,
        f"CREATE ROLE {role}; GRANT SELECT ON jobs, attempts TO {role}; "
        "CREATE VIEW mine AS SELECT * FROM jobs; "
        "CREATE VIEW waste AS SELECT sum(lost_seconds) AS lost FROM attempts WHERE ledger_host = 'ap2'",
    )
    columns = list(query(released, "SELECT * FROM jobs")[0])
    sync(new := ledger_with(tmp_path, "ap3", [1]), released, "ap3")
    query(released, damage)
    sync(new, released, "ap3")
    assert list(query(released, "SELECT * FROM jobs")[0])[: len(columns)] == columns
    assert len(query(released, "SELECT * FROM mine")) == 17
    assert query(released, "SELECT * FROM waste") == [{"lost": 2 * (950 + 500 + 20)}]
    as_reader = f"{released}?options=-crole%3D{role}"
    assert query(as_reader, "SELECT current_user::text AS who") == [{"who": role}]
    assert jobs_of(as_reader, "ap2") == jobs_of(released, "ap2")


def test_an_upgraded_host_sends_its_jobs_again_and_its_pruned_ones_stay(released, tmp_path):
    path = Path(shutil.copy(RELEASED / "ap1.db", tmp_path))
    ledger("rebuild", "--db", path)
    sync(path, released)
    assert jobs_of(released, "ap1") == right_values(0, True) + right_values(10, False)
    assert jobs_of(released, "ap2") == right_values(0, True) + right_values(10, True)
    theirs = mirrored(path, released)
    assert all(row in theirs[view] for view, rows in local(path).items() for row in rows)


def test_a_later_format_may_replace_one_view_that_another_reads(released, tmp_path, monkeypatch):
    view = re.search(r"CREATE OR REPLACE VIEW attempts AS[^;]*;", schema.migrations()[-1])[0]
    later = "ALTER TABLE ledger_attempts ADD COLUMN IF NOT EXISTS added bigint; "
    scripts = [
        *schema.migrations(),
        later + view.replace("\nFROM ledger_attempts", ", added FROM ledger_attempts"),
    ]
    monkeypatch.setattr(schema, "migrations", lambda: scripts)
    sync(ledger_with(tmp_path, "ap3", [1]), released, "ap3")
    assert query(released, "SELECT DISTINCT added FROM attempts") == [{"added": None}]
    assert jobs_of(released, "ap2") == right_values(0, True) + right_values(10, True)
