import grp
import json
import os
import sqlite3
import sys
from contextlib import closing

import pytest

from tests.store.accounts import ALICE, BOB, as_account, directory_of, need_root, open_directory, run_under
from tests.support.ledger import COMMAND, ledger
from tests.support.logtext import JobLog
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

PLAIN_SQL = (
    "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); print(*c.execute(sys.argv[2])); c.commit()"
)
PINNED = "condor_ledger_database_wal_pinned_pages"


@pytest.fixture
def site():
    need_root()
    with open_directory() as directory:
        JobLog().submit().execute(5).write(directory / "job.log").chmod(0o644)
        yield directory


def sql(launcher, database, statement):
    return run_under(launcher, sys.executable, "-c", PLAIN_SQL, database, statement)


def job_ids(launcher, *options):
    finished = run_under(launcher, *COMMAND, "jobs", "--format", "json", *options)
    assert finished.returncode == 0, finished.stderr
    return [job["job_id"] for job in json.loads(finished.stdout)]


@pytest.mark.parametrize("mode", [0o755, 0o1777], ids=["own directory", "shared directory"])
def test_another_account_reads_and_only_reads_however_the_daemon_ended(site, start_daemon, mode):
    database = directory_of(ALICE, site / "state", mode) / "ledger.db"
    secretive = ["sh", "-c", 'umask 077; exec "$@"', "-"]
    daemon = start_daemon(site / "job.log", database=database, launcher=[*as_account(ALICE), *secretive])
    bob, expected = as_account(BOB), ["1.0"]
    for end in (None, daemon.stop, daemon.kill):
        if end:
            end()
        assert job_ids(bob, "--db", database) == expected
        assert sql(bob, database, "SELECT count(*) FROM jobs").stdout == f"({len(expected)},)\n"
        assert "readonly" in sql(bob, database, "DELETE FROM job_records").stderr
        assert "Permission denied" in run_under(bob, "flock", f"{database}.lock", "true").stderr
        assert "account that owns it" in run_under(bob, *COMMAND, "rebuild", "--db", database).stderr
        assert {file.stat().st_uid for file in database.parent.iterdir()} == {ALICE}
        expected.append(f"{len(expected) + 1}.0")
        JobLog(expected[-1]).submit(10).append_to(site / "job.log")
        if end:
            daemon.start()
        wait_until(lambda: daemon.metric("condor_ledger_jobs") == len(expected), "the next job")


def test_with_read_group_only_its_members_read(site, start_daemon):
    group = next(group for group in grp.getgrall() if group.gr_gid)
    database = site / "ledger.db"
    daemon = start_daemon(site / "job.log", database=database, config=f'read_group = "{group.gr_name}"')
    for end in (lambda: None, daemon.stop):
        end()
        assert job_ids(as_account(ALICE, group.gr_gid), "--db", database) == ["1.0"]
        assert "permission denied" in run_under(as_account(BOB), *COMMAND, "jobs", "--db", database).stderr
        assert all(file.stat().st_mode & 0o027 == 0 for file in site.glob("ledger.db*"))


def test_root_s_import_does_not_lock_the_service_out(site, start_daemon):
    database = directory_of(ALICE, site / "state") / "ledger.db"
    daemon = start_daemon(site / "job.log", database=database, launcher=as_account(ALICE))
    daemon.stop()
    for suffix in ("-wal", "-shm", ".lock"):
        database.with_name(database.name + suffix).unlink()
    ledger("import", JobLog("2.0").submit().write(site / "old.log"), "--db", database)
    daemon.start()
    assert daemon.metric("condor_ledger_jobs") == 2


def test_files_that_another_account_s_sqlite_left_are_cleared(site, start_daemon):
    database = directory_of(ALICE, site / "state", 0o777) / "ledger.db"
    daemon = start_daemon(site / "job.log", database=database, launcher=as_account(ALICE))
    daemon.stop()
    sql(as_account(ALICE), database, "SELECT * FROM jobs")  # a last writing connection deletes -wal and -shm
    assert job_ids(as_account(BOB), "--db", database) == ["1.0"]
    assert {file.stat().st_uid for file in database.parent.iterdir()} == {ALICE}
    sql(as_account(BOB), database, "SELECT * FROM jobs")
    assert BOB in {file.stat().st_uid for file in database.parent.iterdir()}
    daemon.start()
    assert daemon.metric("condor_ledger_database_writable") == 1


def test_an_ordinary_user_needs_no_rights_and_no_configuration(site, start_daemon):
    home = directory_of(BOB, site / "bob", 0o700)
    log = JobLog().submit().execute(5).write(home / "job.log")
    os.chown(log, BOB, BOB)
    bob = [*as_account(BOB), "-u", "XDG_STATE_HOME", "-u", "XDG_CONFIG_HOME", "-u", "CONDOR_CONFIG"]
    without_db = ["sh", "-c", 'exec "$1" "$2" "$3" "$4" "$5" "$8" "$9"', "-"]
    daemon = start_daemon(log, launcher=[*bob, f"HOME={home}", *without_db])
    assert job_ids([*bob, f"HOME={home}"]) == ["1.0"]
    assert daemon.stop() == 0
    assert (home / ".local/state/condor-ledger").stat().st_mode & 0o777 == 0o700
    assert "warning" not in daemon.output()


def test_a_reader_that_pins_the_wal_shows_in_the_metrics(tmp_path, start_daemon):
    log = JobLog().submit().append_to(tmp_path / "job.log")
    daemon = start_daemon(tmp_path / "job.log")
    with closing(sqlite3.connect(f"file:{daemon.database}?mode=ro", uri=True)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM jobs").fetchall()
        log.execute(5).append_to(tmp_path / "job.log")
        wait_until(lambda: daemon.metric(PINNED), "pinned pages")
        assert daemon.rows("jobs")[0]["state"] == "running"
    wait_until(lambda: daemon.metric(PINNED) == 0, "the pages to be let go")
