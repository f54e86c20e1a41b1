import asyncio
import sqlite3
from contextlib import closing

import pytest

from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.record.observations import LeftQueue
from condor_ledger.store.database import open_database
from tests.support.ledger import ledger
from tests.support.logtext import T0, JobLog
from tests.support.record import import_into, select, whole_record


def job(job_id="1.0", start=T0):
    return JobLog(job_id, start).submit().execute(5).evicted(50).execute(60).terminated(99)


def job_ids(database):
    return [row["job_id"] for row in select(database, "SELECT job_id FROM jobs ORDER BY 1")]


def test_rebuild_corrects_records_without_the_logs_and_keeps_keys(tmp_path):
    database, late = tmp_path / "db", JobLog().execute(60).terminated(99).write(tmp_path / "late.log")
    for log in (late, job().write(tmp_path / "whole.log")):  # so the keys are not those of a fresh import
        import_into(database, log)
        log.unlink()
    before = whole_record(database, keys=True)
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript(
            "UPDATE attempt_records SET host = 'wrong', outcome = 'error'; UPDATE job_records SET starts = 9"
        )
    assert ledger("rebuild", "--db", database).stdout == "Rebuilt 1 job.\n"
    assert whole_record(database, keys=True) == before


@pytest.mark.parametrize("deleted", [False, True])
def test_forget_undoes_a_log_read_in_the_wrong_zone(tmp_path, deleted):
    database, copy = tmp_path / "db", job().write(tmp_path / "copy.log")
    import_into(database, job().write(tmp_path / "job.log"), timezone="UTC")
    before = whole_record(database, keys=True)
    assert "exactly 9h apart" in ledger("import", copy, "--timezone", "Asia/Tokyo", "--db", database).stderr
    if deleted:
        copy.unlink()
    assert ledger("forget", copy, "--db", database).stdout.startswith("Forgot 1 log, and 1 job")
    assert whole_record(database, keys=True) == before
    assert import_into(database, job().write(copy)).events == 5
    assert whole_record(database, keys=True) == before


def test_a_wrong_year_gets_the_warning(tmp_path, caplog):
    import_into(
        tmp_path / "db", job().write(tmp_path / "a"), job(start=T0 - 365 * 86400).write(tmp_path / "b")
    )
    assert "wrong time zone or year" in caplog.text


@pytest.mark.parametrize(
    ("source", "left"),
    [
        ("EventLog.old", ["3.0", "4.0", "5.0"]),
        ("EventLog.7", ["3.0", "4.0", "5.0"]),
        ("a[1].log", ["1.0", "2.0", "4.0", "5.0"]),
        ("*.log", ["1.0", "2.0", "5.0"]),
        ("**/*.log", ["1.0", "2.0"]),
        ("sub", ["1.0", "2.0", "3.0", "4.0"]),
    ],
)
def test_forget_takes_what_is_named_and_no_more(tmp_path, source, left):
    (tmp_path / "sub").mkdir()
    logs = [
        JobLog("1.0").header(0).submit(0).write(tmp_path / "EventLog.old"),
        JobLog("2.0").header(9).submit(9).write(tmp_path / "EventLog"),
        *(
            job(f"{n}.0").write(tmp_path / name)
            for n, name in enumerate(["a[1].log", "a1.log", "sub/b.log"], 3)
        ),
    ]
    import_into(tmp_path / "db", *logs)
    for log in logs:
        log.unlink()
    ledger("forget", tmp_path / source, "--db", tmp_path / "db")
    assert job_ids(tmp_path / "db") == left


def test_forget_refuses_what_was_never_read(tmp_path, monkeypatch):
    import_into(tmp_path / "db", job().write(tmp_path / "job.log"))
    monkeypatch.chdir(tmp_path)
    for source in ("", "job.log.1"):
        assert "nothing was read from" in ledger("forget", source, "--db", "db", check=False).stderr
    assert job_ids(tmp_path / "db") == ["1.0"]


def test_forget_leaves_no_gone_job_behind(tmp_path):
    async def find_it_absent():
        async with open_database(tmp_path / "db", "run") as database:
            await (await Pipeline.open(database)).observe(
                "ap", "", [LeftQueue(1, 0, 0, T0 + 99, queued_at=T0)]
            )

    import_into(tmp_path / "db", JobLog().submit().write(tmp_path / "job.log"))
    asyncio.run(find_it_absent())
    assert select(tmp_path / "db", "SELECT state FROM jobs") == [{"state": "gone"}]
    ledger("forget", tmp_path / "job.log", "--db", tmp_path / "db")
    assert job_ids(tmp_path / "db") == []
