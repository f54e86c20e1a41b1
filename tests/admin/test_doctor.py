"""`doctor` on what needs no schedd."""

import csv
import json
import os
import socket
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from condor_ledger.admin.doctor import database
from condor_ledger.admin.doctor.access import check_port
from condor_ledger.admin.doctor.checks import load_installation
from condor_ledger.admin.doctor.event_log import Sample, check_rotation, sample_log
from condor_ledger.admin.doctor.rights import check_condor_now
from tests.store.accounts import ALICE, BOB, as_account, directory_of, open_directory, run_under
from tests.support.ledger import COMMAND, ledger
from tests.support.logtext import JobLog
from tests.support.ports import free_port
from tests.support.rules import rule

SUBMIT = "000 (001.000.000) {:%Y-%m-%d %H:%M:%S} Job submitted from host: <127.0.0.1:9618>\n...\n"


def submitted(at):
    return SUBMIT.format(datetime.fromtimestamp(at, UTC))


def options(directory, config="", listen=None):
    path = directory / "doctor.toml"
    path.write_text(f'listen = "{listen or f"127.0.0.1:{free_port()}"}"\n{config}')
    return ["--config", path, "--db", directory / "state" / "ledger.db"]


def by_check(finished):
    findings = json.loads(finished.stdout)
    assert finished.returncode == any(finding["status"] == "failure" for finding in findings)
    return {finding["check"]: finding for finding in findings}


def doctor(*arguments, env=None):
    return by_check(ledger("doctor", *arguments, "--format", "json", env=env, check=False))


@pytest.fixture
def source(tmp_path):
    (tmp_path / "job.log").write_text(submitted(time.time()))
    return '[[source]]\npath = "job.log"\n'


def test_a_sound_set_up_passes_and_nothing_is_created(tmp_path, source):
    finished = ledger("doctor", *options(tmp_path, source), "--format", "csv")
    statuses = {row["check"]: row["status"] for row in csv.DictReader(finished.stdout.splitlines())}
    assert {statuses[check] for check in ("configuration", "sources", "database", "port")} == {"ok"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["doctor.toml", "job.log"]


@pytest.mark.parametrize(
    ("config", "mistake"),
    [("pol = '2s'", "did you mean `poll`?"), (rule(action="hodl"), "did you mean 'hold'?")],
)
def test_a_mistake_in_the_configuration_fails_and_the_rest_is_still_checked(tmp_path, config, mistake):
    found = doctor(*options(tmp_path, config))
    assert found["configuration"]["status"] == "failure"
    assert found["configuration"]["message"].endswith(mistake)
    assert found["database"]["status"] == "ok"


def test_the_table_fits_80_columns_and_gives_the_fix_for_an_unset_event_log(tmp_path):
    (condor := tmp_path / "condor_config").write_text("COLLECTOR_HOST =\nNETWORK_INTERFACE = 127.0.0.1\n")
    finished = ledger("doctor", *options(tmp_path), env={"CONDOR_CONFIG": condor}, check=False)
    assert finished.returncode == 1
    assert "failure  event-log: EVENT_LOG is not set" in finished.stdout
    assert "  EVENT_LOG = $(LOG)/EventLog\n" in finished.stdout
    assert max(map(len, finished.stdout.splitlines())) <= 80


def test_a_broken_htcondor_configuration_is_a_finding(tmp_path):
    (condor := tmp_path / "condor_config").write_text("this is no setting\n")
    found = doctor(*options(tmp_path), env={"CONDOR_CONFIG": condor})
    assert found["schedd"]["message"].startswith("HTCondor's configuration cannot be read")


def test_a_log_and_a_database_that_are_closed_to_the_account():
    with open_directory() as directory:
        (directory / "job.log").touch(mode=0o600)
        directory_of(BOB, directory / "state")
        arguments = options(directory, '[[source]]\npath = "job.log"\n')
        found = by_check(run_under(as_account(ALICE), *COMMAND, "doctor", *arguments, "--format", "json"))
    assert f"uid {ALICE}" in found["account"]["message"]
    assert (found["sources"]["status"], found["database"]["status"]) == ("failure", "failure")
    assert found["sources"]["fix_lines"] == [f"setfacl -m u:{ALICE}:r {directory}/job.log"]


@pytest.mark.parametrize(
    ("size", "rotations", "status", "words"),
    [
        (100_000, 1, "failure", "6m 0s"),
        (1_000_000, 1, "warning", "1h 0m"),
        (10_000_000, 12, "ok", "5d 0h"),
        (0, 1, "ok", "never rotated"),
    ],
)
def test_only_rotated_files_count_towards_downtime(size, rotations, status, words):
    values = {"EVENT_LOG_MAX_SIZE": str(size), "EVENT_LOG_MAX_ROTATIONS": str(rotations)}
    finding = check_rotation(values, Sample(size=1_000_000, seconds=3600))
    assert finding.status == status
    assert words in finding.message


def test_the_rate_spans_the_kept_files_but_not_one_left_by_older_settings(tmp_path):
    now = int(time.time())
    for name, age in (("EventLog.old", 900_000), ("EventLog.2", 7200), ("EventLog.1", 3600), ("EventLog", 0)):
        (tmp_path / name).write_text(submitted(now - age))
        os.utime(tmp_path / name, (now - age, now - age))
    sample = sample_log(str(tmp_path / "EventLog"), UTC)
    assert (sample.size, sample.seconds, sample.rotated_files) == (3 * len(submitted(now)), 7200, 2)


@pytest.mark.parametrize(("name", "status"), [("my home", "failure"), ("my home 2", "ok")])
def test_a_database_on_nfs(tmp_path, monkeypatch, name, status):
    (mounts := tmp_path / "mountinfo").write_text(
        f"1 0 8:1 / / rw - ext4 /dev/sda1 rw\n2 1 0:9 / {tmp_path}/my\\040home rw - nfs4 nas:/home rw\n"
    )
    monkeypatch.setattr("condor_ledger.tail.mounts.MOUNT_TABLE", mounts)
    (tmp_path / "link").symlink_to(tmp_path / name)
    assert database.check_file_system(tmp_path / "link" / "ledger.db").status == status


def test_a_port_that_is_taken_and_then_free():
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = f"127.0.0.1:{other.getsockname()[1]}"
        assert check_port(address, daemon_running=False).status == "failure"
    assert check_port(address, daemon_running=False).status == "ok"
    assert check_port(address, daemon_running=True).status == "warning"


@pytest.mark.slow
def test_the_port_is_ours_only_while_our_daemon_runs(tmp_path, source, start_daemon):
    daemon = start_daemon(tmp_path / "job.log", database=tmp_path / "state" / "ledger.db")
    arguments = options(tmp_path, source, listen=daemon.url.removeprefix("http://"))
    assert "as expected while the daemon runs" in doctor(*arguments)["port"]["message"]
    assert doctor(*arguments[:2], "--db", tmp_path / "other.db")["port"]["status"] == "failure"
    daemon.kill()
    assert doctor(*arguments)["port"]["message"].endswith("is free.")


@pytest.mark.slow
def test_a_pause_and_an_open_breaker_until_resume(tmp_path, source):
    arguments = options(tmp_path, source)
    ledger("import", tmp_path / "job.log", *arguments)
    ledger("rules", "pause", *arguments)
    with closing(sqlite3.connect(arguments[-1])) as connection, connection:
        connection.execute("INSERT INTO breakers VALUES ('runaway', 'alice', ?)", (time.time() - 1,))
    found = doctor(*arguments)
    assert found["pause"]["status"] == "warning"
    assert found["breakers"]["message"] == "An open breaker blocks rule 'runaway' (jobs of alice)."
    ledger("rules", "resume", *arguments)
    found = doctor(*arguments)
    assert (found["pause"]["status"], found["breakers"]["status"]) == ("ok", "ok")


@pytest.mark.slow
def test_access_tells_who_may_read_and_finds_files_that_are_open_to_all():
    with open_directory() as site:
        log = site / "job.log"
        log.write_text(submitted(time.time()))
        log.chmod(0o644)
        ledger("import", log, *options(site))
        assert "with no token" in doctor(*options(site))["access"]["message"]

        log.chmod(0o600)
        log.write_text(log.read_text() + submitted(time.time()).replace("(001", "(002"))
        ledger("import", log, *options(site))
        assert (
            f"need a token, as not every account can read {log}"
            in doctor(*options(site))["access"]["message"]
        )
        assert "with no token" in doctor(*options(site, "[http]\npublic = true"))["access"]["message"]

        (site / "state/ledger.db-shm").chmod(0o644)
        assert doctor(*options(site))["access"]["status"] == "warning"


@pytest.mark.slow
@pytest.mark.parametrize(("group", "fix"), [("no-such-group", "Correct"), ("root", "usermod -aG root")])
def test_a_read_group_that_would_keep_the_daemon_from_starting(group, fix):
    with open_directory() as site:
        arguments = options(site, f'read_group = "{group}"')
        found = by_check(run_under(as_account(BOB), *COMMAND, "doctor", *arguments, "--format", "json"))
    assert found["access"]["status"] == "failure"
    assert fix in str(found["access"])


def test_make_room_without_condor_now(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (path := tmp_path / "doctor.toml").write_text(rule(action="make_room", for_job="true"))
    assert check_condor_now(load_installation(path, tmp_path / "d.db")).status == "failure"


@pytest.mark.parametrize("has_event_log", [False, True])
def test_enforcing_rules_without_a_trusted_log_are_pointed_out(tmp_path, source, start_daemon, has_event_log):
    config = f"{source}trusted = false\n"
    if has_event_log:
        JobLog("2.0", time.time()).header().submit().write(tmp_path / "EventLog")
        config += '[[source]]\npath = "EventLog"\n'
    arguments = options(tmp_path, config + rule())
    assert doctor(*arguments)["trusted-log"]["status"] == ("ok" if has_event_log else "warning")
    daemon = start_daemon(*arguments[:2])
    for command in (("rules", "check", *arguments[:2]), ("status", "--db", daemon.database)):
        assert ("by the queue alone" in " ".join(ledger(*command).stdout.split())) != has_event_log
