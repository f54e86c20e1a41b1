"""What stands in for standard input and for saved copies while they are imported.

A stream is kept in a nameless temporary file as it came. Nothing is unpacked or converted onto the disk.
The position that is stored counts the bytes of the stand-in. The same input gives the same bytes again,
so a second import goes on from there.
"""

import contextlib
import hashlib
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import IO, Self

import msgspec

from condor_ledger.errors import LedgerError
from condor_ledger.events.history_signs import Signs, signs_of_history
from condor_ledger.events.parse import looks_like_event_log
from condor_ledger.tail.files import Entry, Files, MovedError, Target, cannot_read, list_history
from condor_ledger.tail.fingerprint import SNIFF_BYTES
from condor_ledger.tail.history_names import PACKED
from condor_ledger.tail.model import Source
from condor_ledger.tail.saved_copies import (
    GZIP_ERRORS,
    GZIP_MAGIC,
    SavedAs,
    convert,
    gzip_problem,
    inflate,
    not_a_log,
)
from condor_ledger.tail.stand_ins import Content, StandIn, with_size
from condor_ledger.tail.zones import zone_named

_CHUNK_BYTES = 64 << 10


class Spool(Files):
    """A log's files, with a stand-in for each that cannot be read in place."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._stand_ins: dict[str, tuple[IO[bytes], Content]] = {}  # by path, with the original
        self._in_use: Content | None = None
        self._is_stream = False

    @classmethod
    def of_files(cls, target: Target) -> Self:
        spool = cls(target)
        try:
            for path, file in spool._open_originals():
                with contextlib.ExitStack() as unless_kept:
                    unless_kept.enter_context(file)
                    copy = _SavedCopy(
                        file, may_be_packed=target.saved_as is SavedAs.GZIP or target.is_history
                    )
                    if copy.needs_converting:
                        spool._stand_in(path, file, copy)
                        unless_kept.pop_all()
        except OSError as error:
            raise LedgerError(f"cannot unpack {target.log}: {error.strerror or error}") from None
        return spool

    @classmethod
    def of_stream(cls, source: Source) -> Self:
        path, name = source.path, "standard input" if source.path == "-" else source.path
        spool = cls(Target(path, source, zone_named(source.timezone), named=True))
        try:
            is_stdin = path in ("-", "/dev/stdin")
            with os.fdopen(os.dup(sys.stdin.fileno()), "rb") if is_stdin else Path(path).open("rb") as stream:
                file = _copy(stream)
            copy, digest = _SavedCopy(file, may_be_packed=True), hashlib.sha256()
            for chunk in copy.unpacked():
                digest.update(chunk)
            log = f"stdin:{digest.hexdigest()[:16]}"
            head = spool._stand_in(log, file, copy).read(SNIFF_BYTES, 0)
        except OSError as error:
            raise LedgerError(cannot_read(name, error)) from None
        is_history = isinstance(signs := signs_of_history(head), Signs)
        if (head.strip() or copy.problem) and not is_history and not looks_like_event_log(head):
            file.close()
            raise LedgerError(not_a_log(name, signs or copy.problem))
        spool.target = msgspec.structs.replace(spool.target, log=log, is_history=is_history)
        spool._is_stream = True
        return spool

    def _stand_in(self, path: str, file: IO[bytes], copy: "_SavedCopy") -> Content:
        size = sum(map(len, copy.converted()))
        content = Content(copy.converted, size, copy.problem)
        self._stand_ins[path] = file, content
        return content

    def _open_originals(self) -> Iterator[tuple[str, IO[bytes]]]:
        """The files that may be saved copies. What is wrong with one is reported when it is read.

        Rotated files that were not asked for count too: one that has no readable header looks like a gap.
        """
        rotated = self.target.is_global or self.target.is_rotating_history
        if self.target.saved_as or rotated:
            with contextlib.suppress(OSError, MovedError):
                for entry in self._originals(rotated=rotated):
                    with contextlib.suppress(OSError):
                        yield entry.path, os.fdopen(super().open(entry.path), "rb")

    def _originals(self, *, rotated: bool) -> list[Entry]:
        """A history also has the compressed files that were asked for, and only one copy of each."""
        if not (rotated and self.target.is_history):
            return super().entries(rotated=rotated)
        only = self.target.only
        by_name: dict[str, Entry] = {}
        for entry in list_history(self.target.log):
            name = entry.path.removesuffix(PACKED) if entry.age else entry.path
            if only is None or name == entry.path:
                by_name.setdefault(name, entry)
            elif entry.path in only and name not in only:
                by_name[name] = entry
        return list(by_name.values())

    def entries(self, *, rotated: bool) -> list[Entry]:
        if self._is_stream:
            return [Entry(path, 0, self._status(path)) for path in self._stand_ins]
        entries = self._originals(rotated=rotated)
        for entry in entries:
            if entry.path in self._stand_ins:
                entry.status = self._status(entry.path)
        return entries

    def _status(self, path: str) -> os.stat_result:
        file, content = self._stand_ins[path]
        return with_size(os.fstat(file.fileno()), content.size)

    def open(self, path: str) -> int:
        if path not in self._stand_ins:
            return super().open(path)
        file, content = self._stand_ins[path]
        if self._in_use is not None and self._in_use is not content:
            self._in_use.rewind()  # or memory would grow with the number of rotations
        descriptor = StandIn(os.dup(file.fileno()))
        descriptor.content = self._in_use = content
        return descriptor

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for file, content in self._stand_ins.values():
            content.rewind()
            file.close()


class _SavedCopy:
    """A file as it is now, to be read from its start as often as need be."""

    def __init__(self, file: IO[bytes], *, may_be_packed: bool) -> None:
        self.problem: str | None = None  # known once it has been read to its end
        self._file, self._size = file, os.fstat(file.fileno()).st_size
        self._is_packed = may_be_packed and os.pread(file.fileno(), len(GZIP_MAGIC), 0) == GZIP_MAGIC

    @property
    def needs_converting(self) -> bool:
        return self._is_packed or convert(_head(self.unpacked()), ()) is not None

    def converted(self) -> Iterator[bytes]:
        head = _head(chunks := self.unpacked())
        whole = chain([head], chunks)
        yield from convert(head[:SNIFF_BYTES], whole) or whole

    def unpacked(self) -> Iterator[bytes]:
        file = _FileView(self._file.fileno(), self._size)
        if not self._is_packed:
            yield from iter(partial(file.read, _CHUNK_BYTES), b"")
            return
        try:
            yield from inflate(io.BufferedReader(file))
        except GZIP_ERRORS as error:
            self.problem = gzip_problem(error)


class _FileView(io.RawIOBase):
    """The first bytes of an open file, with a position of its own."""

    def __init__(self, descriptor: int, size: int) -> None:
        self._descriptor, self._size, self._position = descriptor, size, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        data = os.pread(self._descriptor, min(len(buffer), self._size - self._position), self._position)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def _copy(stream: IO[bytes]) -> IO[bytes]:
    copy = tempfile.TemporaryFile(prefix="condor-ledger-")  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.flush()
    if (status := os.fstat(stream.fileno())).st_size:  # no pipe, so its time helps to date year-less events
        os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
    return copy


def _head(chunks: Iterator[bytes]) -> bytes:
    """Takes as many as it needs to tell what they are."""
    head = b""
    while len(head) < SNIFF_BYTES and (chunk := next(chunks, b"")):
        head += chunk
    return head
