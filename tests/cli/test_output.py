import contextlib
import csv
import os
import pty
import re
import subprocess
import termios

import pytest

from condor_ledger.cli.output.screen import width_of
from condor_ledger.cli.output.table import short_hosts
from tests.reports.samples import Sample, executing, held, submitted, write_log
from tests.support.ledger import COMMAND, ledger, rows
from tests.support.paths import RECORDINGS

NASTY = "[bold]x[/bold] \x1b]0;title\x07 \x9b2J \x7f \u202e\r\n\tend"
COMMANDS = [["show", "1.0"], ["jobs"], ["attempts"], ["actions"]]


@pytest.fixture
def sample(tmp_path):
    return Sample(tmp_path / "ledger.db")


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    monkeypatch.delenv("COLUMNS", raising=False)
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")


def on_terminal(*args, columns=80):
    reader, writer = pty.openpty()
    termios.tcsetwinsize(writer, (24, columns))
    output = b""
    with subprocess.Popen([*COMMAND, *map(str, args)], stdin=subprocess.DEVNULL, stdout=writer):
        os.close(writer)
        with contextlib.suppress(OSError):  # how Linux ends a terminal's output
            while chunk := os.read(reader, 65536):
                output += chunk
    os.close(reader)
    return output.decode().replace("\r\n", "\n")


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
@pytest.mark.parametrize("output_format", ["table", "json", "csv"])
def test_no_control_character_is_printed(sample, command, output_format):
    texts = {"reason": NASTY, "owner": NASTY, "dag_node": NASTY, "attributes": {NASTY: NASTY}}
    key = sample.job("1.0", {"reason": NASTY, "host": NASTY, "slot": f"{NASTY}@h"}, schedd=NASTY, **texts)
    sample.action(key, 1, explanation=NASTY, detail=NASTY)
    output = ledger(*command, "--db", sample.path, "--format", output_format, env={"COLUMNS": 400}).stdout
    assert output.replace("\n", "").isprintable()
    assert "[bold]x[/bold]" in output


def test_json_escapes_and_loses_nothing(sample):
    sample.job("1.0", reason=NASTY + "\N{ROCKET}")
    assert rows("jobs", "--db", sample.path)[0]["reason"] == NASTY + "\N{ROCKET}"


def test_an_escape_sequence_in_a_log_is_spelt_out_on_a_terminal(tmp_path):
    log = write_log(tmp_path / "job.log", submitted(0), executing(1), held(2, "look \x1b[2J [red]here"))
    assert r"look \x1b[2J [red]here" in on_terminal("show", "1.0", "--log", log)


def test_no_csv_cell_is_a_formula_and_numbers_stay_numbers(sample):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1"]
    sample.job("1.0", *[{"reason": formula, "exit_code": -1} for formula in formulas])
    cells = list(
        csv.DictReader(ledger("attempts", "--db", sample.path, "--format", "csv").stdout.splitlines())
    )
    assert [row["reason"][0] for row in cells] == ["'"] * len(formulas)
    assert (cells[0]["exit_code"], cells[0]["exit_signal"]) == ("-1", "")
    assert (cells[0]["hosts"], cells[0]["opened_at"]) == ('["wn1.example.org"]', "2026-03-10T12:00:40Z")


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_long_values_fit_80_columns_and_ids_stay_whole(sample, command):
    attempt = {"host": "pod-" + "f" * 70, "outcome": "disconnected", "reason": "\u65e5\u672c" * 100}
    for job_id, schedd in [("1.0", "a" * 60), ("2147483647.99999", "b" * 60)]:
        key = sample.job(job_id, attempt, owner="o" * 50, schedd=schedd, state="completed")
        sample.action(key, 1, schedd=schedd, action="retry_elsewhere", state="observed", rule="r" * 70)
    output = ledger(*command, "--db", sample.path).stdout
    assert max(map(width_of, output.splitlines())) <= 80
    assert ("1.0" if command[0] == "show" else "2147483647.99999") in output


def test_hosts_lose_only_as_much_domain_as_keeps_them_apart():
    assert short_hosts({"wn1.a.org", "wn1.b.org", "wn2.a.org", "wn3", "wn3.a.org", "10.0.0.1"}) == {
        "wn1.a.org": "wn1.a",
        "wn1.b.org": "wn1.b",
        "wn2.a.org": "wn2",
        "wn3": "wn3",
        "wn3.a.org": "wn3.a",
        "10.0.0.1": "10.0.0.1",
    }


def test_a_wide_terminal_gets_more_columns():
    arguments = ("attempts", "--log", RECORDINGS / "lifecycle" / "dur.log")
    assert "REASON" in on_terminal(*arguments, columns=200)
    assert "REASON" not in on_terminal(*arguments)


@pytest.mark.parametrize("command", COMMANDS[:2], ids=lambda command: command[0])
def test_colour_is_only_for_a_terminal_that_wants_it(sample, monkeypatch, command):
    sample.job("1.0", {})
    arguments = (*command, "--db", sample.path)
    piped, coloured = ledger(*arguments).stdout, on_terminal(*arguments)
    assert coloured != piped
    assert re.sub(r"\x1b\[\d+m", "", coloured) == piped
    monkeypatch.setenv("NO_COLOR", "1")
    assert on_terminal(*arguments) == piped


def test_a_table_names_its_time_zone(sample):
    sample.job("1.0")
    heading, row = ledger("jobs", "--db", sample.path, env={"TZ": "JST-9"}).stdout.splitlines()
    assert "SUBMITTED (JST)" in heading
    assert "2026-03-10 21:00" in row


@pytest.mark.parametrize("output_format", ["table", "json", "csv"])
def test_a_reader_that_stops_early_causes_no_complaint(sample, output_format):
    sample.job("1.0", *[{}] * 3000)
    command = [*COMMAND, "attempts", "--db", sample.path, "--format", output_format]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == b""
