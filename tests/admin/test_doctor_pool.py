"""`doctor` against a real pool, following its own fixes."""

import json
import os
import subprocess
import sys
import time

import pytest

from condor_ledger.admin.setup.files import HISTORY_SNIPPET, SNIPPET, Extra, system_files
from tests.store.accounts import as_account
from tests.support.ledger import COMMAND
from tests.support.ports import free_port
from tests.support.provisioning import cached, run_step
from tests.support.rules import STARTED, rule
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def wheel(release):
    """A folder with these bindings, to put before the installed ones."""

    def install(folder, lock):
        pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--only-binary=:all:", "--target", folder]
        run_step("fetching bindings", [*pip, f"htcondor=={release}"], lock)

    return cached(f"bindings-{release}-{sys.implementation.cache_tag}", install)


@pytest.fixture(params=[None, "24.0.20"], ids=["newest", "bindings24"])
def bindings(request, monkeypatch):
    if request.param:
        monkeypatch.setenv("PYTHONPATH", str(wheel(request.param)))
    return request.param or ""


def doctor(pool, config="", user=None):
    directory = pool.work_directory(user or "alice")
    (path := directory / "doctor.toml").write_text(f'listen = "127.0.0.1:{free_port()}"\n{config}')
    launcher = [*pool.launcher, *(as_account(pool.uid(user)) if user else ())]
    finished = subprocess.run(
        [*launcher, *COMMAND, "doctor", "--config", path, "--db", directory / "d.db", "--format", "json"],
        env={**os.environ, **pool.environment},
        capture_output=True,
        text=True,
        timeout=60,
    )
    print(finished.stdout, finished.stderr)  # pytest shows it if the test fails
    return {finding["check"]: finding for finding in json.loads(finished.stdout)}


def statuses(found, *checks):
    return [found[check]["status"] for check in checks]


def configure(pool, *findings):
    with pool.config_path.open("a") as config:
        config.writelines(f"{line}\n" for finding in findings for line in finding["fix_lines"])


def reconfigure(pool, setting, word):
    pool.run("condor_reconfig", "-schedd")
    wait_until(lambda: word in pool.run("condor_config_val", "-schedd", setting, check=False), "the reconfig")


def test_superuser_and_user_record_are_told_apart_and_mended(start_pool, bindings):
    pool, rights = start_pool(), ("superuser", "user-record")
    assert statuses(doctor(pool, user="bob"), *rights) == ["warning", "warning"]
    job = pool.submit("alice", hold=True)
    found = doctor(pool, rule(), "bob")
    assert found["bindings"]["message"].startswith(f"Bindings {bindings}")
    assert statuses(found, *rights) == ["failure", "failure"]

    configure(pool, found["superuser"])
    assert doctor(pool, rule(), "bob")["superuser"]["fix_lines"] == ["condor_reconfig"]
    reconfigure(pool, "QUEUE_SUPER_USERS", "bob")
    found = doctor(pool, "[publish]\nenabled = true", "bob")
    assert statuses(found, *rights) == ["ok", "failure"]

    pool.run("sh", "-ec", "\n".join(found["user-record"]["fix_lines"]), user="bob")
    found = doctor(pool, rule(), "bob")
    assert statuses(found, *rights) == ["ok", "ok"]
    assert f"alice's job {job} was read back and undone" in found["superuser"]["message"]
    assert pool.job(job, "LedgerDoctorProbe", "JobStatus") == {"LedgerDoctorProbe": None, "JobStatus": 5}

    pool.event_log.chmod(0o600)
    assert doctor(pool, user="bob")["event-log"]["status"] == "failure"


def test_missing_attributes_are_named_and_mended(start_pool):
    pool = start_pool("EVENT_LOG_MAX_SIZE = 1000000")
    config = "[work]\nreference = 1\n" + rule(where='TIER =!= "Critical"', enforce=False)
    checks = ("028-attributes", "transform", "machine-attributes", "job-attributes")
    pool.wait_for_job(pool.submit(), STARTED)
    wait_until(lambda: "Job executing" in pool.event_log.read_text(), "the 001")
    found = doctor(pool, config)
    assert statuses(found, "rotation", "notes", *checks) == ["warning"] * 6

    configure(pool, found["028-attributes"], found["transform"], found["rotation"])
    reconfigure(pool, "JOB_TRANSFORM_NAMES", "KFlops")
    pool.remove_all_jobs()
    pool.event_log.write_text("")
    pool.submit(**{"MY.TIER": '"Low"'})
    wait_until(lambda: "Job executing" in pool.event_log.read_text(), "the 001")
    found = doctor(pool, config)
    assert statuses(found, "event-log", "bindings", *checks) == ["ok"] * 6
    assert found["rotation"]["status"] == "skipped"


@pytest.mark.usefixtures("bindings")
def test_failed_authentication_and_denied_authorization_are_told_apart(start_pool):
    pool = start_pool("ALLOW_WRITE = alice@*")
    assert "add bob to ALLOW_WRITE" in doctor(pool, rule(), "bob")["bindings"]["fix"]
    with pool.config_path.open("a") as config:
        config.write("TOOL.SEC_CLIENT_AUTHENTICATION_METHODS = KERBEROS\n")
    finding = doctor(pool, rule(), "alice")["bindings"]
    assert (finding["status"], "cannot authenticate alice" in finding["message"]) == ("failure", True)


@pytest.mark.parametrize("release", ["24.0.24", "25.14.1"])
def test_bindings_that_refuse_an_older_schedd(start_pool, monkeypatch, release):
    monkeypatch.setenv("PYTHONPATH", str(wheel(release)))
    pool = start_pool()
    lines = pool.config_path.read_text().splitlines(keepends=True)
    pool.config_path.write_text("".join(line for line in lines if "CHANNEL_BINDING" not in line))
    schedd = pool.run("condor_version").split()[1]
    if not schedd.startswith("23."):
        pytest.skip("these bindings accept this schedd")
    found = doctor(pool, rule())
    assert statuses(found, "schedd", "bindings", "superuser") == ["ok", "failure", "skipped"]
    assert schedd in found["bindings"]["message"]
    assert release in found["bindings"]["message"]
    assert found["bindings"]["fix_lines"][0].endswith("pip install htcondor==24.0.20")
    assert "CHANNEL_BINDING" not in json.dumps(found)


def test_quarantine_needs_the_file_of_setup_and_a_restart(start_pool):
    pool, config = start_pool(), "[quarantine]\nenforce = true"
    (file,) = (
        each for each in system_files(["x"], {Extra.QUARANTINE}) if each.path == Extra.QUARANTINE.value
    )
    with pool.config_path.open("a") as settings:
        settings.write(file.content.decode().replace("condor-ledger@", "bob@"))
    reconfigure(pool, "SETTABLE_ATTRS_ADMINISTRATOR", "LEDGER_QUARANTINE")
    finding = doctor(pool, config, "bob")["quarantine"]
    assert (finding["status"], finding["fix_lines"][-1]) == ("failure", "condor_restart -fast -schedd")
    pool.restart_schedd()
    assert [doctor(pool, config, user)["quarantine"]["status"] for user in ("bob", "alice")] == [
        "ok",
        "failure",
    ]


def test_condor_now_and_a_hung_schedd(pool):
    config = '[queue]\ntimeout = "2s"\n' + rule(action="make_room", for_job="true")
    pool.hang_schedd()
    began = time.monotonic()
    found = doctor(pool, config)
    assert time.monotonic() - began < 20
    assert statuses(found, "schedd", "condor-now", "database") == ["failure", "ok", "ok"]
    assert "did not answer within 2s" in found["schedd"]["message"]


def test_the_files_and_the_running_schedd_are_both_judged(start_pool):
    pool = start_pool()
    lines = pool.config_path.read_text().splitlines(keepends=True)
    stock = "".join(line for line in lines if not line.startswith(("EVENT_LOG", "JOB_EPOCH_HISTORY")))
    snippets = [file for file in system_files(["/x"], set()) if file.path in (SNIPPET, HISTORY_SNIPPET)]
    by_setup = ("028-attributes", "transform", "notes", "history-rotation", "epoch-rotation")
    lacks_epochs = pool.version < (23, 10)

    pool.config_path.write_text(f"{stock}\nSTATE = stock\n")
    reconfigure(pool, "STATE", "stock")
    found = doctor(pool)
    assert statuses(found, "event-log", "history", "reconfig") == ["warning", "ok", "ok"]
    assert "idle and held periods" in found["event-log"]["message"]
    assert "HTCondor's defaults" in found["history-rotation"]["message"]
    assert found["epoch-history"]["status"] == ("warning" if lacks_epochs else "ok")
    assert doctor(pool, "history = false")["event-log"]["status"] == "failure"

    pool.config_path.write_text(stock + "".join(file.content.decode() for file in snippets))
    found = doctor(pool)
    assert statuses(found, "event-log", "reconfig") == ["failure", "warning"]
    for check in ("event-log", "rotation", *by_setup, *["epoch-history"] * lacks_epochs):
        assert found[check]["fix_lines"] == ["condor_reconfig"], check

    reconfigure(pool, "EVENT_LOG", "EventLog")
    found = doctor(pool)
    assert set(statuses(found, "event-log", "epoch-history", "reconfig", *by_setup)) == {"ok"}
    assert "5 x 100 MB" in found["epoch-rotation"]["message"]

    pool.config_path.write_text(f"{stock}\nSCHEDD.HISTORY = $(LOG)/history\n")
    found = doctor(pool)
    assert "no longer set in HTCondor's files" in found["event-log"]["message"]
    assert "log/history in HTCondor's files" in found["history"]["message"]
    assert found["history-rotation"]["message"].startswith("The running schedd is right")
    assert found["epoch-history"]["status"] == ("warning" if lacks_epochs else "ok")


def test_a_closed_history_is_asked_for_unless_the_schedd_tells_none(start_pool):
    pool = start_pool("EVENT_LOG =")
    (history := pool.directory / "spool" / "history").touch(mode=0o600)
    os.chown(history, pool.uid("condor"), -1)
    found = doctor(pool, user="bob")
    assert statuses(found, "history", "event-log") == ["ok", "warning"]
    assert "so the daemon asks the schedd" in found["history"]["message"]

    configure(pool, {"fix_lines": ["HISTORY_HELPER_MAX_CONCURRENCY = 0", "STATE = silent"]})
    reconfigure(pool, "STATE", "silent")
    assert statuses(doctor(pool, user="bob"), "history", "event-log") == ["warning", "failure"]
