"""Each released format has a database in upgrades/ that its version wrote, and the rows that it printed."""

import fcntl
import json
import os
import random
import shutil
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import pytest

from condor_ledger.ingest.upgrade import upgrade
from condor_ledger.store import schema
from tests.mirror.ledgers import with_database
from tests.store.accounts import ALICE, need_root
from tests.store.flips import execute, flipped, ruin_page
from tests.support.ledger import ledger, rows
from tests.support.logtext import JobLog
from tests.support.record import integrity_of, select, whole_record
from tests.support.waiting import wait_until

UPGRADES = Path(__file__).with_name("upgrades")
VERSIONS = sorted(int(path.stem.removeprefix("format-")) for path in UPGRADES.glob("format-*.db"))
SCHEMA = "SELECT name, sql FROM sqlite_master ORDER BY name"


@pytest.mark.parametrize("version", VERSIONS)
def test_it_opens_whole_and_its_events_fold_to_the_same_rows(tmp_path, version):
    database = shutil.copy(UPGRADES / f"format-{version}.db", tmp_path)
    expected = json.loads((UPGRADES / f"format-{version}.json").read_text())
    for attempt in expected["attempts"]:
        if version == 1 and attempt["attempt"] == 2:  # each only repeats the peak of the attempt before
            attempt["peak_memory_mb"] = None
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


KEPT = {
    "counters": "SELECT * FROM counters",
    "actions": "SELECT * FROM action_records",
    "keys": "SELECT job_key, attempt_key FROM jobs LEFT JOIN attempts USING (job_key) ORDER BY 1, 2",
    "counted": "SELECT job_key, tag, settled FROM attempt_records",
}


@pytest.fixture
def released(tmp_path):
    return Path(shutil.copy(UPGRADES / "format-1.db", tmp_path / "ledger.db"))


@pytest.fixture
def with_failures(tmp_path):
    """Job 12.0 keeps 90 s of 1040 and exits with 3, and 13.0 dies of signal 11 after 500 s."""
    return Path(shutil.copy(UPGRADES.parents[1] / "mirror/format-1/ap1.db", tmp_path / "failures.db"))


def upgraded(path):
    with_database(path, lambda database: upgrade(database, lambda progress: None))
    return path


def kept_in(path):
    return {name: execute(path, sql) for name, sql in KEPT.items()}


def dump(path):
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
        lines = [
            line for line in connection.iterdump() if 'INTO "hour_stamps"' not in line
        ]  # those are random
        return connection.execute("PRAGMA user_version").fetchone()[0], lines


def results(path):
    sql = "SELECT result, exit_signal, kept_seconds, lost_seconds, inferred FROM jobs ORDER BY job_id"
    return [tuple(row.values()) for row in select(path, sql)]


def test_the_released_database_is_as_the_release_wrote_it():
    digest = sha256((UPGRADES / "format-1.db").read_bytes()).hexdigest()
    assert digest == "c608ef4462ec19eef6d999b41caa879029ecbda0eb278b8393cffe9c5d9c6e8c"


def test_the_daemon_upgrades_tells_systemd_and_counts_nothing_twice(released, tmp_path, start_daemon):
    before = kept_in(released)
    assert kept_in(upgraded(Path(shutil.copy(released, tmp_path / "copy.db")))) == before
    (log := tmp_path / "job.log").touch()
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0ledger-{os.getpid()}")
        daemon = start_daemon(log, database=released, env={"NOTIFY_SOCKET": f"@ledger-{os.getpid()}"})
        told = list(iter(lambda: systemd.recv(4096).decode(), "READY=1"))
    assert all(message.startswith("EXTEND_TIMEOUT_USEC=1800000000\nSTATUS=upgrad") for message in told)
    assert "folded 11 of 11 jobs again" in told[-2]
    assert "folded 11 of 11 jobs again" in daemon.output()
    # The release had counted one ending, and had left that of job 1.0 to be counted.
    wait_until(lambda: daemon.metric("condor_ledger_attempts_total") == 2, daemon.output)
    daemon.stop()
    daemon.start()
    assert daemon.metric("condor_ledger_attempts_total") == 2
    assert daemon.metric("condor_ledger_events_total") == 10
    assert daemon.output().count("upgraded") == 1


def test_the_attempts_of_a_released_database_get_their_waits(released):
    """In lifecycle/ckpt.log, the job is submitted at :14 and opens at :15, and is idle from :25 to :29."""
    sql = "SELECT waited_seconds FROM attempts WHERE job_id = '2.0' AND schedd = 'old.pool.test'"
    assert [row["waited_seconds"] for row in select(upgraded(released), sql)] == [15 - 14, 29 - 25]


def test_a_kill_at_any_point_leaves_the_old_database_or_the_new_one(released, tmp_path):
    (copies := tmp_path / "copies").mkdir()
    subprocess.run([sys.executable, UPGRADES.with_name("kill_upgrades.py"), released, copies], check=True)
    old, new = dump(released), dump(upgraded(released))
    found = []
    for copy in sorted(copies.glob("*.db")):
        found.append(dump(copy))
        assert found[-1] in (old, new)
        assert dump(upgraded(copy)) == new
    assert found.count(old) > 20
    assert found.count(new) > 1


def test_a_query_upgrades_ones_own_database_and_a_backup_stays_one(with_failures, released):
    answer = ledger("jobs", "--result", "failed", "--db", with_failures, "--format", "json")
    assert sorted(job["job_id"] for job in json.loads(answer.stdout)) == ["12.0", "13.0"]
    assert "folded 5 of 5 jobs again" in answer.stderr
    assert results(with_failures)[1:3] == [("failed", None, 90, 950, "[]"), ("failed", 11, 0, 500, "[]")]
    ledger("backup", with_failures, "--force", "--db", released)
    assert dump(with_failures)[0] == dump(released)[0] == 1


@pytest.mark.parametrize("hindrance", ["read-only", "another's", "in use"])
def test_a_query_leaves_other_databases_alone_and_says_what_to_do(released, hindrance):
    before = released.read_bytes()
    with released.with_name("ledger.db.lock").open("w") as lock:
        if hindrance == "read-only":
            released.chmod(0o444)
        elif hindrance == "another's":
            need_root()
            os.chown(released, ALICE, ALICE)
        else:
            fcntl.flock(lock, fcntl.LOCK_EX)
        refused = ledger("jobs", "--db", released, check=False)
    assert (refused.returncode, refused.stdout, released.read_bytes()) == (1, "", before)
    assert "has an older format" in refused.stderr
    assert "restart" in refused.stderr


def test_a_job_that_cannot_be_decoded_is_set_aside_and_judged_by_its_exit_code(with_failures, tmp_path):
    execute(with_failures, "UPDATE event_runs SET events = x'c1' WHERE job_number >> 32 IN (12, 13)")
    assert "jobs 12.0, 13.0" in ledger("backup", tmp_path / "copy", "--db", with_failures, check=False).stderr
    for _ in range(2):
        assert "jobs 12.0, 13.0" in ledger("rebuild", "--db", with_failures).stderr
        assert results(with_failures)[:3] == [
            ("succeeded", None, 100, 0, "[]"),
            ("failed", None, 90, 950, '["result"]'),
            ("failed", 11, 0, 500, '["result"]'),
        ]


def test_no_flipped_bit_in_a_released_database_s_events_is_fatal(released, tmp_path):
    chance = random.Random(10)
    stored = execute(released, "SELECT run_id, events FROM event_runs")
    for number in range(10):
        copy = Path(shutil.copy(released, tmp_path / f"{number}.db"))
        for run_id, blob in chance.sample(stored, 8):
            damaged = flipped(blob, chance.randrange(1 << 16))
            execute(copy, "UPDATE event_runs SET events = ? WHERE run_id = ?", damaged, run_id)
        assert len(select(upgraded(copy), "SELECT * FROM jobs")) >= 13


def test_a_read_position_that_cannot_be_decoded_is_given_up(released, tmp_path):
    expected = whole_record(upgraded(Path(shutil.copy(released, tmp_path / "copy.db"))), keys=True)
    execute(released, "UPDATE files SET resume = x'c1' WHERE log LIKE '%/ckpt.log'")
    assert "ckpt.log, so reading begins anew" in ledger("rebuild", "--db", released).stderr
    assert whole_record(released, keys=True) == expected


def test_a_malformed_database_is_not_upgraded(released):
    ruin_page(released, "event_runs_by_job")
    assert "To restore it" in ledger("rebuild", "--db", released, check=False).stderr
    assert execute(released, "PRAGMA user_version") == [(1,)]


def test_events_that_were_stored_as_those_of_no_job_move_to_their_own_number(released, tmp_path):
    expected = whole_record(upgraded(Path(shutil.copy(released, tmp_path / "copy.db"))), keys=True)
    execute(released, "UPDATE event_runs SET job_number = -1 WHERE job_number = 10 << 32")
    assert whole_record(upgraded(released), keys=True) == expected
    assert len(execute(released, "SELECT 1 FROM event_runs WHERE job_number = 10 << 32")) == 1


def test_transfers_of_common_files_that_the_release_could_not_read_join_their_jobs(tmp_path):
    """The release imported common-files.EventLog, and a job 9.0 whose own shadow sent the files."""
    database = upgraded(Path(shutil.copy(UPGRADES / "common-files-1.db", tmp_path)))
    assert execute(database, "SELECT job_id, host, result FROM common_transfer_rows ORDER BY 1") == [
        ("3.0", "node-b.pool.test", "succeeded"),
        ("3.1", "node-a.pool.test", "succeeded"),
        ("9.0", None, "succeeded"),
    ]
    assert "damaged" not in ledger("status", "--db", database).stdout
