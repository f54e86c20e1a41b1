"""When the record needs a token, what is told without one, and where secrets may be kept."""

import os
import shutil
import sqlite3
import time
from base64 import b64encode
from contextlib import closing
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from tests.store.accounts import open_directory
from tests.support.http import ask
from tests.support.ledger import ledger
from tests.support.logtext import JobLog
from tests.support.paths import CHECKOUT
from tests.support.rules import rule
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def site():
    umask = os.umask(0o022)
    with open_directory() as directory:
        JobLog().submit().execute(5).write(directory / "open.log")
        yield directory
    os.umask(umask)


def statuses(daemon, **headers):
    return {ask(daemon, path, **headers).status for path in ("/", "/jobs/1.0", "/api/v1/jobs")}


def by_the_link(daemon):
    login = urlsplit(ledger("link", "--db", daemon.database).stdout).netloc.rpartition("@")[0]
    return {"Authorization": f"Basic {b64encode(login.encode()).decode()}"}


@pytest.mark.parametrize(
    ("folder_mode", "file_mode"), [(0o755, 0o640), (0o750, 0o644)], ids=["file", "folder"]
)
def test_a_private_log_that_turns_up_closes_the_pages_until_it_is_forgotten(
    site, tmp_path, start_daemon, folder_mode, file_mode
):
    (site / "home").mkdir(folder_mode)
    daemon = start_daemon(site / "open.log", site / "home", public=False)
    assert statuses(daemon) == {200}

    draft = JobLog("2.0").submit().write(site / "draft")
    draft.chmod(file_mode)
    log = draft.rename(site / "home/private.log")
    wait_until(lambda: daemon.metric("condor_ledger_jobs") == 2, "the private log")
    assert statuses(daemon) == {401}
    login = by_the_link(daemon)
    assert statuses(daemon, **login) == {200}
    assert [ask(daemon, path, **login).status for path in ("/api/v1/link", "/api/v1/token")] == [404, 404]
    wait_until(lambda: f"need a token, as not every account can read {log}" in daemon.output(), "the notice")

    daemon.stop()
    log.unlink()
    daemon.start()
    assert (statuses(daemon), statuses(daemon, **login)) == ({401}, {200})
    token = Path(f"{daemon.database}.token")
    assert token.read_text().strip() not in daemon.output()
    assert token.stat().st_mode & 0o007 == 0

    daemon.stop()
    ledger("forget", log, "--db", daemon.database)
    daemon.start()
    assert statuses(daemon) == {200}


def test_the_actions_on_a_forgotten_log_s_jobs_stay_private(site, start_daemon):
    (site / "home").mkdir(0o700)
    log = JobLog("2.0", int(time.time()) - 60).submit().execute(5).write(site / "home/private.log")
    config = rule(action="notify", limit="10s", where="ClusterId == 2")
    daemon = start_daemon(site / "open.log", site / "home", config=config, public=False)
    wait_until(lambda: daemon.rows("actions"), "the rule to fire")
    daemon.stop()
    log.unlink()
    ledger("forget", log, "--db", daemon.database)
    daemon.start()
    assert [job["job_id"] for job in daemon.rows("jobs")] == ["1.0"]
    assert ask(daemon, "/api/v1/actions").status == 401
    assert "2.0" in ask(daemon, "/api/v1/actions", **by_the_link(daemon)).text
    assert "need a token" in ledger("doctor", "--db", daemon.database, check=False).stdout


def test_an_imported_private_log_counts_unless_the_site_says_public(site, tmp_path, start_daemon):
    ledger("import", JobLog("2.0").submit().write(tmp_path / "private.log"), "--db", site / "db")
    daemon = start_daemon(site / "open.log", database=site / "db", config="", public=False)
    assert statuses(daemon) == {401}

    old = by_the_link(daemon)
    (site / "db.token").unlink()
    daemon.reload("")
    assert (statuses(daemon, **old), statuses(daemon, **by_the_link(daemon))) == ({401}, {200})

    daemon.reload("[http]\npublic = true")
    assert statuses(daemon) == {200}


@pytest.mark.parametrize(("mode", "status"), [(0o644, 200), (0o600, 401), (None, 401)])
def test_the_upgrade_judges_the_logs_that_the_release_read(site, start_daemon, mode, status):
    shutil.copy(CHECKOUT / "tests/store/upgrades/format-1.db", site / "db")
    with closing(sqlite3.connect(site / "db")) as released, released:
        released.execute(
            "UPDATE files SET log = ? || file_id, is_global = 0 WHERE log GLOB '/*'", [f"{site}/old"]
        )
        logs = [Path(log) for (log,) in released.execute("SELECT log FROM files WHERE log GLOB '/*'")]
    assert logs
    for log in logs if mode else ():
        log.touch(mode)
    assert start_daemon(site / "open.log", database=site / "db", public=False).get("/")[0] == status


def test_without_the_token_metrics_and_probes_name_nothing(tmp_path, start_daemon):
    for job, owner in (("71.0", "alice"), ("72.0", "bob")):
        log = JobLog(job, time.time() - 60).submit().ad(0, 0, Owner=owner, Version="unpublished")
        log.execute(5).evicted(6).execute(7).append_to(tmp_path / "job.log")
    config = '[metrics]\nlabels = ["Owner", "Version"]\n'
    config += '[[rule]]\nname = "long"\nclock = "attempt"\nlimit = "1s"\naction = "hold"'
    daemon = start_daemon(tmp_path / "job.log", config=config, public=False)
    wait_until(lambda: daemon.metric("condor_ledger_jobs_over_limit") == 2, "the rule to match")

    nameless, named = daemon.get("/metrics")[1], ask(daemon, "/metrics", **by_the_link(daemon)).text
    names = ['"alice"', '"bob"', '"unpublished"', '"71.0"', "/jobs/72.0"]
    assert [name for name in names if name in named] == names
    assert [name for name in names if name in nameless] == []
    assert daemon.metric("condor_ledger_jobs", owner="private", state="running") == 2
    assert daemon.metric("condor_ledger_job_over_limit_seconds", rule="long", job_id="private") > 0

    (tmp_path / "job.log").unlink()
    os.mkfifo(tmp_path / "job.log")
    wait_until(lambda: daemon.get("/readyz")[0] == 503, "the log to be unreadable")
    assert "job.log" not in daemon.get("/readyz")[1]
    assert "job.log" in ask(daemon, "/readyz", **by_the_link(daemon)).text


SECRETS = {
    "notify.ops.webhook": '[notify.ops]\nwebhook = "http://127.0.0.1:1/hunter2"',
    "mirror.url": '[mirror]\nurl = "postgresql://ledger:hunter2@127.0.0.1:1/pool"',
    "mirror.url:": '[mirror]\nurl = "postgresql://127.0.0.1:1/pool?user=a&password=hunter2"',
    "http.token_file": '[http]\ntoken_file = "SECRET"',
    "notify.ops.webhook_file": '[notify.ops]\nwebhook_file = "SECRET"',
    "notify.m.smtp_password_file": '[notify.m]\nemail = "owner"\n'
    'smtp_user = "a"\nsmtp_password_file = "SECRET"',
    "mirror.url_file": '[mirror]\nurl_file = "SECRET"',
}


@pytest.mark.parametrize("key", SECRETS)
def test_a_secret_that_every_account_can_read_is_refused_with_a_fix_that_works(site, key):
    (site / "secret").write_text("postgresql://ledger:hunter2@127.0.0.1:1/pool")
    (site / "config.toml").write_text(SECRETS[key].replace("SECRET", str(site / "secret")))
    options = ["--config", site / "config.toml"]
    refused = ledger("run", site / "open.log", "--db", site / "db", *options, check=False)
    assert refused.returncode == 2
    assert key in refused.stderr
    assert "hunter2" not in refused.stderr
    assert ledger("rules", "check", *options, check=False).stderr == refused.stderr
    assert os.system(refused.stderr.split("`")[1]) == 0
    ledger("rules", "check", *options)


def test_a_password_in_the_address_of_links_is_refused_in_a_closed_file_too(site):
    config = site / "config.toml"
    config.write_text('[http]\npublic_url = "https://me:hunter2@localhost"')
    config.chmod(0o600)
    refused = ledger("rules", "check", "--config", config, check=False)
    assert refused.returncode == 2
    assert "http.public_url: take the user name and password out" in refused.stderr
    assert "hunter2" not in refused.stderr


def test_a_mirror_s_url_without_a_password_is_no_secret(site):
    (site / "config.toml").write_text('[mirror]\nurl = "postgresql://ledger@127.0.0.1:1/pool"')
    ledger("rules", "check", "--config", site / "config.toml")
