"""Messages between a process and its child: msgpack, each after its length."""

import struct
from collections.abc import Iterator
from typing import IO

import msgspec

LENGTH = struct.Struct("!I")


def framed(message: object) -> bytes:
    encoded = msgspec.msgpack.encode(message)
    return LENGTH.pack(len(encoded)) + encoded


def read_frames(pipe: IO[bytes]) -> Iterator[bytes]:
    """Each whole message, still encoded, until the other end is closed."""
    while len(header := pipe.read(LENGTH.size)) == LENGTH.size:
        (length,) = LENGTH.unpack(header)
        if len(encoded := pipe.read(length)) < length:
            return
        yield encoded
