"""What passes between a command and the daemon that answers in its place, and the socket that carries it.

The command posts an `Invocation`. The answer is a stream of frames, each a kind, a length and that many
bytes. It ends with the exit status, so an answer that was cut short is never taken for a whole one.
"""

import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

ROUTE = "/api/v1/command"
CONTENT_TYPE = "application/vnd.condor-ledger.frames"
HEADER = struct.Struct(">BI")
BEAT_SECONDS = 10
WIDEST = 100_000

# A zone's name or a POSIX rule, and never a path: the C library would open it with the daemon's rights.
_Zone = Annotated[str, Meta(max_length=100, pattern=r"\A(?!.*\.\.)[A-Za-z<][A-Za-z0-9_<>+,:./-]*\Z")]


class Kind(IntEnum):
    STDOUT = 1
    STDERR = 2
    BEAT = 3  # the daemon is still at work
    EXIT = 4


class Stream(Struct, frozen=True):
    """The caller's standard output or error."""

    encoding: str = "utf-8"
    errors: str = "strict"
    is_terminal: bool = False
    is_coloured: bool = False
    columns: Annotated[int, Meta(ge=0, le=WIDEST)] = 80


class Invocation(Struct, frozen=True):
    arguments: list[bytes]  # as typed, which need not be UTF-8
    zone: _Zone = "UTC"
    stdout: Stream = Stream()
    stderr: Stream = Stream()


class Task(Struct, frozen=True):
    """An invocation, and what the daemon allows it."""

    invocation: Invocation
    database: bytes
    config: bytes | None
    only_owner: str | None  # whose jobs may be shown, if not everyone's


def frame(kind: Kind, content: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(content)) + content


@contextmanager
def short_name(path: Path) -> Iterator[str]:
    """A socket's address holds 107 bytes, which the path of a deep folder exceeds."""
    folder = os.open(path.parent, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)


def account_at(local: socket.socket) -> int:
    """The uid of the process at the other end."""
    _, uid, _ = struct.unpack("iII", local.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return int(uid)
