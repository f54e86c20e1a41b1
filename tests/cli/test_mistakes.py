"""Each mistake gets one clear message that names its cause."""

import socket

import pytest

from condor_ledger import __version__
from tests.support.ledger import ledger
from tests.support.paths import RECORDINGS

LOG = RECORDINGS / "lifecycle" / "ckpt.log"


def refusal(*args, status, env=None):
    finished = ledger(*args, check=False, env=env)
    assert finished.returncode == status, finished.stderr
    assert "Traceback" not in finished.stderr
    assert finished.stderr.count("condor-ledger: ") == 1
    return finished.stderr


def test_version():
    assert ledger("--version").stdout == f"condor-ledger {__version__}\n"


@pytest.mark.parametrize("command", [("import",), ("run",), ("jobs", "--log")])
def test_a_missing_file_and_one_that_is_no_log(tmp_path, command):
    (tmp_path / "notes.txt").write_text("Dear Alice,\nno events here.\n")
    assert "absent.log" in refusal(*command, tmp_path / "absent.log", status=1)
    assert "event log" in refusal(*command, tmp_path / "notes.txt", status=1)


@pytest.mark.parametrize("year", ["1975", "2200"])
def test_a_year_that_no_log_can_have_is_refused(year):
    refused = ledger("jobs", "--log", LOG, "--year", year, check=False)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "1980" in refused.stderr


RULE = '[[rule]]\nname = "runaway"\naction = "hold"\nclock = "attempt"\n'


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("database = ", "not valid TOML"),
        ('databse = "x"', "unknown key `databse`; did you mean `database`?"),
        ("database = 3", "database: expected `string`, got `int`"),
        ('listen = "9618"', "not HOST:PORT"),
        ('[source]\npath = "x"', "write [[source]]"),
        ('[[source]]\npath = "x"\ntimezone = "Mars/Olympus"', "unknown time zone 'Mars/Olympus'"),
        ("[notify.ops]\nwebhok = 3", "notify.ops: unknown key `webhok`; did you mean `webhook`?"),
        ('attributes = ["a b"]', "'a b' is not the name of a job attribute"),
        (
            RULE + 'limit = "1h"\nenforced = true',
            "rule 'runaway': unknown key `enforced`; did you mean `enforce`?",
        ),
        (RULE + 'limit = "5 huors"', "rule 'runaway': limit: '5 huors' is not a duration"),
        (RULE, "rule 'runaway': limit: a clock needs a limit"),
        (
            RULE + 'limit = "1h"\nwhere = "TIER = 1"',
            "rule 'runaway': where: `TIER = 1` is not a ClassAd expression",
        ),
    ],
)
def test_a_bad_configuration(tmp_path, text, message):
    (tmp_path / "config.toml").write_text(text)
    said = refusal("run", LOG, "--config", tmp_path / "config.toml", "--db", tmp_path / "db", status=2)
    assert message in said
    assert "config.toml" in said
    assert not (tmp_path / "db").exists()


def test_each_mistake_of_form_is_told_at_once(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text('attributes = [3]\n[retention]\n[queue]\ninterval = "0s"\n' + RULE + "command = [1]")
    assert refusal("rules", "check", "--config", path, status=2).splitlines() == [
        f"condor-ledger: {path}: attributes 1: expected `string`, got `int`",
        f"{path}: retention: the key `keep` is missing",
        f"{path}: queue.interval: it must be above 0",
        f"{path}: rule 'runaway': command: expected `string`, got `int`",
    ]


def test_a_requested_port_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        said = refusal("run", LOG, "--listen", address, "--db", tmp_path / "db", status=1)
    assert f"{address}: the port is already in use" in said


@pytest.mark.parametrize("command", [("run", LOG), ("import", LOG), ("rebuild",), ("forget", LOG)])
def test_a_second_writer_beside_a_daemon(start_daemon, command):
    daemon = start_daemon(LOG)
    assert f"daemon (pid {daemon.pid}). Stop it first" in refusal(*command, "--db", daemon.database, status=1)


@pytest.mark.parametrize(
    ("condor_config", "status", "message"),
    [
        ("LOG = /tmp\nHISTORY =\nJOB_EPOCH_HISTORY =\n", 2, "EVENT_LOG = $(LOG)/EventLog"),
        ("LOG = /tmp\nHISTORY =\nJOB_EPOCH_HISTORY =\n", 2, "condor-ledger setup"),
        ("this is no setting\n", 1, "Line 1"),
    ],
)
def test_no_event_log_and_no_history_to_follow(tmp_path, condor_config, status, message):
    (tmp_path / "condor_config").write_text(condor_config)
    assert message in refusal("run", status=status, env={"CONDOR_CONFIG": tmp_path / "condor_config"})


def test_no_htcondor_and_no_log():
    assert "name the logs to follow" in refusal("run", status=2)


def test_no_database(tmp_path):
    assert "there is no database at" in refusal("jobs", "--db", tmp_path / "absent.db", status=1)
    assert not list(tmp_path.iterdir())
