import contextlib
import shutil
import sqlite3
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.store.accounts import need_mount_namespace, run_under
from tests.support.ledger import COMMAND, ledger
from tests.support.logtext import JobLog
from tests.support.record import import_into, integrity_of, whole_record
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

EVENTS = "condor_ledger_events_total"


class Disk(NamedTuple):
    launcher: list  # into the namespace where it is mounted
    database: Path
    from_outside: Path

    @contextlib.contextmanager
    def full(self, but_for=0):
        filler = self.from_outside / "filler"
        filler.write_bytes(bytes(shutil.disk_usage(self.from_outside).free - but_for))
        yield
        filler.unlink()

    @contextlib.contextmanager
    def locked(self):
        hold = "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.execute('BEGIN IMMEDIATE')"
        argv = [*self.launcher, COMMAND[0], "-uc", f"{hold}; print(); input()", self.database]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
            assert holder.stdout.readline()
            yield
            holder.communicate(b"\n")

    def assert_holds_exactly(self, log):
        copy = shutil.copytree(self.from_outside, log.parent / "copy") / self.database.name
        import_into(log.parent / "clean.db", log)
        assert integrity_of(copy) == "ok"
        assert whole_record(copy) == whole_record(log.parent / "clean.db")


@pytest.fixture
def disk(tmp_path):
    need_mount_namespace()
    (point := tmp_path / "disk").mkdir()
    argv = ["unshare", "-m", "sh", "-ec", 'mount -t tmpfs -o size=16m tmpfs "$0"; echo; exec cat', point]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as keeper:
        assert keeper.stdout.readline()
        launcher = ["nsenter", "-m", "-t", str(keeper.pid)]
        yield Disk(launcher, point / "ledger.db", Path(f"/proc/{keeper.pid}/root{point}"))


def add_jobs(log, first, count=1000):
    for cluster in range(first, first + count):
        JobLog(f"{cluster}.0").submit().execute(5).terminated(9).append_to(log)
    return log


def wait_for_pause(daemon, reason):
    def paused():
        with contextlib.suppress(OSError):
            status, text = daemon.get("/readyz")
            return status == 503 and reason in text

    wait_until(paused, lambda: f"a pause:\n{daemon.output()}", 20)
    assert daemon.metric("condor_ledger_database_writable") == 0
    assert daemon.metric("condor_ledger_database_write_failures_total") >= 1


@pytest.mark.parametrize(("trouble", "reason"), [(Disk.full, "disk"), (Disk.locked, "locked")])
def test_trouble_pauses_reading_also_over_a_restart_and_loses_nothing(
    tmp_path, disk, start_daemon, trouble, reason
):
    log = add_jobs(tmp_path / "job.log", 1, 1)
    daemon = start_daemon(log, database=disk.database, launcher=disk.launcher)
    with trouble(disk):
        add_jobs(log, 2)
        wait_for_pause(daemon, reason)
    wait_until(lambda: daemon.metric(EVENTS) == 3003, "reading to go on")
    daemon.wait_ready()

    daemon.stop()
    daemon.start()
    with trouble(disk):
        add_jobs(log, 1002)
        wait_for_pause(daemon, reason)
        assert daemon.stop() == 0
        daemon.start(wait_ready=False)
        wait_for_pause(daemon, reason)
    daemon.wait_ready()
    assert (daemon.metric(EVENTS), daemon.metric("condor_ledger_attempts_total")) == (6003, 2001)
    assert daemon.stop() == 0
    assert "Traceback" not in daemon.output()
    disk.assert_holds_exactly(log)


def test_a_first_start_on_a_full_disk_waits_for_room(tmp_path, disk, start_daemon):
    log = add_jobs(tmp_path / "job.log", 1, 1)
    with disk.full():
        daemon = start_daemon(log, database=disk.database, launcher=disk.launcher, wait_ready=False)
        wait_until(lambda: "waiting for that to pass" in daemon.output(), daemon.output, 20)
        assert daemon.stop() == 0
        daemon.start(wait_ready=False)
        wait_until(lambda: daemon.output().count("waiting for that to pass") >= 2, daemon.output, 20)
    daemon.wait_ready()
    assert daemon.metric(EVENTS) == 3


@pytest.mark.parametrize("room", [0, 300 << 10])
def test_import_fails_plainly_on_a_full_disk_and_a_second_one_completes(tmp_path, disk, room):
    log = add_jobs(tmp_path / "job.log", 1)
    command = [*COMMAND, "import", log, "--db", disk.database]
    with disk.full(but_for=room):
        failed = run_under(disk.launcher, *command)
    assert (failed.returncode, len(failed.stderr.splitlines())) == (1, 1)
    assert "disk" in failed.stderr.replace(str(disk.database), "")
    assert run_under(disk.launcher, *command).returncode == 0
    disk.assert_holds_exactly(log)


def test_import_waits_for_a_lock(tmp_path):
    log, database = add_jobs(tmp_path / "job.log", 1, 1), tmp_path / "db"
    ledger("import", log, "--db", database)
    with contextlib.closing(sqlite3.connect(database)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        argv = [*COMMAND, "import", add_jobs(log, 2, 1), "--db", database]
        with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as importing:
            assert "database is locked; reading is paused" in importing.stderr.readline()
            holder.rollback()
            assert "holds 2 jobs" in importing.communicate()[0]


def test_an_upgrade_waits_for_room_rather_than_fill_the_disk(tmp_path, disk, start_daemon):
    shutil.copy(Path(__file__).parents[1] / "store/upgrades/format-1.db", disk.from_outside / "ledger.db")
    log = add_jobs(tmp_path / "job.log", 100, 1)
    with disk.full(but_for=150 << 10):
        failed = run_under(disk.launcher, *COMMAND, "rebuild", "--db", disk.database)
        assert (failed.returncode, "MB free on its disk. It was left as it is" in failed.stderr) == (1, True)
        daemon = start_daemon(log, database=disk.database, launcher=disk.launcher, wait_ready=False)
        wait_until(lambda: "MB free on its disk; waiting" in daemon.output(), daemon.output, 20)
    daemon.wait_ready()
    assert daemon.metric(EVENTS) == 13
