"""Commands that the daemon answers, against the same commands on the database itself."""

import fcntl
import http.client
import json
import os
import pty
import shlex
import socket
import ssl
import struct
import subprocess
import termios
import threading
from base64 import b64encode
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import click
import pytest
import trustme

from condor_ledger.cli import cli
from condor_ledger.cli.remote import is_answerable
from tests.store.accounts import BOB, as_account, need_root, open_directory
from tests.support.ledger import COMMAND, Daemon, ledger, rows
from tests.support.logtext import JobLog
from tests.support.paths import RECORDINGS
from tests.support.rules import rule
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

RULES = '[[rule]]\nname = "long"\nclock = "attempt"\nlimit = "5s"\naction = "hold"\n'
QUESTIONS = [
    "show 2.0",
    "show 2.0 --format json",
    "show 9999.0",
    "show caf\udce9",
    "jobs",
    "jobs --format csv",
    "jobs --over-limit",
    "jobs --since never",
    "attempts --since '2026-12-25 19:17' --format json",
    "attempts --owner nobody",
    "actions",
    "status",
    "report waste --by cause",
    "report hosts --format csv",
    "report preemption",
    "report claims",
    "report holds --by owner",
    "report resources",
    "summary 2",
    "quarantine list",
    "rules check",
    "rules test --format csv",
]


@pytest.fixture(scope="module")
def daemon():
    """Its record stands still: the recording is imported, and the log that it follows is empty."""
    need_root()
    with open_directory() as site:
        (site / "empty.log").touch()
        with closing(Daemon(site, site / "empty.log", config=RULES)) as daemon:
            daemon.config_path.chmod(0o644)
            ledger("import", RECORDINGS / "lifecycle/EventLog", "--db", daemon.database)
            daemon.start()
            wait_until(
                lambda: "A daemon is" in ledger("status", "--db", daemon.database).stdout, "its heartbeat"
            )
            yield daemon


def three_ways(daemon, question):
    words = [*COMMAND, *shlex.split(question)]
    direct = [*words, "--db", daemon.database, *(["--config", daemon.config_path] * ("rules" in words))]
    return direct, [*as_account(BOB), *words, "--db", daemon.database], [*words, "--url", daemon.url]


def outcome(command, **environment):
    finished = subprocess.run(command, capture_output=True, env=os.environ | environment, timeout=120)
    return finished.returncode, finished.stdout, finished.stderr


def answerable(group, above=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from answerable(command, (*above, name))
        elif is_answerable(command):
            yield " ".join((*above, name))


def test_every_command_that_the_daemon_answers_is_compared():
    assert [name for name in answerable(cli) if not any(each.startswith(name) for each in QUESTIONS)] == []


@pytest.mark.parametrize("question", QUESTIONS, ids=ascii)
def test_the_answer_is_the_same_by_socket_and_by_url(daemon, question):
    direct, by_socket, by_url = (
        outcome(way, TZ="Asia/Tokyo", COLUMNS="150") for way in three_ways(daemon, question)
    )
    assert direct[1] or direct[2]
    assert b"Traceback" not in direct[2]
    assert by_socket == direct
    assert by_url == direct


@pytest.mark.parametrize(
    ("zone", "submitted"),
    [
        (":/usr/share/zoneinfo/Asia/Kolkata", "15:46:14"),
        ("EST5EDT,M3.2.0/2,M11.1.0", "05:16:14"),
        ("", "10:16:14"),
    ],
)
def test_the_caller_s_zone_however_it_is_set(daemon, zone, submitted):
    assert f"2026-12-25 {submitted}" in ledger("show", "2.0", "--url", daemon.url, env={"TZ": zone}).stdout


def on_a_terminal(command, columns):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, columns, 0, 0))
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""}
    with (
        subprocess.Popen(command, stdout=theirs, stderr=theirs, env=environment),
        os.fdopen(ours, "rb", 0) as screen,
    ):
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # how a terminal ends
            while part := screen.read(1 << 16):
                shown += part
    return shown


def test_a_terminal_gets_its_colours_and_its_width(daemon):
    direct, by_socket, _ = three_ways(daemon, "attempts")
    wide = on_a_terminal(by_socket, 200)
    assert b"\x1b[" in wide
    assert wide == on_a_terminal(direct, 200) != on_a_terminal(direct, 80)


def post(daemon, arguments, content_type="application/json", **more):
    call = {"arguments": [b64encode(os.fsencode(each)).decode() for each in arguments], **more}
    with closing(http.client.HTTPConnection(urlsplit(daemon.url).netloc, timeout=60)) as connection:
        connection.request("POST", "/api/v1/command", json.dumps(call), {"Content-Type": content_type})
        answer = connection.getresponse()
        return answer.status, answer.read()


def test_the_daemon_runs_only_queries_and_opens_no_file_for_the_caller(daemon, tmp_path):
    for arguments in (["backup", tmp_path / "copy"], ["rules", "pause"], ["rules"], ["--version"], []):
        assert b"only the commands that query" in post(daemon, arguments)[1]
    assert not list(tmp_path.iterdir())

    log = JobLog("4242.0").submit().write(tmp_path / "job.log")
    ledger("import", log, "--db", tmp_path / "other.db")
    (tmp_path / "config.toml").write_text("a_secret_key = 1")
    usual = post(daemon, ["jobs", "4242.0"])
    assert b"No jobs match" in usual[1]
    for option in (["--log", log], ["--db", tmp_path / "other.db"], ["--config", tmp_path / "config.toml"]):
        assert post(daemon, ["jobs", "4242.0", *option]) == usual
    assert post(daemon, ["jobs", "4242.0", "--url", daemon.url]) == usual

    for zone in (str(log), f":{log}", f"Etc/../../../..{log}"):
        assert post(daemon, ["jobs"], zone=zone)[0] == 400
    assert post(daemon, ["jobs"], "text/plain")[0] == 400


def test_a_caller_cannot_write_in_the_daemon_s_log(daemon):
    before = daemon.output()
    post(daemon, ["show", "9999.0"], stderr={"encoding": "undefined"})  # a codec that always fails
    assert daemon.output() == before


def test_a_configuration_that_is_closed_is_not_told(tmp_path, start_daemon):
    daemon = start_daemon(JobLog().submit().write(tmp_path / "job.log"), config=RULES)
    refused = ledger("rules", "check", "--url", daemon.url, check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "long" in ledger("rules", "test", "--url", daemon.url).stdout

    daemon.config_path.write_text(rule(notify=["http://127.0.0.1:1/hunter2"]))
    assert "hunter2" in ledger("rules", "check", "--config", daemon.config_path, check=False).stderr
    refused = ledger("rules", "test", "--url", daemon.url, check=False)
    assert refused.returncode == 2
    assert "there is a mistake in" in refused.stderr
    assert "hunter2" not in refused.stderr


def answering_children(daemon):
    tasks = Path(f"/proc/{daemon.pid}/task").iterdir()
    with suppress(FileNotFoundError, ProcessLookupError):
        children = [pid for task in tasks for pid in (task / "children").read_text().split()]
        return [pid for pid in children if b"cli.remote_child" in Path(f"/proc/{pid}/cmdline").read_bytes()]
    return answering_children(daemon)


def test_a_long_list_does_not_keep_the_daemon_waiting_for_a_pager(tmp_path, start_daemon):
    text = JobLog("1.0").submit().write(tmp_path / "job.log").read_text()
    (tmp_path / "job.log").write_text("".join(text.replace("(001.", f"({n:03}.") for n in range(1, 15001)))
    daemon = start_daemon(tmp_path / "job.log")
    command = [*COMMAND, "jobs", "--format", "json", "--url", daemon.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as paged:
        first = paged.stdout.readline()
        wait_until(lambda: not answering_children(daemon), "the daemon to be done", 120)
        assert len(json.loads(first + paged.stdout.read())) == 15000
    assert paged.returncode == 0

    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as cut:
        cut.stdout.readline()
        cut.stdout.close()  # as `head` does
        assert cut.stderr.read() == b""
    wait_until(lambda: not answering_children(daemon), "the child to end with its caller")

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as orphan:
        wait_until(lambda: answering_children(daemon), "the child")
        daemon.kill()
        assert b"not complete" in orphan.stderr.read()
    assert orphan.returncode == 1
    assert "Traceback" not in daemon.output()


def test_url_takes_its_token_from_the_environment_or_a_file(tmp_path, start_daemon):
    daemon = start_daemon(JobLog().submit().write(tmp_path / "job.log"), public=False)
    token_file = Path(f"{daemon.database}.token")
    assert "it needs a token" in ledger("jobs", "--url", daemon.url, check=False).stderr
    environment = {"CONDOR_LEDGER_URL": daemon.url, "CONDOR_LEDGER_TOKEN": "guessed"}
    assert "the token is wrong" in ledger("jobs", env=environment, check=False).stderr
    assert len(rows("jobs", "--token-file", token_file, env=environment)) == 1
    assert len(rows("jobs", env=environment | {"CONDOR_LEDGER_TOKEN": token_file.read_text()})) == 1

    link = ledger("link", "--db", daemon.database).stdout.strip()
    for wrong in ([link], ["ledger:19618"], ["http://"], [daemon.url, "--db", daemon.database]):
        assert ledger("jobs", "--url", *wrong, check=False).returncode == 2
    daemon.stop()
    assert "that the daemon is running" in ledger("jobs", "--url", daemon.url, check=False).stderr


def test_url_goes_through_a_tls_proxy_whose_certificate_is_checked(daemon, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    def proxy(listener):
        for _ in range(2):
            with suppress(OSError), context.wrap_socket(listener.accept()[0], server_side=True) as client:
                request = client.recv(1 << 16)
                while not request.endswith(b"}"):
                    request += client.recv(1 << 16)
                with socket.create_connection(("127.0.0.1", urlsplit(daemon.url).port)) as behind:
                    behind.sendall(request.replace(b"/ledger", b"", 1).replace(b"HTTP/1.1", b"HTTP/1.0", 1))
                    while part := behind.recv(1 << 16):
                        client.sendall(part)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=proxy, args=(listener,), daemon=True).start()
        url = f"https://127.0.0.1:{listener.getsockname()[1]}/ledger/"
        assert "certificate verify failed" in ledger("jobs", "--url", url, check=False).stderr
        assert rows("jobs", "--url", url, env={"SSL_CERT_FILE": tmp_path / "ca.pem"}) == daemon.rows("jobs")
