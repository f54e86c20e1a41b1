"""Answers from the hourly sums, against the same answers from the attempts alone."""

import os
import random
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from condor_ledger.cli import cli
from condor_ledger.ingest.maintenance import Maintenance
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.ingest.rebuild import forget, rebuild
from condor_ledger.ingest.upgrade import upgrade
from condor_ledger.reports import activity, hourly
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.usual import sum_in_advance
from condor_ledger.reports.window import Window
from condor_ledger.store import kept_sums
from condor_ledger.store.reader import open_for_queries
from tests.mirror.ledgers import with_database
from tests.reports.asking import ask, database_of, keyed
from tests.reports.samples import NOON, Sample
from tests.support.logtext import T0, JobLog
from tests.support.record import import_into

HOUR = 3600
CORES = 2  # of a JobLog's slot
QUESTIONS = [
    *(
        ("waste", *by.split())
        for by in ("owner", "hour", "day", "day owner", "host", "host hour", "TIER cause")
    ),
    *(("waste", *by.split()) for by in ("state", "schedd", "batch dag dag_node universe")),
    ("resources", "owner"),
    ("resources", "host", "day"),
    ("preemption",),
    ("preemption", "owner"),
    ("claims",),
    ("hosts",),
    ("hosts", "job"),
]
FILTERS = [
    *[{}] * 3,
    {"owners": ["bob"]},
    {"hosts": ["wn2"]},
    {"results": ["failed"]},
    {"states": ["held"]},
    {"attributes": [("TIER", "Low")]},
]
OF_JOBS = {
    "owner": ["alice", "bob", "carol", None],
    "universe": ["vanilla", "vanilla", "local", None],
    "inferred": [None] * 30 + ['["zone"]', '["year"]'],
    "attributes": ['{"TIER": "Low"}', '{"tier": 2}', None],
    "dag_node": ["A", None],
    "batch_name": ["sweep", None],
    "dag_job_id": ["7.0", None],
    "state": ["held", "removed"],
    "result": ["failed", "succeeded", None],
}


@pytest.fixture(autouse=True)
def every_window_is_large(monkeypatch):
    monkeypatch.setattr(hourly, "LEAST_ATTEMPTS", 1)


def answer(db, question, window, **filters):
    if question == "activity":
        given = Filters(window=window, **filters)
        return activity.endings(db, given), activity.latest_attempts(db, given, 5)
    report = ask(question[0], db, *question[1:], since=window.since, until=window.until, **filters)
    return report.rows, report.totals, report.notes, report.summary


def check(path, window=Window(), questions=(*QUESTIONS, "activity"), **filters):  # noqa: B008
    with closing(open_for_queries(path)) as db:
        for question in questions:
            with pytest.MonkeyPatch.context() as plainly:
                plainly.setattr(hourly, "LEAST_ATTEMPTS", 10**9)
                plain = answer(db, question, window, **filters)
            assert answer(db, question, window, **filters) == plain, (question, window, filters)


def an_attempt(rng):
    """Amounts are such that floats add them exactly, in any order."""
    opened = NOON + rng.randrange(8) * HOUR + rng.choice([0, 1, 1799, HOUR - 1, rng.randrange(HOUR)])
    wall = rng.choice([0, 64, 512, 4096, 65536])
    started = rng.choice([opened, opened + 1, None])
    outcome, cause, result = rng.choice(
        [("evicted", "pool", None)] * 3
        + [("completed", "job", "succeeded"), ("completed", "job", "failed"), ("running", None, None)]
        + [("vanished", "unknown", None)]
    )
    return {
        "opened_at": opened,
        "started_at": started,
        "ended_at": None if outcome == "running" else (started or opened) + wall,
        "last_seen_at": (started or opened) + wall,
        "wall_seconds": started and wall,
        "kept_seconds": started and rng.choice([0, wall // 2, wall]),
        "outcome": outcome,
        "cause": cause,
        "result": result,
        "host": rng.choice(["wn1.example.org", "wn2.example.org", "192.0.2.1", None]),
        "address": rng.choice(["192.0.2.1", "192.0.2.2"]),
        "node_hosts": rng.choice([None] * 5 + ['["wn1.example.org", "wn2.example.org"]']),
        "cpus": rng.choice([1, 4, None]),
        "gpus": rng.choice([2, None]),
        "cpu_seconds": wall // 2,
        "request_memory_mb": rng.choice([2048, None]),
        "peak_memory_mb": 512,
        "waited_seconds": rng.choice([0, 30, 5000, None]),
        "claim": rng.choice(["a", "b", "c", None]),
    }


def a_record(path, rng, jobs=40):
    sample = Sample(path)
    sample.connection.execute("PRAGMA journal_mode = WAL")
    for number in range(jobs):
        attempts = [an_attempt(rng) for _ in range(rng.randint(1, 3))]
        fields = {name: rng.choice(values) for name, values in OF_JOBS.items()}
        sample.job(f"{number}.0", *attempts, ended_at=rng.choice([None, NOON + 30 * HOUR]), **fields)
    return closing(sample.connection)


def change(db, rng, table, values):
    """In each way that the writer does."""
    row = dict(rng.choice(db.execute(f"SELECT * FROM {table}").fetchall()))
    names = ["job_key", "attempt"][: 1 + (table == "attempt_records")]
    where, key = " AND ".join(f"{name} = ?" for name in names), [row[name] for name in names]
    way = rng.choice(["replace", "update", "delete"][: len(names) + 1])
    if way == "replace":
        db.execute(
            f"INSERT OR REPLACE INTO {table} VALUES ({', '.join('?' * len(row))})", [*(row | values).values()]
        )
    elif way == "update":
        assignments = ", ".join(f"{name} = ?" for name in values)
        db.execute(f"UPDATE {table} SET {assignments} WHERE {where}", [*values.values(), *key])
    else:
        db.execute(f"DELETE FROM {table} WHERE {where}", key)


def a_window(rng):
    since = NOON + rng.randrange(-1, 5) * HOUR + rng.choice([0, 0, 0.5, 1, 1800])
    until = since + rng.choice([1, 2, 4, 12]) * HOUR + rng.choice([0, 0, -1, 900])
    return Window(rng.choice([since, since, None]), rng.choice([until, until, None]))


@pytest.mark.parametrize("seed", range(3))
def test_any_window_and_filter_gives_the_plain_answer(tmp_path, seed):
    rng = random.Random(seed)
    with a_record(path := tmp_path / "ledger.db", rng):
        for _ in range(6):
            check(path, a_window(rng), **rng.choice(FILTERS))
    assert Path(f"{path}-sums").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("seed", range(2))
def test_no_sum_outlives_a_change(tmp_path, seed):
    rng = random.Random(seed)
    questions = [
        ("waste", "owner", "TIER", "state"),
        ("waste", *["owner", "TIER", "batch", "dag", "dag_node", "universe"]),
    ]
    with a_record(path := tmp_path / "ledger.db", rng, jobs=12) as db:
        for name in [*OF_JOBS] * 3:
            change(db, rng, "job_records", {name: rng.choice(OF_JOBS[name][-4:])})
            check(path, questions=questions)
            change(db, rng, "attempt_records", an_attempt(rng))
            check(path, questions=questions)


@pytest.mark.parametrize("way", ["UPDATE", "REPLACE"])
def test_a_hosts_last_reason_follows_the_jobs_post_script(tmp_path, way):
    sample = Sample(path := tmp_path / "ledger.db")
    failed = {"outcome": "completed", "cause": "host", "result": "failed", "exit_code": 3}

    def reason_with(**values):
        if way == "UPDATE":
            db.execute(f"UPDATE job_records SET {', '.join(f'{n} = {v}' for n, v in values.items())}")
        else:
            row = dict(db.execute("SELECT * FROM job_records").fetchone()) | values
            db.execute(f"REPLACE INTO job_records VALUES ({', '.join('?' * len(row))})", [*row.values()])
        return ask("hosts", path).rows[0]["last_reason"]

    with closing(sample.connection) as db:
        db.execute("PRAGMA journal_mode = WAL")
        sample.job("1.0", failed)
        assert reason_with(attempts=1) == "exit code 3"
        assert reason_with(post_script_exit_code=7) == "the POST script returned 7"
        assert reason_with(attempts=2) == "exit code 3"
    assert Path(f"{path}-sums").exists()


def test_sums_by_day_are_not_taken_for_those_of_another_zone(tmp_path):
    with a_record(path := tmp_path / "ledger.db", random.Random(0)):
        try:
            for zone in ("Asia/Kolkata", "Pacific/Auckland"):
                os.environ["TZ"] = zone
                time.tzset()
                check(path, Window(NOON + 1800), [("waste", "day"), ("waste", "hour")])
        finally:
            os.environ["TZ"] = "UTC"
            time.tzset()


def job(number, owner, start, hours):
    log = JobLog(f"{number}.0").submit(start).ad(start, 0, Owner=owner)
    return log.execute(start + 10, "wn1").terminated(start + 10 + hours * HOUR)


def kept_hours(path):
    check(path, questions=[("waste", "owner"), ("preemption",)])
    return {owner: kept / CORES for owner, (kept,) in keyed(ask("waste", path), "kept_core_hours").items()}


def test_sums_follow_late_events_rebuild_forget_retention_and_a_restore(tmp_path):
    path = database_of(tmp_path, job(1, "alice", 0, 2), job(2, "mallory", 0, 1))
    backup = shutil.copy(path, tmp_path / "backup.db")
    assert kept_hours(path) == {"alice": 2, "mallory": 1}
    import_into(path, late := job(3, "alice", 0, 2).write(tmp_path / "late.log"), timezone="UTC")
    assert kept_hours(path) == {"alice": 4, "mallory": 1}
    with_database(path, rebuild)
    assert kept_hours(path) == {"alice": 4, "mallory": 1}
    with_database(path, lambda database: forget(database, str(late)))
    assert kept_hours(path) == {"alice": 2, "mallory": 1}

    async def prune(database):
        await Maintenance(await Pipeline.open(database), lambda: 0).prune(T0 + HOUR + 60)

    with_database(path, prune)
    with closing(open_for_queries(path)) as db:
        sum_in_advance(db, T0 + 9 * HOUR, {})
    assert b"mallory" not in Path(f"{path}-sums").read_bytes()
    assert kept_hours(path) == {"alice": 2}
    shutil.copy(backup, path)
    assert kept_hours(path) == {"alice": 2, "mallory": 1}


def test_no_sum_outlives_the_last_job(tmp_path):
    path = database_of(tmp_path, job(1, "mallory", 0, 1))
    assert kept_hours(path) == {"mallory": 1}
    with_database(path, lambda database: forget(database, str(tmp_path / "jobs.log")))
    with closing(open_for_queries(path)) as db:
        sum_in_advance(db, T0 + 9 * HOUR, {})
    assert b"mallory" not in Path(f"{path}-sums").read_bytes()


def test_the_forget_command_leaves_no_sum_of_what_it_took_out(tmp_path):
    path = database_of(tmp_path, job(1, "mallory", 0, 1))
    assert kept_hours(path) == {"mallory": 1}
    assert b"mallory" in Path(f"{path}-sums").read_bytes()
    assert CliRunner().invoke(cli, ["forget", str(tmp_path / "jobs.log"), "--db", str(path)]).exit_code == 0
    assert b"mallory" not in Path(f"{path}-sums").read_bytes()


def test_an_upgraded_database_has_its_stamps(tmp_path):
    path = Path(shutil.copy(Path(__file__).parents[1] / "store/upgrades/format-1.db", tmp_path))
    with_database(path, lambda database: upgrade(database, lambda progress: None))
    check(path, questions=[("waste", "owner")])
    assert Path(f"{path}-sums").exists()


@pytest.fixture
def summed(monkeypatch):
    """The hours that were read from the attempts."""
    hours, in_steps = [], hourly._in_steps
    monkeypatch.setattr(hourly, "_in_steps", lambda *given: hours.extend(given[2]) or in_steps(*given))
    return hours


def test_what_the_daemon_sums_in_advance_serves_the_usual_pages(tmp_path, summed):
    path = database_of(
        tmp_path, job(1, "alice", 0, 2), job(2, "bob", 0, 1), job(3, "bob", 0, 1), job(4, "bob", 0, 1)
    )
    with closing(sqlite3.connect(path)) as db, db:  # the waits are read only if a claim ran three jobs
        db.execute("UPDATE attempt_records SET claim = 'kept'")
    Path(f"{path}-wal").touch()  # or it would pass for a backup
    with closing(open_for_queries(path)) as db:
        sum_in_advance(db, T0 + 9 * HOUR, {})
    assert len(set(summed)) == 2
    summed.clear()
    usual = [("waste",), ("waste", "day"), ("waste", "hour"), ("resources",), "activity"]
    check(path, Window(T0 - 5), [*usual, ("preemption",), ("hosts",), ("claims",)])
    check(path, Window(T0 - 5), usual, owners=["bob"])
    assert summed == []


@pytest.mark.parametrize("harm", ["cut", "garbled", "flipped", "locked", "full"])
def test_a_bad_file_of_sums_changes_no_answer(tmp_path, monkeypatch, harm):
    path = database_of(tmp_path, job(1, "alice", 0, 2))
    assert kept_hours(path) == {"alice": 2}
    content = (sums := Path(f"{path}-sums")).read_bytes()
    harmed = {"cut": content[:5000], "garbled": content[::-1], "flipped": content.replace(b"alice", b"alicd")}
    sums.write_bytes(harmed.get(harm, content))
    with closing(sqlite3.connect(sums)) as other:
        if harm == "locked":
            other.execute("BEGIN EXCLUSIVE")
            monkeypatch.setattr(kept_sums, "_BUSY_SECONDS", 0)
        if harm == "full":
            monkeypatch.setattr(kept_sums, "_MOST_BYTES", 0)
            check(path, questions=[("waste", "host")])
        assert kept_hours(path) == kept_hours(path) == {"alice": 2}


def test_a_backup_stays_one_file(tmp_path):
    path = database_of(tmp_path, job(1, "alice", 0, 2))
    (folder := tmp_path / "backups").mkdir()
    assert kept_hours(Path(shutil.copy(path, folder))) == {"alice": 2}
    assert [file.name for file in folder.iterdir()] == ["ledger.db"]
