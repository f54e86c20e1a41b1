import csv
import io
import json

import pytest
from click.testing import CliRunner

from condor_ledger.cli import cli
from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.store.switches import Switches
from tests.support.ledger import ledger
from tests.support.logtext import JobLog
from tests.support.record import import_into

RUNAWAY = """
[[rule]]
name = "runaway"
clock = "attempt"
limit = "1h"
action = "hold"
"""


def rules(*arguments):
    return CliRunner().invoke(cli, ["rules", *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(autouse=True)
def _in_a_directory_with_history(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("condor_ledger.cli.start_logging", lambda: None)
    for module in ("locations", "cli.rules"):
        monkeypatch.setattr(f"condor_ledger.{module}.SYSTEM_CONFIG", tmp_path / "system.toml")
    monkeypatch.setattr("condor_ledger.locations.SYSTEM_DATABASE", tmp_path / "system.db")
    (tmp_path / "c.toml").write_text(RUNAWAY)
    log = JobLog().submit().execute(0, Cpus=4).terminated(3 * 3600).write(tmp_path / "job.log")
    import_into(tmp_path / "l.db", log)


def test_check_says_what_each_rule_does(tmp_path):
    more = 'enforce = true\nwarn_at = 0.75\nwhere = "TEIR > 1"\n'
    (tmp_path / "c.toml").write_text('attributes = ["TIER"]\n' + RUNAWAY + more)
    assert rules("check", "--config", "c.toml").stdout.splitlines() == [
        "c.toml: 1 rule, no mistakes.",
        "",
        "runaway (enforces)",
        "  It holds a job when its attempt has run for 1h, if `TEIR > 1`. It warns at",
        "  45m.",
        "  warning: where: TEIR is read from the job ad. Did you mean TIER?",
        "",
        "No recorded jobs were at hand to try expressions on; name some with --db or",
        "--log.",
    ]


def test_check_shows_the_built_in_rules():
    lines = rules("check", "--db", "l.db").stdout.splitlines()
    assert lines[0] == "There is no configuration file, so the built-in rules apply."
    assert "restart-loop (observes)" in lines
    assert lines[-1] == "Expressions were tried on 1 recorded job."


def test_check_works_before_the_configured_database_exists(tmp_path):
    (tmp_path / "c.toml").write_text('database = "new.db"\n' + RUNAWAY)
    assert rules("check", "--config", "c.toml").stderr == ""
    with pytest.raises(LedgerError, match="there is no database at"):
        rules("check", "--config", "c.toml", "--db", "new.db")


@pytest.mark.slow
def test_check_exits_2_with_every_mistake(tmp_path):
    (tmp_path / "c.toml").write_text(RUNAWAY + 'times = 0\nwhere = "LedgerStart > 1"')
    finished = ledger("rules", "check", "--config", "c.toml", check=False)
    assert finished.returncode == 2
    assert finished.stderr.splitlines() == [
        "condor-ledger: c.toml: rule 'runaway': times: it must be 1 or more",
        "c.toml: rule 'runaway': where: there is no fact LedgerStart; did you mean LedgerStarts?",
    ]


def test_check_lists_the_wrong_keys_of_every_rule(tmp_path):
    other = RUNAWAY.replace("runaway", "other")
    (tmp_path / "c.toml").write_text(f'{RUNAWAY}enforced = true\nwere = "A"\n{other}times = "2"\n')
    with pytest.raises(UsageError) as refusal:
        rules("check", "--config", "c.toml")
    assert str(refusal.value).splitlines() == [
        "c.toml: rule 'runaway': unknown key `enforced`; did you mean `enforce`?",
        "c.toml: rule 'runaway': unknown key `were`; did you mean `where`?",
        "c.toml: rule 'other': times: expected `int`, got `string`",
    ]


@pytest.mark.parametrize("history", [("--db", "l.db"), ("--log", "job.log")])
def test_the_table_ends_in_a_summary(history):
    assert rules("test", "--config", "c.toml", *history).stdout.splitlines() == [
        "JOB  WHEN (UTC)           ACTION  CORE-H  IN THE END",
        "1.0  2026-09-21 15:13:20  hold       8.0  succeeded",
        "    runaway: attempt 1 has run 1h 0m on wn1; the limit is 1h",
        "",
        "runaway: would have hit 1 of 1 job (1 hold).",
        "  Went on to succeed: 1 of 1.",
        "  Core-hours saved: 8.0 (what each job went on to use, to its end).",
        "  The breaker would have stayed closed.",
        "",
        "Each rule was tried alone, as if it enforced. No job was touched.",
    ]


def test_json_and_csv_have_a_row_for_each_hit_and_nothing_else():
    arguments = ["test", "runaway", "--config", "c.toml", "--db", "l.db", "--format"]
    as_json = rules(*arguments, "json")
    (row,) = json.loads(as_json.stdout)
    assert (row["decided_at"], row["core_hours_saved"], row["succeeded"]) == ("2026-09-21T15:13:20Z", 8, True)
    assert as_json.stderr.startswith("runaway: would have hit 1 of 1 job (1 hold).\n")
    assert [list(each) for each in csv.DictReader(io.StringIO(rules(*arguments, "csv").stdout))] == [
        list(row)
    ]
    assert rules(*arguments, "json", "--since", "2026-09-22").stdout == "[]\n"


def test_a_trial_leaves_the_database_as_it_was(tmp_path):
    before = (tmp_path / "l.db").read_bytes(), set(tmp_path.iterdir())
    rules("test", "--config", "c.toml", "--db", "l.db")
    assert ((tmp_path / "l.db").read_bytes(), set(tmp_path.iterdir())) == before


def test_an_unknown_rule_is_refused():
    with pytest.raises(UsageError, match=r"^there is no rule 'run'; choose from runaway$"):
        rules("test", "run", "--config", "c.toml", "--db", "l.db")


def test_pause_and_resume_say_what_they_did(tmp_path):
    switches, told = Switches(tmp_path / "l.db"), []
    for command in ("pause", "pause", "resume", "resume"):
        told.append((rules(command, "--db", "l.db").stdout.splitlines()[0], switches.is_paused()))
    assert told == [
        ("Rules are now paused for l.db", True),
        ("Rules were already paused for l.db", True),
        ("Rules are no longer paused for l.db", False),
        ("Rules were not paused for l.db", False),
    ]
    assert switches.resumed_at() > 0


def test_a_pause_under_a_broken_configuration_says_how_to_get_one(tmp_path):
    (tmp_path / "broken.toml").write_text("databse = 'l.db'")
    with pytest.raises(UsageError, match=r"(?s)databse.*Nothing was changed.*give only --db"):
        rules("pause", "--config", "broken.toml")


@pytest.mark.parametrize("command", ["pause", "resume"])
def test_a_switch_needs_an_existing_database(command, tmp_path):
    with pytest.raises(LedgerError, match=r"^there is no database at typo\.db, so nothing was changed$"):
        rules(command, "--db", "typo.db")
    assert not list(tmp_path.glob("typo*"))
