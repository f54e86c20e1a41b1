"""A saved copy that reads as the file which it was made from, with nothing written to disk.

A gzip can only be read from its start. So the content is converted once to learn its size, and again as it is
read. Only the latest stretch is kept. A read that goes back further begins again, which is slow but right.
"""

import os
from collections.abc import Callable, Iterator

from condor_ledger.events.model import Damage

# Each read of a log also checks some bytes before its position.
_KEPT_BEHIND_BYTES = 64 << 10


class Content:
    """The bytes that `chunks` gives, each time that it is called."""

    def __init__(self, chunks: Callable[[], Iterator[bytes]], size: int, problem: str | None = None) -> None:
        self.size = size
        self.problem = problem  # why it ends early
        self._chunks = chunks
        self.rewind()

    def rewind(self) -> None:
        """It frees what is kept."""
        self._rest, self._kept, self._start = self._chunks(), bytearray(), 0

    def read(self, length: int, offset: int) -> bytes:
        end = min(offset + length, self.size)
        if end <= offset:
            return b""
        if offset < self._start:
            if end <= _KEPT_BEHIND_BYTES:  # a look at the head must not lose the place
                return Content(self._chunks, self.size).read(length, offset)
            self.rewind()
        while self._start + len(self._kept) < end and (chunk := next(self._rest, None)) is not None:
            self._kept += chunk
            if (passed := min(offset - _KEPT_BEHIND_BYTES - self._start, len(self._kept))) > 0:
                del self._kept[:passed]
                self._start += passed
        return bytes(self._kept[offset - self._start : end - self._start])


class StandIn(int):
    """The descriptor of a saved copy, with the content to be read in its place."""

    content: Content


def read_at(descriptor: int, length: int, offset: int) -> bytes:
    """As `os.pread`, but also for a stand-in."""
    if isinstance(descriptor, StandIn):
        return descriptor.content.read(length, offset)
    return os.pread(descriptor, length, offset)


def damage_at_end(descriptor: int) -> list[Damage]:
    if isinstance(descriptor, StandIn) and descriptor.content.problem:
        return [Damage(descriptor.content.size, 0, descriptor.content.problem)]
    return []


def status_of(descriptor: int) -> os.stat_result:
    """As `os.fstat`, but also for a stand-in."""
    status = os.fstat(descriptor)
    return with_size(status, descriptor.content.size) if isinstance(descriptor, StandIn) else status


def with_size(status: os.stat_result, size: int) -> os.stat_result:
    times = {name: getattr(status, name) for name in ("st_mtime", "st_mtime_ns", "st_ctime", "st_ctime_ns")}
    return os.stat_result((*status[:6], size, *status[7:]), times)
