import shutil
import sqlite3
import threading
from contextlib import closing

from condor_ledger.store.backup import back_up
from tests.support.ledger import ledger, rows
from tests.support.logtext import JobLog
from tests.support.record import import_into, integrity_of, select, whole_record
from tests.support.waiting import wait_until


def test_a_backup_taken_under_load_is_consistent_and_a_restored_daemon_reads_on(tmp_path, start_daemon):
    log, backup, enough = tmp_path / "job.log", tmp_path / "backup.db", threading.Event()
    log.touch()
    daemon = start_daemon(log)

    def write():
        for cluster in range(1, 5000):
            JobLog(f"{cluster}.0").submit().execute(5).evicted(9).execute(20).terminated(30).append_to(log)
            if enough.wait(0.005):
                break

    writer = threading.Thread(target=write)
    writer.start()
    try:
        wait_until(lambda: daemon.metric("condor_ledger_events_total"), "the first events")
        assert ledger("backup", backup, "--db", daemon.database).stdout.startswith(f"Wrote {backup}: ")
    finally:
        enough.set()
        writer.join()
    JobLog("9999.0").submit().append_to(log)
    daemon.kill()
    assert integrity_of(backup) == "ok"
    assert (
        sum(job["attempts"] for job in rows("jobs", "--db", backup))
        == len(rows("attempts", "--db", backup))
        > 0
    )

    for suffix in ("-wal", "-shm"):
        daemon.database.with_name(daemon.database.name + suffix).unlink()
    shutil.copy(backup, daemon.database)
    daemon.start()
    attempts = daemon.metric("condor_ledger_attempts_total")
    daemon.stop()
    import_into(tmp_path / "clean.db", log)
    assert whole_record(daemon.database, keys=True) == whole_record(tmp_path / "clean.db", keys=True)
    assert select(daemon.database, "SELECT count(*) AS n FROM attempts") == [{"n": attempts}]


def test_it_replaces_an_earlier_backup_only_when_told_to_and_never_a_database(tmp_path):
    import_into(database := tmp_path / "db", JobLog().submit().write(tmp_path / "job.log"))
    database.chmod(0o640)
    ledger("backup", tmp_path / "copy", "--db", database)
    assert (tmp_path / "copy").stat().st_mode & 0o777 == 0o640
    assert "give --force" in ledger("backup", tmp_path / "copy", "--db", database, check=False).stderr
    ledger("backup", tmp_path / "copy", "--force", "--db", database)
    assert "working database" in ledger("backup", database, "--force", "--db", database, check=False).stderr
    assert (
        "No such file" in ledger("backup", tmp_path / "absent" / "copy", "--db", database, check=False).stderr
    )


def test_a_backup_holds_nothing_that_was_deleted(tmp_path):
    import_into(database := tmp_path / "db", JobLog().submit().write(tmp_path / "job.log"))
    with closing(sqlite3.connect(database, isolation_level=None)) as db:
        db.execute("PRAGMA secure_delete = OFF")  # SQLite's default, which some distributions change
        # The short one stays inside a page that is in use, and the long one on free pages.
        for length in (1, 5000):
            db.execute("INSERT INTO meta VALUES (?, ?)", (f"gone {length}", "forgotten " * length))
        db.execute("DELETE FROM meta WHERE name LIKE 'gone %'")
    assert b"forgotten" in database.read_bytes()

    back_up(database, copy := tmp_path / "copy", replace=False)

    assert b"forgotten" not in copy.read_bytes()
    assert whole_record(copy, keys=True) == whole_record(database, keys=True)
