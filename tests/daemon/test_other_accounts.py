import grp
import json
import os
import pwd
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.store.accounts import ALICE, BOB, as_account, directory_of, need_root, open_directory, run_under
from tests.support.http import ask
from tests.support.ledger import COMMAND, ledger
from tests.support.logtext import JobLog
from tests.support.paths import CHECKOUT
from tests.support.rules import rule
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

PLAIN_SQL = (
    "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); print(*c.execute(sys.argv[2])); c.commit()"
)
LOCK = """import fcntl, sys
files = [open(name) for name in sys.argv[1:]]
for file in files: fcntl.lockf(file, fcntl.LOCK_SH)
print("locked"); sys.stdin.read()"""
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
def test_the_daemon_s_group_reads_and_only_reads_however_the_daemon_ended(site, start_daemon, mode):
    database = directory_of(ALICE, site / "state", mode) / "ledger.db"
    secretive = ["sh", "-c", 'umask 077; exec "$@"', "-"]
    daemon = start_daemon(site / "job.log", database=database, launcher=[*as_account(ALICE), *secretive])
    bob, expected = as_account(BOB, ALICE), ["1.0"]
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


def opened_by(launcher, folder):
    paths = [folder, *(path for path in folder.iterdir() if not path.is_socket())]
    return [path.name for path in paths if run_under(launcher, "sh", "-c", ': <"$0"', path).returncode == 0]


def test_another_account_opens_nothing_and_asks_the_daemon(site, start_daemon):
    database = directory_of(ALICE, site / "state") / ("deep" * 30) / "ledger.db"
    generous = ["sh", "-c", 'umask 0; exec "$@"', "-"]
    alice, bob = [*as_account(ALICE), *generous], as_account(BOB)
    daemon = start_daemon(site / "job.log", database=database, launcher=alice, public=False)
    assert run_under(alice, *COMMAND, "rules", "pause", "--db", database).returncode == 0
    assert Path(f"{database}.actions").exists()
    assert opened_by(bob, database.parent) == []
    assert job_ids(bob, "--db", database) == ["1.0"]
    assert daemon.get("/api/v1/jobs")[0] == 200
    assert run_under(bob, *COMMAND, "link", "--db", database).stdout == f"{daemon.url}/\n"

    backup = site / "state" / "backup.db"
    assert "permission denied" in run_under(bob, *COMMAND, "backup", "/dev/shm/x", "--db", database).stderr
    assert run_under(alice, *COMMAND, "backup", backup, "--db", database).returncode == 0
    assert backup.stat().st_mode & 0o777 == 0o640

    for end in (daemon.stop, daemon.kill):
        end()
        refused = run_under(bob, *COMMAND, "jobs", "--db", database)
        assert (refused.returncode, refused.stdout) == (1, "")
        assert "the daemon is not running" in refused.stderr
        assert "--log FILE" in refused.stderr
        daemon.start()
        assert job_ids(bob, "--db", database) == ["1.0"]


def test_a_lock_from_before_the_upgrade_stops_nothing(site, start_daemon):
    database = directory_of(ALICE, site / "state") / "ledger.db"
    shutil.copy(CHECKOUT / "tests/store/upgrades/format-1.db", database)
    with closing(sqlite3.connect(database)) as released:
        released.execute("PRAGMA journal_mode = WAL")
    for ending in ("", "-wal", "-shm", ".lock"):  # as the release leaves them
        file = Path(f"{database}{ending}")
        file.touch()
        file.chmod(0o600 if ending == ".lock" else 0o644)
        os.chown(file, ALICE, ALICE)
    locking = [*as_account(BOB), sys.executable, "-uc", LOCK, database, f"{database}-shm"]
    with subprocess.Popen(locking, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as locker:
        assert locker.stdout.readline() == b"locked\n"
        daemon = start_daemon(site / "job.log", database=database, launcher=as_account(ALICE))
        JobLog("777.0").submit().append_to(site / "job.log")
        wait_until(lambda: daemon.rows("jobs", "777.0"), "a commit")
        assert opened_by(as_account(BOB), database.parent) == ["state"]


def test_with_read_group_only_its_members_ask_and_none_of_them_can_lock(site, start_daemon):
    group = next(group for group in grp.getgrall() if group.gr_gid)
    database, config = site / "state" / "ledger.db", f'read_group = "{group.gr_name}"'
    daemon = start_daemon(site / "job.log", database=database, config=config, public=False)
    member = as_account(ALICE, group.gr_gid)
    assert job_ids(member, "--db", database) == ["1.0"]
    assert opened_by(member, database.parent) == []
    for command in ("jobs", "link"):
        refused = run_under(as_account(BOB), *COMMAND, command, "--db", database)
        assert "only that group may ask" in refused.stderr
    assert daemon.get("/api/v1/jobs")[0] == 401
    token = run_under(member, *COMMAND, "link", "--token", "--db", database).stdout.strip()
    assert ask(daemon, "/api/v1/jobs", Authorization=f"Bearer {token}").status == 200


def test_in_a_private_record_an_account_sees_only_its_own_jobs(site, start_daemon):
    nobody = pwd.getpwnam("nobody")
    for job, uid in (("2.0", nobody.pw_uid), ("3.0", BOB)):
        log = JobLog(job, time.time() - 60).submit().execute(5).write(site / f"{job}.log")
        os.chown(log, uid, uid)
        log.chmod(0o600)
    database, asker = site / "state" / "ledger.db", as_account(nobody.pw_uid)
    daemon = start_daemon(site, database=database, config=rule(limit="1s", enforce=False), public=False)
    wait_until(lambda: len(daemon.rows("jobs")) == 3, "all the logs")
    wait_until(
        lambda: all(daemon.rows(*each, "3.0") for each in (["actions"], ["jobs", "--over-limit"])), "3.0"
    )

    def asked(*arguments, launcher=asker):
        return run_under(launcher, *COMMAND, *arguments, "--db", database)

    assert job_ids(asker, "--db", database) == ["2.0"]
    for question in (["attempts"], ["actions"], ["jobs", "--over-limit"]):
        assert [row["job_id"] for row in json.loads(asked(*question, "--format", "json").stdout)] == ["2.0"]
    assert asked("show", "2.0").stdout.startswith("Job 2.0")
    for question in (
        "show 3.0",
        "show 3",
        f"jobs --owner {BOB}",
        "status",
        "report claims",
        "rules test",
        "link",
    ):
        refused = asked(*question.split())
        assert (refused.returncode, refused.stdout) == (1, ""), question
        assert "only" in refused.stderr
    token = ledger("link", "--token", "--db", database).stdout.strip()
    assert len(job_ids([*asker, f"CONDOR_LEDGER_TOKEN={token}"], "--db", database)) == 3


def test_a_socket_of_another_account_is_not_taken_for_the_daemon_s(site, start_daemon):
    database = directory_of(0, site / "state", 0o1777) / "ledger.db"
    ledger("import", site / "job.log", "--db", database)
    other = start_daemon(site / "job.log", database=site / "state/other.db", launcher=as_account(ALICE))
    Path(f"{database}.sock").symlink_to(f"{other.database}.sock")
    assert "is not running" in run_under(as_account(BOB), *COMMAND, "jobs", "--db", database).stderr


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
    assert job_ids(as_account(BOB, ALICE), "--db", database) == ["1.0"]
    assert {file.stat().st_uid for file in database.parent.iterdir()} == {ALICE}
    sql(as_account(BOB, ALICE), database, "SELECT * FROM jobs")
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
