"""Nameless temporary files that stand in for standard input and for saved copies while they are imported.

The position that is stored counts the bytes of the stand-in. The same input gives the same bytes again,
so a second import goes on from there.
"""

import contextlib
import hashlib
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Self

import msgspec

from condor_ledger.errors import LedgerError
from condor_ledger.events.history_signs import Signs, signs_of_history
from condor_ledger.events.model import Damage
from condor_ledger.events.parse import looks_like_event_log
from condor_ledger.tail.files import Entry, Files, MovedError, Target, cannot_read, list_history
from condor_ledger.tail.fingerprint import SNIFF_BYTES
from condor_ledger.tail.history_names import PACKED
from condor_ledger.tail.model import Source
from condor_ledger.tail.saved_copies import GZIP_ERRORS, GZIP_MAGIC, SavedAs, convert, inflate, not_a_log
from condor_ledger.tail.zones import zone_named

_CHUNK_BYTES = 1 << 20


class Spool(Files):
    """A log's files, with a stand-in for each that cannot be read in place."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.damage: dict[str, Damage] = {}  # of the compression, by path
        self._stand_ins: dict[str, tuple[IO[bytes], int]] = {}  # by path, with the original's owner
        self._is_stream = False

    @classmethod
    def of_files(cls, target: Target) -> Self:
        spool = cls(target)
        try:
            for path, file in spool._open_originals():
                with file:
                    uid = os.fstat(file.fileno()).st_uid
                    may_be_packed = target.saved_as is SavedAs.GZIP or target.is_history
                    if (
                        stand_in := _converted(spool._inflated(file, path) if may_be_packed else file)
                    ) is not file:
                        spool._stand_ins[path] = stand_in, uid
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
                file = spool._inflated(_copy(stream, _chunks(stream)), path)
            log = f"stdin:{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"  # type: ignore[call-overload]
            file = _converted(file)
        except OSError as error:
            raise LedgerError(cannot_read(name, error)) from None
        is_history = isinstance(signs := signs_of_history(head := _head(file)), Signs)
        if (head.strip() or spool.damage) and not is_history and not looks_like_event_log(head):
            file.close()
            raise LedgerError(not_a_log(name, signs))
        spool.target = msgspec.structs.replace(spool.target, log=log, is_history=is_history)
        spool._is_stream = True
        if path in spool.damage:
            spool.damage[log] = spool.damage.pop(path)
        spool._stand_ins[log] = file, os.geteuid()
        return spool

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

    def _inflated(self, file: IO[bytes], path: str) -> IO[bytes]:
        return _copy(file, self._inflate(file, path)) if _head(file).startswith(GZIP_MAGIC) else file

    def _inflate(self, file: IO[bytes], path: str) -> Iterator[bytes]:
        length = 0
        try:
            for piece in inflate(file):
                length += len(piece)
                yield piece
        except GZIP_ERRORS as error:
            problem = "cut short" if isinstance(error, EOFError) else "corrupt"
            self.damage[path] = Damage(length, 0, f"the gzip data is {problem}")

    def entries(self, *, rotated: bool) -> list[Entry]:
        if self._is_stream:
            return [Entry(path, 0, os.fstat(file.fileno())) for path, (file, _) in self._stand_ins.items()]
        entries = self._originals(rotated=rotated)
        for entry in entries:
            if entry.path in self._stand_ins:
                entry.status = os.fstat(self._stand_ins[entry.path][0].fileno())
        return entries

    def open(self, path: str) -> int:
        return os.dup(self._stand_ins[path][0].fileno()) if path in self._stand_ins else super().open(path)

    def owner(self, path: str, descriptor: int) -> int:
        return self._stand_ins[path][1] if path in self._stand_ins else super().owner(path, descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for file, _ in self._stand_ins.values():
            file.close()


def _converted(file: IO[bytes]) -> IO[bytes]:
    file.seek(0)
    chunks = convert(_head(file), _chunks(file))
    return _copy(file, chunks) if chunks else file


def _copy(original: IO[bytes], chunks: Iterable[bytes]) -> IO[bytes]:
    """A temporary file of the chunks, to take the place of `original`, which is closed."""
    copy = tempfile.TemporaryFile(prefix="condor-ledger-")  # noqa: SIM115
    with original:
        copy.writelines(chunks)
        copy.seek(0)
        status = os.fstat(original.fileno())
    if status.st_size:  # a file and not a pipe: its time helps to date year-less events
        os.utime(copy.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))
    return copy


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(_CHUNK_BYTES), b"")


def _head(file: IO[bytes]) -> bytes:
    return os.pread(file.fileno(), SNIFF_BYTES, 0)
