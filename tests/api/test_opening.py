"""What a `Ledger` opens, how it fails to, and what it leaves of the process that uses it."""

import asyncio
import doctest
import json
import os
import pickle
import pwd
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pytest

import condor_ledger
from condor_ledger import Ledger, LedgerError, NoDatabase, UsageError, api, locations
from tests.store.accounts import as_account, need_root, open_directory, run_under
from tests.support.ledger import ledger as command
from tests.support.logtext import T0, JobLog
from tests.support.paths import CHECKOUT, RECORDINGS
from tests.support.waiting import wait_until

MANUAL = CHECKOUT / "docs" / "python.md"
LIFECYCLE = RECORDINGS / "lifecycle"


@pytest.fixture(autouse=True)
def _no_other_ledger(monkeypatch, tmp_path):
    monkeypatch.delenv("CONDOR_LEDGER_URL", raising=False)
    monkeypatch.delenv("CONDOR_LEDGER_TOKEN", raising=False)
    monkeypatch.setattr(locations, "SYSTEM_CONFIG", tmp_path / "etc" / "config.toml")
    monkeypatch.setattr(locations, "SYSTEM_DATABASE", tmp_path / "var" / "ledger.db")


@pytest.fixture
def log(tmp_path):
    return JobLog().submit().execute(5).terminated(65).write(tmp_path / "job.log")


@pytest.fixture
def scratch(tmp_path):
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


def ids(ledger):
    return [job["job_id"] for job in ledger.jobs()]


def python(script, *arguments, **environment):
    argv = [sys.executable, "-X", "dev", "-c", script, *arguments]
    return subprocess.run(argv, capture_output=True, text=True, env=os.environ | environment, timeout=120)


def test_the_manual_s_examples_give_what_they_show(monkeypatch):
    monkeypatch.chdir(LIFECYCLE)
    failed, attempted = doctest.testfile(str(MANUAL), module_relative=False)
    assert (failed, attempted > 15) == (0, True)


def test_the_manual_s_ways_of_opening_work(tmp_path, monkeypatch, start_daemon):
    for name in ("EventLog", "ckpt.log"):
        shutil.copy(LIFECYCLE / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    command("import", "ckpt.log")
    command("backup", "ledger.db")
    daemon = start_daemon(tmp_path / "ckpt.log", public=False)
    shutil.copy(f"{daemon.database}.token", ".ledger-token")
    example = MANUAL.read_text().partition("```python\n")[2].partition("```")[0]
    lines = example.replace("https://ledger.example.org", daemon.url).splitlines()
    assert [eval(line).story("2.0")["attempts"] for line in lines] == [2] * 4


def test_the_manual_names_all_that_is_public():
    assert condor_ledger.__all__ == api.__all__
    methods = [name for name in vars(Ledger) if not name.startswith("_")]
    assert [name for name in (*api.__all__, *methods) if f"`{name}" not in MANUAL.read_text()] == []


def test_with_no_argument_it_opens_what_the_command_would(log, tmp_path, monkeypatch, start_daemon):
    with pytest.raises(
        NoDatabase, match=r"there is no database at .* Name one with database=.* with logs=LOG"
    ):
        Ledger()
    command("import", log)
    assert ids(Ledger()) == ["1.0"]
    daemon = start_daemon(JobLog("2.0").submit().write(tmp_path / "other.log"))
    (tmp_path / "config.toml").write_text(f'database = "{locations.user_database()}"')
    monkeypatch.setenv("CONDOR_LEDGER_URL", daemon.url)
    assert ids(Ledger()) == ["2.0"]
    assert ids(Ledger(config=tmp_path / "config.toml")) == ids(Ledger(logs=log)) == ["1.0"]


@pytest.mark.slow
def test_an_account_that_cannot_open_the_database_sees_its_own_jobs_through_the_daemon(start_daemon):
    need_root()
    nobody = pwd.getpwnam("nobody").pw_uid
    script = """import condor_ledger
ledger = condor_ledger.Ledger()
print([job["job_id"] for job in ledger.jobs()], ledger.story("2.0")["state"])
ledger.report("waste")"""
    with open_directory() as site:
        for job, uid in (("2.0", nobody), ("3.0", 0)):
            log = JobLog(job, time.time() - 60).submit().write(site / f"{job}.log")
            os.chown(log, uid, uid)
            log.chmod(0o600)
        daemon = start_daemon(*site.glob("*.log"), database=site / "state" / "ledger.db", public=False)
        wait_until(lambda: len(daemon.rows("jobs")) == 2, "both logs")
        (site / "condor-ledger").mkdir()
        (site / "condor-ledger" / "config.toml").write_text(f'database = "{daemon.database}"')
        asker = [*as_account(nobody), f"XDG_CONFIG_HOME={site}"]
        finished = run_under(asker, sys.executable, "-c", script)
        assert finished.stdout == "['2.0'] idle\n", finished.stderr
        assert "LedgerError: the record holds logs that not everyone may read" in finished.stderr
        daemon.stop()
        assert (
            "LedgerError: the daemon is not running" in run_under(asker, sys.executable, "-c", script).stderr
        )


def test_a_private_record_takes_its_token(log, start_daemon, monkeypatch):
    daemon = start_daemon(log, public=False)
    token = Path(f"{daemon.database}.token").read_text()
    with pytest.raises(LedgerError, match=r"refused: it needs a token.* token_file="):
        Ledger(url=daemon.url)
    monkeypatch.setenv("CONDOR_LEDGER_TOKEN", "not-the-token")
    with pytest.raises(LedgerError, match="refused: the token is wrong"):
        Ledger(url=daemon.url)
    assert ids(Ledger(url=daemon.url, token=token)) == ["1.0"]
    monkeypatch.setenv("CONDOR_LEDGER_TOKEN", token)
    ledger = Ledger(url=daemon.url)
    daemon.stop()
    with pytest.raises(LedgerError, match=f"no answer from {daemon.url}: Connection refused"):
        ledger.jobs()


@pytest.mark.parametrize(
    ("given", "kind", "message"),
    [
        ({"database": "missing.db"}, NoDatabase, r"there is no database at /.*/missing\.db"),
        ({"database": "job.log"}, UsageError, "is a log and no database; give it as logs="),
        ({"database": "http://127.0.0.1:1"}, UsageError, "give a daemon's address as url="),
        ({"logs": "missing.log"}, LedgerError, r"^missing\.log does not exist$"),
        ({"logs": "*.txt"}, LedgerError, "no file matches"),
        ({"logs": []}, UsageError, "logs is empty"),
        ({"logs": "job.log", "timezone": "Mars/Olympus"}, UsageError, "Mars/Olympus"),
        ({"logs": "job.log", "year": 26}, UsageError, "year must be a number from 1980"),
        ({"logs": "job.log", "config": "missing.toml"}, UsageError, r"missing\.toml"),
        ({"logs": "job.log", "database": "ledger.db"}, UsageError, "only one of"),
        ({"database": "ledger.db", "year": 2026}, UsageError, "they need logs"),
        ({"url": "nowhere"}, UsageError, "'nowhere' is not a URL"),
        ({"url": "http://ledger:secret@127.0.0.1:1"}, UsageError, "^url takes only an address[^@]*$"),
    ],
)
def test_a_failure_to_open_names_its_cause(log, monkeypatch, given, kind, message):
    monkeypatch.chdir(log.parent)
    with pytest.raises(kind, match=message):
        Ledger(**given)


def test_how_to_read_a_log(log):
    (job,) = Ledger(logs=log, timezone="Asia/Tokyo", schedd="ap9").jobs()
    assert (job["submitted_at"], job["schedd"]) == (datetime.fromtimestamp(T0 - 9 * 3600, UTC), "ap9")
    assert Ledger(logs=RECORDINGS / "cases/no-year.log", year=2019).jobs()[0]["submitted_at"].year == 2019


def test_a_database_of_the_release_is_upgraded(tmp_path):
    shutil.copy(CHECKOUT / "tests/store/upgrades/format-1.db", tmp_path / "old.db")
    assert "result" in Ledger(tmp_path / "old.db").jobs()[0]


def test_a_relative_path_outlasts_a_change_of_directory(log, monkeypatch):
    monkeypatch.chdir(log.parent)
    command("import", log, "--db", "ledger.db")
    ledger = Ledger("ledger.db")
    monkeypatch.chdir("/")
    assert ids(ledger) == ["1.0"]


async def test_it_works_inside_a_running_loop(log):
    loop = asyncio.get_running_loop()
    assert ids(Ledger(logs=log)) == ["1.0"]
    assert asyncio.get_event_loop() is loop


def test_threads_share_it(log):
    with Ledger(logs=log) as ledger, ThreadPoolExecutor(4) as threads:
        kept = threads.map(lambda _: ledger.report("waste")[0]["kept_core_hours"], range(40))
        assert list(kept) == [pytest.approx(2 * 60 / 3600, abs=1e-6)] * 40


def test_a_report_can_be_saved(log):
    saved = pickle.loads(pickle.dumps(Ledger(logs=log).report("waste")))
    assert (saved[0]["attempts"], saved.totals["attempts"], saved.columns[0]) == (1, 1, "owner")


def test_closing_frees_the_scratch_database(log):
    def held():
        links = [os.path.realpath(path) for path in Path("/proc/self/fd").iterdir()]
        return sum("/condor-ledger-" in link for link in links)

    before = held()
    with Ledger(logs=log) as ledger:
        assert held() == before + 1
    Ledger(logs=log)
    assert held() == before
    with pytest.raises(UsageError, match="this ledger is closed"):
        ledger.jobs()


def test_a_killed_process_leaves_no_scratch_database(log, scratch):
    script = """import condor_ledger, os, sys
kept = condor_ledger.Ledger(logs=sys.argv[1])
os.kill(os.getpid(), 9)"""
    assert python(script, log, TMPDIR=str(scratch)).returncode == -signal.SIGKILL
    assert list(scratch.iterdir()) == []


def test_an_interrupt_ends_the_reading(scratch):
    # A test run that a shell put in the background ignores SIGINT, and so would this child.
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    argv = [sys.executable, "-c", script + "import condor_ledger; condor_ledger.Ledger(logs='-')"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(argv, env=os.environ | {"TMPDIR": str(scratch)}, **pipes) as reader:
        wait_until(lambda: list(scratch.glob("*/ledger.db")), "the scratch database")
        (child,) = Path(f"/proc/{reader.pid}/task/{reader.pid}/children").read_text().split()
        reader.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in reader.stderr.read()
        wait_until(lambda: not is_alive(child), "the child to end")
    assert list(scratch.iterdir()) == []


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_it_prints_nothing_and_changes_no_setting(log):
    with log.open("a") as file:
        file.write("not an event\n...\n" + JobLog("2.0").submit().text)
    script = """import gc, json, logging, os, signal, sys, threading, warnings
def settings():
    ours = logging.getLogger("condor_ledger")
    return repr((
        gc.get_threshold(), gc.isenabled(), gc.get_freeze_count(), sys.getswitchinterval(), os.environ,
        logging.root.handlers, logging.root.level, ours.handlers, ours.level, ours.propagate,
        signal.getsignal(signal.SIGINT), threading.active_count(), warnings.filters, os.nice(0),
    ))
before = settings()
from condor_ledger import Ledger
ledger = Ledger(logs=sys.argv[1])
ledger.jobs(), ledger.report("waste")
assert settings() == before
print(json.dumps(ledger.warnings))"""
    finished = python(script, log)
    assert finished.stderr == ""
    (warning,) = json.loads(finished.stdout)
    assert warning.startswith(f"{log}: skipped 17 bytes")


def test_importing_the_package_imports_nothing_else():
    script = "import sys; before = set(sys.modules); import condor_ledger; print(set(sys.modules) - before)"
    assert python(script).stdout == "{'condor_ledger'}\n"


@pytest.mark.slow
def test_mypy_checks_a_user_s_script(tmp_path):
    (tmp_path / "script.py").write_text(
        """from datetime import timedelta
from condor_ledger import Ledger
with Ledger(logs=["job.log"]) as ledger:
    ledger.jobs(12, owner=["alice"], since=timedelta(hours=2), attr={"TIER": "Low"})
    notes: list[str] = ledger.report("waste", by="host").notes
    ledger.jobs(12.1)
    ledger.job("12.0")
"""
    )
    argv = [sys.executable, "-m", "mypy", "--strict", "script.py"]
    said = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True).stdout
    assert [line.split(":")[1] for line in said.splitlines() if ": error:" in line] == ["6", "7"], said
