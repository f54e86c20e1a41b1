"""What passes between a command and the daemon that answers in its place.

The command posts a `Call`. The answer is a stream of frames, each a kind, a length and that many bytes.
It ends with the exit status, so an answer that was cut short is never taken for a whole one.
"""

import struct
from enum import IntEnum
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


class Call(Struct, frozen=True):
    arguments: list[bytes]  # as typed, which need not be UTF-8
    zone: _Zone = "UTC"
    stdout: Stream = Stream()
    stderr: Stream = Stream()


class Task(Struct, frozen=True):
    """A call, and what the daemon allows it."""

    call: Call
    database: bytes
    config: bytes | None
    only_owner: str | None  # whose jobs may be shown, if not everyone's


def frame(kind: Kind, content: bytes = b"") -> bytes:
    return HEADER.pack(kind, len(content)) + content
