"""The manual's deployment, under a real systemd beside a real pool. One boot, so one test in stages."""

import json
import re
import time

import pytest

from tests.support.waiting import wait_until
from tests.systemd.submit_host import CLONE, SubmitHost, copy_checkout, steps

pytestmark = [pytest.mark.pool, pytest.mark.slow, pytest.mark.timeout(900)]

CONFIG = "/etc/condor-ledger/config.toml"
EVENT_LOG = "/var/log/condor/EventLog"
STATE = "/var/lib/condor-ledger"
RULES = """
[[rule]]
name = "runaway"
where = 'TIER =?= "Runaway"'
clock = "attempt"
limit = "2s"
action = "hold"
enforce = true

[[rule]]
name = "page"
where = 'TIER =?= "Runaway"'
action = "command"
command = ["/bin/sh", "-c", "cat >/var/lib/condor-ledger/paged.json"]
enforce = true

[[rule]]
name = "room"
where = 'TIER =?= "Low"'
action = "make_room"
for_job = 'TIER =?= "Critical"'
waited = "1s"
enforce = true

[[rule]]
name = "spool"
where = 'TIER =?= "Curious"'
action = "command"
command = ["/bin/sh", "/usr/local/bin/read-history"]
enforce = true
"""
READ_HISTORY = """
set -e
cd /var/lib/condor-ledger
grep -c '^[*][*][*]' $(condor_config_val HISTORY JOB_EPOCH_HISTORY) >in-files
condor_history -name $(condor_status -schedd -af Name) -scanlimit 100 -af Owner >asked
"""
LEAVE_A_QUARANTINE = f"""
import sqlite3, time
now = int(time.time())
with sqlite3.connect("{STATE}/ledger.db") as db:
    row = "'wn12', 'closed', 1, 1, ?, ?, ?, 'it is broken', '1.0-a', 0, NULL, NULL"
    db.execute(f"INSERT INTO quarantines VALUES ({{row}})", (now, now + 1800, now + 3600))
"""
# Holds 1,100 idle connections to the service's port and as many to its socket, and renews those it loses.
CROWD = """
import pathlib, socket
places = {socket.AF_INET: ("127.0.0.1", 19618), socket.AF_UNIX: "/var/lib/condor-ledger/ledger.db.sock"}
while True:
    crowd = [socket.socket(family) for family in places for _ in range(1100)]
    for each in crowd:
        each.connect(places[each.family])
    pathlib.Path("crowded").touch()
    crowd[-1].recv(1)
    for each in crowd:
        each.close()
"""


@pytest.fixture
def host(tmp_path):
    host = SubmitHost(copy_checkout(tmp_path))
    try:
        host.start_pool()
        yield host
        print(
            host.run(
                "journalctl --no-pager --lines=50 --unit=condor-ledger; tail -n 12 /var/log/condor/SchedLog"
            )
        )
    finally:
        host.stop()


def test_the_manual_deploys_a_service_that_acts_and_recovers(host):
    for stage in (
        follow_the_manual,
        check_the_units,
        keep_the_database_private,
        hold_a_runaway,
        enforce_beside_idle_connections,
        check_the_event_log,
        make_room,
        read_the_history_in_the_sandbox,
        refuse_a_broken_reload,
        keep_a_secret,
        close_a_host,
        come_back_after_sigkill,
        come_back_after_a_hang,
        read_a_private_log,
        run_the_user_unit,
        stop_cleanly,
        leave_the_format_of_a_log_alone,
    ):
        started = time.monotonic()
        stage(host)
        print(f"{stage.__name__}: {time.monotonic() - started:.0f} s")


def tier(name):
    return f"'MY.TIER=\"{name}\"'"


def exposure(host):
    report = host.run("systemd-analyze security condor-ledger.service")
    print(report.splitlines()[-1])
    return float(re.search(r"Overall exposure level for \S+ ([\d.]+)", report)[1])


def follow_the_manual(host):
    install = "".join([*steps("Install from a clone"), *steps("Start recording")])
    allow_actions, _ = steps("Rights to act")
    (take_up_rules,) = steps("Change the configuration")

    # As on EL9, `python3` is too old, and a newer one is beside it.
    host.run("mv /usr/bin/python3 /usr/bin/python3.real; ln -s /bin/false /usr/bin/python3")
    # An earlier try with it has left an environment, in which only pip itself runs.
    host.write("/opt/condor-ledger/bin/python", '#!/bin/sh\n[ "$*" = "-m pip --version" ]\n')
    host.run("chmod +x /opt/condor-ledger/bin/python")
    said = host.run(f"cd {CLONE}\nexec 2>&1\n{install}")
    host.run("mv /usr/bin/python3.real /usr/bin/python3")
    assert "warning:" not in said
    assert said.endswith("http://127.0.0.1:19618/")
    assert "writes no global event log here yet" in said
    assert host.service("ActiveState") == "active"
    assert "condor-ledger" not in host.run("condor_config_val QUEUE_SUPER_USERS")

    host.run(f"cd {CLONE}\n{allow_actions}")
    host.run(f"cat >>{CONFIG}", stdin=RULES)
    pid = host.service("MainPID")
    print(host.run(f"cd {CLONE}\n{take_up_rules}"))
    host.wait_for_line("reloaded the configuration; rules: runaway, page, room, spool")
    assert host.service("MainPID") == pid

    assert "Nothing to change" in host.run("condor-ledger setup")
    assert host.run("ls /etc/condor-ledger/grafana/dashboards/*.json")
    assert not host.run("find /etc/condor-ledger -name '*.py*'")


def check_the_units(host):
    assert not host.run("systemd-analyze verify condor-ledger.service 2>&1")
    assert exposure(host) <= 2.0
    assert host.run(f"ps -o user:20= {host.service('MainPID')}") == "condor-ledger"


def keep_the_database_private(host):
    files = host.run(f"find {STATE} -type f").split()
    assert {f"{STATE}/ledger.db{ending}" for ending in ("", "-wal", "-shm", ".lock", ".actions")} <= {*files}
    assert [path for path in (STATE, *files) if host.attempt(f"test -r {path}", "bob").returncode == 0] == []
    for command in ("status --format csv", "rules check", "jobs --over-limit"):
        asking = f"condor-ledger {command} 2>&1"
        assert host.run(asking, "bob") == host.run(asking)


def hold_a_runaway(host):
    job = host.submit("alice", 600, tier("Runaway"), "ulog_execute_attrs=Arch,mips")

    action = host.wait_for_row("actions", job_id=job, action="hold", state="done")
    assert action["owner"] == "alice"
    assert host.run(f"condor_q {job} -af HoldReason") == f"{action['explanation']} (by user condor-ledger)"
    assert action["explanation"] in host.journal()
    host.wait_for_row("actions", job_id=job, action="command", state="done")
    assert json.loads(host.run("cat /var/lib/condor-ledger/paged.json"))["job_id"] == job
    assert action["explanation"] in " ".join(host.run(f"condor-ledger show {job}", "alice").split())
    assert EVENT_LOG in host.run("condor-ledger status --format json", "alice")

    machine = host.wait_for_row("attempts", job_id=job)["machine"]
    machine = {name.lower(): value for name, value in machine.items()}
    assert {"kflops": 1_000_000, "mips": 20_000, "minruntimehours": 2}.items() <= machine.items()
    assert host.run(f"condor_q {job} -af UserLogExecuteEventAttrs") == "Arch,mips,KFlops,MinRunTimeHours"


def enforce_beside_idle_connections(host):
    pid, lines = host.service("MainPID"), len(host.journal().splitlines())
    assert re.search(r"open files +1024 ", host.run(f"cat /proc/{pid}/limits"))
    host.write("crowd.py", CROWD, "bob")
    host.run("systemd-run --unit=crowd --uid=bob -p WorkingDirectory=~ -p LimitNOFILE=4096 python3 crowd.py")
    host.wait_for("test -e crowded", "bob")

    job = host.submit("alice", 600, tier("Runaway"))
    for action in ("hold", "command"):
        host.wait_for_row("actions", "alice", job_id=job, action=action, state="done")
    assert int(host.run(f"ls /proc/{pid}/fd | wc -l")) < 200
    host.run("systemctl is-active crowd; systemctl stop crowd")
    assert host.service("MainPID") == pid
    assert len(host.journal().splitlines()) - lines < 100


def check_the_event_log(host):
    log = host.run(f"cat {EVENT_LOG}", "bob")

    assert re.search(r"^001 \(\S+\) \d{4}-\d\d-\d\d.\d\d:\d\d:\d\dZ ", log, re.MULTILINE)
    claims = re.findall(r'^PublicClaimId = "(.*)"', log, re.MULTILINE)
    assert claims
    # The startd's address, its start time and a sequence number. Dots stand where ClaimId has the secret.
    assert all(re.fullmatch(r"<[^>]+>#\d+#\d+#\.\.\.", claim) for claim in claims), claims
    limits = host.run("condor_config_val EVENT_LOG_MAX_SIZE EVENT_LOG_MAX_ROTATIONS")
    assert limits.split() == ["100000000", "10"]


def make_room(host):
    victim = host.submit("alice", 600, tier("Low"), "request_cpus=4")
    host.wait_until_running(victim)
    waiting = host.submit("bob", 600, tier("Critical"), "request_cpus=4")

    host.wait_for_row("actions", job_id=victim, action="make_room", state="done")
    host.wait_until_running(waiting)
    host.run(f"condor_rm {victim}", "alice")
    host.run(f"condor_rm {waiting}", "bob")


def read_the_history_in_the_sandbox(host):
    limits = host.run("condor_config_val -schedd MAX_HISTORY_LOG MAX_EPOCH_HISTORY_ROTATIONS")
    assert limits.split() == ["100000000", "5"]
    host.wait_for("condor_history -af Owner | grep -x alice")
    host.write("/usr/local/bin/read-history", READ_HISTORY)

    job = host.submit("alice", 600, tier("Curious"))

    host.wait_for_row("actions", job_id=job, action="command", state="done")
    assert "alice" in host.run(f"cat {STATE}/asked")
    assert len(re.findall(r"history:[1-9]", host.run(f"cat {STATE}/in-files"))) == 2
    host.run(f"condor_rm {job}", "alice")


def refuse_a_broken_reload(host):
    host.run(f"cp {CONFIG} /root/good; echo 'enforse = true' >>{CONFIG}")

    assert host.attempt("systemctl reload condor-ledger").returncode != 0
    host.wait_for_line("unknown key `enforse`")
    assert host.service("ActiveState") == "active"
    host.run(f"cp /root/good {CONFIG}")


def keep_a_secret(host):
    host.run(f"cat >>{CONFIG}", stdin='[notify.ops]\nwebhook = "http://127.0.0.1:1/secret"\n')
    assert host.attempt("systemctl reload condor-ledger").returncode != 0
    host.wait_for_line("it holds a secret")

    host.run(re.search(r"it holds a secret.*? Run `(.*?)`", host.journal())[1])
    host.run("systemctl reload condor-ledger")
    assert host.rows("jobs") == host.rows("jobs", "root")


def close_a_host(host):
    """The pool has no second host to break, so the quarantine is one that an earlier daemon left."""
    schedd = host.run("pgrep -ox condor_schedd")
    host.run(steps("Rights to act")[1])
    host.wait_for(f"! kill -0 {schedd} && condor_q")
    host.run(f"cat >>{CONFIG}", stdin="[quarantine]\nenforce = true\n")
    host.run("systemctl stop condor-ledger")
    host.run("runuser -u condor-ledger -- python3", stdin=LEAVE_A_QUARANTINE)
    host.run("systemctl start condor-ledger")
    closed = "condor_config_val -schedd START_VANILLA_UNIVERSE | grep -q wn12"
    host.wait_for(closed)
    assert "wn12  closed" in host.run("runuser -u bob -- condor-ledger quarantine list")
    assert host.attempt("runuser -u bob -- condor-ledger quarantine lift wn12").returncode == 1
    assert host.run("condor-ledger quarantine lift wn12") == "wn12 is open again."
    assert host.attempt(closed).returncode == 1


def wait_for_restart(host, old_pid):
    def restarted():
        return host.service("MainPID") not in ("0", old_pid) and host.service("ActiveState") == "active"

    wait_until(restarted, "the service to come back", interval=0.2)


def assert_complete(host, job):
    """The service's record is the one that a single reading of the whole log gives."""

    def summary(rows):
        return sorted((row["job_id"], row["attempt"], row["started_at"], row["outcome"]) for row in rows)

    host.wait_for_row("attempts", job_id=job, outcome="completed")
    assert summary(host.rows("attempts")) == summary(host.rows(f"attempts --log {EVENT_LOG}"))


def come_back_after_sigkill(host):
    pid, job = host.service("MainPID"), host.submit("alice", 0)
    host.run(f"kill -KILL {pid}")

    wait_for_restart(host, pid)
    assert_complete(host, job)
    assert "status=9/KILL" in host.journal()


def come_back_after_a_hang(host):
    drop_in = "/etc/systemd/system/condor-ledger.service.d/quick.conf"
    host.write(drop_in, "[Service]\nWatchdogSec=10s\n")
    host.run("systemctl daemon-reload; systemctl restart condor-ledger")
    pid = host.service("MainPID")
    fed_at = host.service("WatchdogTimestampMonotonic")
    wait_until(lambda: host.service("WatchdogTimestampMonotonic") != fed_at, "the watchdog to be fed")
    host.run(f"kill -STOP {pid}; rm {drop_in}")
    job = host.submit("alice", 0)

    wait_for_restart(host, pid)
    assert_complete(host, job)
    assert "Watchdog timeout" in host.journal()
    assert [row["action"] for row in host.rows("actions")].count("hold") == 2


def read_a_private_log(host):
    host.run("mkdir jobs", "alice")
    job = host.submit("alice", 0, "log=jobs/private.log")
    log = "/home/alice/jobs/private.log"
    sources = f'[[source]]\npath = "{EVENT_LOG}"\n[[source]]\npath = "/home/*/jobs/*.log"\n'
    host.run(f"cat >>{CONFIG}", stdin=sources)
    enter = "nsenter --mount --target=$(systemctl show --value --property=MainPID condor-ledger)"
    assert not host.run(f"{enter} ls /home")

    host.run(
        "condor-ledger setup --users-logs --yes; systemctl daemon-reload; systemctl restart condor-ledger"
    )

    host.wait_for(f"condor-ledger status --format json | grep -F {log}")
    host.wait_for_row("attempts", "alice", job_id=job, outcome="completed")
    assert {row["owner"] for row in host.rows("jobs", "bob")} == {"bob"}
    assert "it needs a token" in host.attempt("condor-ledger jobs --url http://127.0.0.1:19618", "bob").stderr
    token = host.run("condor-ledger link --token")
    assert job in host.run(f"CONDOR_LEDGER_TOKEN={token} condor-ledger jobs --url http://127.0.0.1:19618")
    assert token not in host.journal()
    assert not host.run("systemd-analyze verify condor-ledger.service 2>&1")
    assert exposure(host) <= 2.0
    assert not host.run(f"{enter} find /etc/shadow -size +0")


def run_the_user_unit(host):
    session = "export XDG_RUNTIME_DIR=/run/user/$(id -u)\n"
    host.run("systemctl start user@$(id -u alice)")

    said = host.run("condor-ledger setup --user --yes", "alice")
    host.run(session + "\n".join(re.findall(r"^  (systemctl --user .*)", said, re.MULTILINE)), "alice")

    assert not host.run(f"{session}systemd-analyze --user verify condor-ledger.service 2>&1", "alice")
    host.run(f"{session}systemctl --user reload condor-ledger", "alice")
    own = "attempts --db .local/state/condor-ledger/ledger.db"
    host.wait_for_row(own, "alice", outcome="completed")
    assert len(host.rows(own, "alice")) == 1


def stop_cleanly(host):
    host.run("systemctl stop condor-ledger")

    assert host.service("Result") == "success"
    assert "Traceback" not in host.journal()
    assert host.rows("attempts", "root")
    assert "the daemon is not running" in host.attempt("condor-ledger attempts", "bob").stderr


def leave_the_format_of_a_log_alone(host):
    said = host.run("rm /etc/condor/config.d/99-condor-ledger-format.conf; condor-ledger setup")

    assert "format stays as it is" in said
    assert "Nothing to change" in said
