import csv
import io
import json
import os
import re
import subprocess
import sys

import pytest

from tests.cli.test_output import NASTY, on_terminal
from tests.reports.asking import ask
from tests.reports.samples import NOON, Sample
from tests.support.ledger import COMMAND, ledger
from tests.support.logtext import JobLog
from tests.support.paths import RECORDINGS, SHARED_LOGS, needs_shared_logs
from tests.support.record import import_into

REPORTS = ["waste", "hosts", "preemption", "claims", "resources", "holds"]


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """A row for every report, with long names, large figures and text that means harm."""
    sample = Sample(tmp_path_factory.mktemp("report") / "ledger.db")
    host = "worker-node-0001.rack17.datacentre.physics.example.org"
    large = {"cpus": 4096, "gpus": 8, "wall_seconds": 9_000_000, "claim": "c"}
    failure = {"host": f"={host}", "outcome": "error", "cause": "host", "reason": NASTY}
    success = {"host": host, "outcome": "completed", "cause": "job", "exit_code": 0, "result": "succeeded"}
    for n in range(6):
        owner = ["a.very.long.user.name@example.org", "=cmd\x1b[2J"][n % 2]
        attempts = [large | {"cause": cause} for cause in ("pool", "user", "policy", "ledger", "unknown")]
        about = {"owner": owner, "attributes": {"TIER": NASTY}, "hold_list": [[NOON, NOON + 9, NASTY, 47, 0]]}
        sample.job(f"{n}.0", *attempts, failure, success, **about)
    sample.connection.close()
    return sample.path


@pytest.mark.parametrize(
    "report",
    [*REPORTS, "waste --by owner,host,TIER", "resources --by owner,host", "waste --by day --by cause"],
)
def test_tables_fit_80_columns_and_carry_no_control_codes(database, report):
    lines = ledger("report", *report.split(), "--db", database).stdout.splitlines()
    assert len(lines) > 3
    assert max(map(len, lines)) <= 80
    assert all(line.isprintable() for line in lines)


@pytest.mark.parametrize("name", REPORTS)
def test_json_and_csv_have_the_same_flat_rows_with_notes_apart(database, name):
    report = ask(name, database)
    printed = ledger("report", name, "--db", database, "--format", "json")
    assert json.loads(printed.stdout) == report.rows != []
    assert printed.stderr.splitlines() == [f"note: {note}" for note in report.notes]
    header, *lines = csv.reader(
        io.StringIO(ledger("report", name, "--db", database, "--format", "csv").stdout)
    )
    assert header == list(report.columns) == list(report.rows[0])
    assert len(lines) == len(report.rows)
    assert not [cell for line in lines for cell in line if cell.startswith("=")]


def test_a_log_answers_with_no_database():
    log = RECORDINGS / "lifecycle" / "tier-low.log"
    printed = ledger("report", "waste", "--by", "outcome", "--cause", "pool", "--log", log).stdout
    assert printed.splitlines()[2].split() == ["evicted", "2", "0", "0.0039", "100%"]


def test_a_table_never_shows_failures_as_merely_completed():
    log = RECORDINGS / "cases" / "every-job-fails.log"
    lines = ledger("report", "waste", "--by", "outcome", "--log", log).stdout.splitlines()
    assert dict(zip(lines[1].split(), lines[2].split(), strict=False))["FAILED"] == "4"
    assert ["FAILED" in line for line in lines if line.startswith("OUTCOME")] == [True] * 3
    lines = ledger("report", "waste", "--by", "result", "--log", log).stdout.splitlines()
    assert lines[2].split() == ["failed", "4", "0", "16.0", "100%"]


@pytest.mark.parametrize("name", REPORTS)
def test_each_report_takes_a_result(database, name):
    assert (
        json.loads(ledger("report", name, "--result", "failed", "--db", database, "--format", "json").stdout)
        == []
    )


def test_a_lower_bound_says_at_least_in_its_row_and_in_the_total(tmp_path):
    log = JobLog().submit().execute(0, Cpus=1).image_size(3600).execute(7200, Cpus=1).evicted(14400)
    printed = ledger("report", "waste", "--by", "outcome", "--log", log.write(tmp_path / "job.log")).stdout
    assert [" ".join(line.split()) for line in printed.splitlines()[2:5]] == [
        "evicted 1 0 2.00 100%",
        "vanished 1 0 at least 1.00 100%",
        "(all) 2 0 at least 3.00 100%",
    ]


def test_a_misspelt_grouping_is_a_usage_error(database):
    finished = ledger("report", "waste", "--by", "ownr", "--db", database, check=False)
    assert finished.returncode == 2
    assert "choose from owner, host" in finished.stderr


def test_no_color(database, monkeypatch):
    assert "\x1b[" in on_terminal("report", "hosts", "--db", database)
    monkeypatch.setenv("NO_COLOR", "1")
    assert "\x1b" not in on_terminal("report", "hosts", "--db", database)


@pytest.mark.parametrize("output_format", ["table", "json", "csv"])
def test_a_closed_pipe_ends_it_quietly(database, output_format):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, "report", "waste", "--db", database, "--format", output_format]
    finished = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, timeout=60)
    os.close(writer)
    assert finished.stderr == b""


@needs_shared_logs
@pytest.mark.slow
def test_other_pools_logs_add_up_however_they_are_grouped(tmp_path):
    logs = [path for path in (SHARED_LOGS / "public").rglob("*") if path.is_file() and path.suffix != ".tsv"]
    import_into(tmp_path / "ledger.db", *logs)
    whole = ask("waste", tmp_path / "ledger.db").totals
    assert whole["lost_core_hours"] > 0
    assert ask("waste", tmp_path / "ledger.db", "day", "host", "cause").totals == pytest.approx(whole)
    assert ask("hosts", tmp_path / "ledger.db").rows
    assert ask("preemption", tmp_path / "ledger.db").totals["evictions"]


def test_a_query_of_a_database_does_not_load_asyncio(tmp_path):
    (tmp_path / "job.log").write_text(JobLog().submit().execute(5).text)
    ledger("import", tmp_path / "job.log", "--db", tmp_path / "ledger.db")
    timed = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "condor_ledger", "jobs", "--db", tmp_path / "ledger.db"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "sqlite3" in timed.stderr
    assert "asyncio" not in timed.stderr


def test_only_hosts_and_claims_load_numpy_and_that_starts_no_threads(tmp_path):
    (tmp_path / "job.log").write_text(JobLog().submit().execute(5).text)
    ledger("import", tmp_path / "job.log", "--db", tmp_path / "ledger.db")
    script = """
import contextlib, os, sys
from condor_ledger.cli import main
from condor_ledger.reports.catalog import REPORTS

def after(*commands):
    for command in commands:
        with contextlib.suppress(SystemExit):
            main(command)
    print("numpy" in sys.modules, len(os.listdir("/proc/self/task")), file=sys.stderr)

with_numpy = "hosts", "claims"
# The help loads the module of every command.
after(["--help"], *(["report", name, "--db", sys.argv[1]] for name in REPORTS if name not in with_numpy))
after(*(["report", name, "--db", sys.argv[1]] for name in with_numpy))
"""
    command = [sys.executable, "-c", script, tmp_path / "ledger.db"]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert re.findall(r"^(?:True|False) \d+$", said, re.MULTILINE) == ["False 1", "True 1"]
