"""Clients that hold connections open, against a daemon with systemd's usual limit of descriptors."""

import logging
import resource
import socket
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from condor_ledger.cli.messages import DaemonLog
from condor_ledger.web.command_protocol import short_name
from tests.support.ledger import ledger, rows
from tests.support.logtext import JobLog
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

BEGINNINGS = {
    "idle": b"",
    "half a request": b"GET /metrics HTTP/1.1\r\nHost: local",
    "half a body": b"GET /healthz HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nx",
    "kept alive": b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n",
    "answers unread": b"GET /style.css HTTP/1.1\r\nHost: localhost\r\n\r\n" * 30,
    "half a command": b"POST /api/v1/command HTTP/1.1\r\nHost: localhost\r\n"
    b"Content-Type: application/json\r\nContent-Length: 9\r\n\r\n{",
    "no HTTP": b"\x16\x03\x01 hello\r\n\r\n",
}


@pytest.fixture
def connect():
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(limits[0], 2048), limits[1]))
    with ExitStack() as held:

        def connect(daemon, beginning):
            address = urlsplit(daemon.url)
            connection = held.enter_context(socket.create_connection((address.hostname, address.port), 30))
            with suppress(ConnectionError):
                connection.sendall(beginning)
            return connection

        yield connect
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)


def descriptors(daemon):
    return len(list(Path(f"/proc/{daemon.pid}/fd").iterdir()))


@pytest.mark.parametrize("beginning", BEGINNINGS.values(), ids=BEGINNINGS)
def test_reading_and_scrapes_go_on_beside_1100_connections(tmp_path, start_daemon, connect, beginning):
    JobLog().submit().write(tmp_path / "first.log")
    daemon = start_daemon(tmp_path, launcher=["prlimit", "--nofile=1024"])
    for _ in range(1100):
        connect(daemon, beginning)

    JobLog("2.0").submit().write(tmp_path / "second.log")  # opening it takes a descriptor
    wait_until(lambda: daemon.metric("condor_ledger_jobs") == 2, "the new log to be read")
    assert descriptors(daemon) < 200
    assert "Traceback" not in daemon.output()
    assert len(daemon.output().splitlines()) < 20
    assert daemon.stop() == 0


def test_commands_get_through_beside_1100_connections_to_the_socket(tmp_path, start_daemon, connect):
    daemon = start_daemon(
        JobLog().submit().write(tmp_path / "job.log"), launcher=["prlimit", "--nofile=1024"]
    )
    with ExitStack() as held, short_name(Path(f"{daemon.database}.sock")) as name:
        for _ in range(1100):
            held.enter_context(socket.socket(socket.AF_UNIX)).connect(name)
        assert ledger("link", "--db", daemon.database).stdout == f"{daemon.url}/\n"
        assert len(rows("jobs", "--url", daemon.url)) == 1
        assert descriptors(daemon) < 200


def test_many_logs_leave_room_for_connections_under_a_low_limit(tmp_path, start_daemon, connect):
    for cluster in range(1, 301):
        JobLog(f"{cluster}.0").submit().write(tmp_path / f"{cluster}.log")
    daemon = start_daemon(tmp_path, launcher=["prlimit", "--nofile=256"])
    for _ in range(300):
        connect(daemon, b"")
    JobLog("301.0").submit().write(tmp_path / "301.log")
    wait_until(lambda: daemon.metric("condor_ledger_jobs") == 301, "every log to be read")
    assert "Too many open files" not in daemon.output()


def test_a_connection_that_makes_no_progress_is_closed(tmp_path, start_daemon, connect):
    daemon = start_daemon(JobLog().submit().write(tmp_path / "job.log"))
    for connection in [connect(daemon, beginning) for beginning in BEGINNINGS.values()]:
        connection.settimeout(60)
        with suppress(ConnectionResetError):
            while connection.recv(1 << 16):  # a time-out fails the test
                pass
    assert daemon.get("/healthz") == (200, "ok\n")


def test_repeated_messages_are_counted_and_not_written(capsys):
    now, log = [0.0], logging.Logger("any library")
    log.addHandler(DaemonLog(clock=lambda: now[0]))
    for number in range(5000):
        log.error("the same", exc_info=OSError("cause"))
        log.warning("one of a kind, number %d", number)
    for number in range(500):
        log.info("job %d was held", number)
    written = capsys.readouterr().err
    assert [written.count(text) for text in ("the same", "OSError", "of a kind", "held")] == [10, 1, 200, 500]

    now[0] = 60
    log.error("the same")
    lines = [line[20:] for line in capsys.readouterr().err.splitlines()]
    assert lines == [
        "warning: left out 4,990 more like this: the same",
        "warning: left out 4,800 more like this: one of a kind, number 4999",
        "error: the same",
    ]
