import os
import re
import shlex
import signal
import time

import pytest

from tests.support.ledger import ledger
from tests.support.logtext import JobLog
from tests.support.receivers import SECRET, WebhookReceiver
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

SENT = "condor_ledger_notifications_sent_total"
WAITING = "condor_ledger_notifications_waiting"
RULE = """
[[rule]]
name = "runaway"
clock = "attempt"
limit = "30s"
action = "hold"
notify = {}
"""


def configuration(hook, quiet="0.2s"):
    return f'[notify.ops]\nwebhook = "{hook.url}"\nquiet = "{quiet}"\n' + RULE.format(["ops"])


def runaways(path, count=1, cluster=1, age=60):
    logs = (JobLog(f"{cluster}.{proc}", time.time() - age) for proc in range(count))
    path.write_text("".join(log.submit().execute(0).ad(0, 1, Owner="alice").text for log in logs))
    return path


def test_a_cluster_of_5000_jobs_sends_one_message_to_each_target(tmp_path, start_daemon, hook, smtp):
    config = f"""
        [notify.ops]
        webhook = "{hook.url}"
        [notify.owners]
        email = "owner"
        smtp_host = "127.0.0.1"
        smtp_port = {smtp.port}
    """
    log = runaways(tmp_path / "log", 5000)
    daemon = start_daemon(log, config=config + RULE.format(["ops", "owners"]))
    wait_until(lambda: daemon.metric(SENT) == 2, "both messages")
    [request], [mail] = hook.requests, smtp.mails
    assert request.json["count"] == 5000
    assert mail.recipients == ["alice@localhost"]
    assert mail.message["Subject"] == "condor-ledger: 5,000 decisions by runaway (observed only)"
    assert len(daemon.rows(*shlex.split(request.json["command"])[1:])) == 5000


def test_a_message_outlasts_a_receiver_that_is_down_and_sigkill(tmp_path, start_daemon):
    hook = WebhookReceiver()
    daemon = start_daemon(runaways(tmp_path / "log", 3), config=configuration(hook))
    key = wait_until(lambda: re.search(r"cannot send message (\w+)", daemon.output()), "a failed try")[1]
    assert (daemon.metric(WAITING, target="ops"), daemon.metric(SENT, target="ops")) == (1, 0)
    daemon.kill()
    with hook:
        daemon.start()
        wait_until(lambda: daemon.metric(SENT) == 1, "the message")
        assert daemon.metric(WAITING) == 0
        assert daemon.stop() == 0
    assert [(request.key, request.json["count"]) for request in hook.requests] == [(key, 3)]
    assert SECRET not in daemon.output()


def test_replaying_old_logs_notifies_no_one(tmp_path, start_daemon, hook):
    config, database, logs = tmp_path / "config.toml", tmp_path / "ledger.db", tmp_path / "logs"
    config.write_text(configuration(hook))
    logs.mkdir()
    ledger("import", runaways(tmp_path / "imported.log", cluster=1), "--config", config, "--db", database)
    old, live = runaways(logs / "old.log", cluster=2, age=86400), logs / "live.log"
    live.touch()
    daemon = start_daemon(old, live, config=configuration(hook), database=database)
    # News of the replayed jobs would come before this one's, or with it.
    JobLog("3.0", time.time() - 60).submit().execute(0).append_to(live)
    wait_until(lambda: daemon.metric(SENT), "the message about the live job")
    assert [action["job_id"] for request in hook.requests for action in request.json["actions"]] == ["3.0"]


def test_a_reload_without_the_target_gives_its_message_up(tmp_path, start_daemon, hook):
    hook.answers.append((503, {"Retry-After": "3600"}))
    daemon = start_daemon(runaways(tmp_path / "log"), config=configuration(hook))
    wait_until(lambda: daemon.metric("condor_ledger_notification_retries_total"), "a failed try")
    daemon.config_path.write_text("")
    os.kill(daemon.pid, signal.SIGHUP)
    wait_until(lambda: "the target has left the configuration" in daemon.output(), "the log line")
    assert (daemon.metric("condor_ledger_notifications_failed_total"), daemon.metric(WAITING)) == (1, 0)
