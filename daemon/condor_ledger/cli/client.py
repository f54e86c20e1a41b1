"""The connection to a daemon: by its socket on this host, or by a URL.

An answer is taken as fast as it comes and kept in a temporary file until it is printed, as the daemon does
not wait for a reader such as `less`.
"""

import http.client
import json
import os
import queue
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TextIO
from urllib.parse import urlsplit

import msgspec

from condor_ledger import locations
from condor_ledger.cli.output.screen import describe
from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.web.command_protocol import (
    BEAT_SECONDS,
    CONTENT_TYPE,
    HEADER,
    ROUTE,
    Invocation,
    Kind,
    account_at,
    short_name,
)

_SILENCE_SECONDS = 6 * BEAT_SECONDS
_TROUBLE = (OSError, http.client.HTTPException, UnicodeError)


class Daemon:
    def __init__(
        self, connection: http.client.HTTPConnection, name: str, root: str, token_file: Path | None
    ) -> None:
        self._connection, self._name, self._root = connection, name, root
        self._headers = {"Content-Type": "application/json"}
        if token := _read_token(token_file):
            self._headers["Authorization"] = f"Bearer {token}"

    def get(self, route: str) -> str:
        return self._request("GET", route, None).read().decode()

    def run(self, arguments: Sequence[str]) -> int:
        """Print the command's output, and return its exit status."""
        invocation = Invocation(
            list(map(os.fsencode, arguments)), _zone(), describe(sys.stdout), describe(sys.stderr)
        )
        answer = self._request("POST", ROUTE, msgspec.json.encode(invocation))
        if answer.headers.get_content_type() != CONTENT_TYPE:
            raise LedgerError(f"what answers at {self._name} is not condor-ledger")
        streams: dict[int, TextIO] = {Kind.STDOUT: sys.stdout, Kind.STDERR: sys.stderr}
        for kind, content in _spooled(answer):
            if kind == Kind.EXIT:
                return content[0]
            if kind in streams:
                streams[kind].buffer.write(content)
                streams[kind].buffer.flush()
        raise LedgerError(f"the answer from {self._name} broke off, so it is not complete. Ask again")

    def _request(self, method: str, route: str, body: bytes | None) -> http.client.HTTPResponse:
        try:
            self._connection.request(method, self._root + route, body, self._headers)
            answer = self._connection.getresponse()
            if answer.status == 200:
                return answer
            text = answer.read(1 << 16)
        except _TROUBLE as error:
            raise LedgerError(
                f"no answer from {self._name}: {getattr(error, 'strerror', None) or error}. "
                "Check the address, and that the daemon is running"
            ) from error
        reason = f"{answer.status} {answer.reason}"
        with suppress(ValueError, LookupError, TypeError):
            reason = json.loads(text)["error"]
        if answer.status == 401:
            reason = (
                f"{'the token is wrong' if 'Authorization' in self._headers else 'it needs a token'}. "
                "Put the daemon's token in CONDOR_LEDGER_TOKEN, or name its file with --token-file"
            )
        raise LedgerError(f"{self._name} refused: {reason}")


def at_url(url: str | None, token_file: Path | None) -> Daemon:
    kinds = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}
    try:
        parts = urlsplit(url or "")
        if "@" in parts.netloc or parts.query:
            raise UsageError(
                "--url takes only the address, as other accounts can see a command line. "
                "Put the token in CONDOR_LEDGER_TOKEN, or name its file with --token-file"
            )
        connection = kinds[parts.scheme](parts.netloc or ":none", timeout=_SILENCE_SECONDS)
    except (ValueError, KeyError, http.client.InvalidURL):
        raise UsageError(f"--url: {url!r} is not a URL such as http://ap.example.org:19618") from None
    return Daemon(connection, str(url), parts.path.rstrip("/"), token_file)


def beside(database: Path, token_file: Path | None = None) -> Daemon:
    """The daemon that writes this database."""
    problem = (
        f"the daemon is not running, or is still starting, and only its own account and group can read "
        f"{database}. Ask again later, or have the administrator look at `systemctl status condor-ledger`. "
        "Meanwhile a job's log answers by itself: add --log FILE"
    )
    for path in locations.sockets_of(database):
        try:
            local = _connect(path)
        except PermissionError:
            problem = (
                f"cannot read the database {database}, or ask its daemon: permission denied. Where "
                "`read_group` is set, only that group may ask. A job's log answers by itself: add --log FILE"
            )
        except OSError:
            continue
        else:
            # In a folder that is open to all, anyone can put a socket while the daemon is down.
            if account_at(local) in _owners(database, path.parent):
                connection = http.client.HTTPConnection("localhost")
                connection.sock = local
                return Daemon(connection, "the daemon", "", token_file)
            local.close()
    raise LedgerError(problem)


def _connect(path: Path) -> socket.socket:
    local = socket.socket(socket.AF_UNIX)
    try:
        with short_name(path) as name:
            local.connect(name)  # with a time-out set, a full backlog would fail at once
    except OSError:
        local.close()
        raise
    local.settimeout(_SILENCE_SECONDS)
    return local


def _owners(*paths: Path) -> set[int]:
    return {0, *(path.stat().st_uid for path in paths if os.access(path, os.F_OK))}


def _read_token(path: Path | None) -> str:
    try:
        text = path.read_text(errors="replace") if path else os.environ.get("CONDOR_LEDGER_TOKEN", "")
    except OSError as error:
        raise UsageError(f"cannot read the token in {path}: {error.strerror}") from error
    if not (text.isascii() and text.strip().isprintable()):
        raise UsageError(f"{path or 'CONDOR_LEDGER_TOKEN'} must hold the token alone, on one line")
    return text.strip()


def _zone() -> str:
    """This process's zone, by a name or a rule that means the same on the daemon's host."""
    setting = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    if setting.startswith("/"):
        _, is_named, name = os.path.realpath(setting).rpartition("/zoneinfo/")
        try:  # a copy of a zone's file ends with the rule that is in force now
            setting = name if is_named else Path(setting).read_bytes().split(b"\n")[-2].decode()
        except (OSError, IndexError, UnicodeError):
            setting = "UTC"
    try:
        return msgspec.convert({"arguments": [], "zone": setting}, Invocation).zone
    except msgspec.ValidationError:
        return "UTC"  # as for the C library


def _spooled(answer: http.client.HTTPResponse) -> Iterator[tuple[int, bytes]]:
    arrived: queue.SimpleQueue[tuple[int, int] | None] = queue.SimpleQueue()

    def take(spool: BinaryIO) -> None:
        with suppress(ValueError, *_TROUBLE):  # the missing exit status tells
            while len(header := answer.read(HEADER.size)) == HEADER.size:
                kind, length = HEADER.unpack(header)
                if spool.write(answer.read(length)) < length:
                    break
                arrived.put((kind, length))
        arrived.put(None)

    with tempfile.TemporaryFile(buffering=0) as spool:
        threading.Thread(target=take, args=(spool,), daemon=True).start()
        offset = 0
        for kind, length in iter(arrived.get, None):
            yield kind, os.pread(spool.fileno(), length, offset)
            offset += length
