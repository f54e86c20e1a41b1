import contextlib
import os
import pty
import shutil
import signal
import subprocess
import sys

import pytest

from condor_ledger.errors import LedgerError
from tests.support.components import missing_component
from tests.support.ledger import COMMAND, ledger, rows
from tests.support.logtext import JobLog
from tests.support.paths import RECORDINGS
from tests.support.record import import_into, integrity_of, select, whole_record
from tests.support.waiting import wait_until

IN_SMALL_COMMITS = """
from condor_ledger import cli
from condor_ledger.ingest import importer
importer._EVENTS_PER_COMMIT = 1
cli.main()
"""


def test_a_terminal_gets_a_progress_bar_and_then_the_summary(tmp_path):
    log = JobLog().submit().execute(1).write(tmp_path / "log")
    ours, theirs = pty.openpty()
    argv, shown = [*COMMAND, "import", log, "--db", tmp_path / "db"], b""
    with subprocess.Popen(argv, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):  # noqa: PTH123
            while chunk := terminal.read(4096):
                shown += chunk
    summary = b"Read 2 events from 1 file: 1 new job, 1 new attempt."
    assert shown.index(b"Reading") < shown.index(b"100%") < shown.index(summary)


def test_a_pipe_gets_the_summary_alone(tmp_path):
    log = JobLog().submit().write(tmp_path / "log")
    assert [summary["new_jobs"] for summary in rows("import", log)] == [1]
    again = ledger("import", log)
    assert (again.stdout.splitlines()[0], again.stderr) == ("Read no new events.", "")


@pytest.mark.slow
def test_after_ctrl_c_a_second_import_completes(tmp_path):
    log, database = tmp_path / "log", tmp_path / "db"
    one = JobLog("777.0").submit().execute(1).terminated(2).text
    log.write_text("".join(one.replace("(777.", f"({cluster:03}.") for cluster in range(1, 25_000)))

    def some_jobs():
        with contextlib.suppress(LedgerError):
            return select(database, "SELECT 1 FROM job_records LIMIT 1")

    with subprocess.Popen(
        [sys.executable, "-c", IN_SMALL_COMMITS, "import", log, "--db", database],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background pytest ignores it
    ) as importing:
        wait_until(lambda: (tmp_path / "db-wal").exists() and some_jobs(), "the first commit", interval=0.01)
        importing.send_signal(signal.SIGINT)
        assert importing.stderr.read().startswith(b"condor-ledger: interrupted.")
    assert (importing.returncode, integrity_of(database)) == (1, "ok")
    assert 0 < import_into(database, log).new_jobs < 24_999
    import_into(tmp_path / "clean.db", log)
    assert whole_record(database) == whole_record(tmp_path / "clean.db")


def test_htcondor_s_event_log_is_trusted_whoever_owns_it(tmp_path):
    if os.geteuid() != 0:
        missing_component("giving a file to another account needs root")
    log = shutil.copy(RECORDINGS / "lifecycle" / "EventLog", tmp_path)
    os.chown(log, 54321, 54321)
    (tmp_path / "condor_config").write_text(f"EVENT_LOG = {log}\n")
    environment = {"CONDOR_CONFIG": tmp_path / "condor_config"}
    assert "44 new attempts" in ledger("import", log, "--db", tmp_path / "db", env=environment).stdout
    assert "--trusted" in ledger("import", log, "--db", tmp_path / "other").stderr
