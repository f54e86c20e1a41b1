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
from condor_ledger.events.model import Damage
from condor_ledger.events.parse import looks_like_event_log
from condor_ledger.tail.files import Entry, Files, MovedError, Target, cannot_read
from condor_ledger.tail.fingerprint import SNIFF_BYTES
from condor_ledger.tail.model import Source
from condor_ledger.tail.saved_copies import GZIP_ERRORS, GZIP_MAGIC, SavedAs, convert, inflate
from condor_ledger.tail.zones import zone_named

_CHUNK_BYTES = 1 << 20


class Spool(Files):
    """A log's files, with a stand-in for each that cannot be read in place."""

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self.damage: list[Damage] = []
        self._stand_ins: dict[str, tuple[IO[bytes], int]] = {}  # by path, with the original's owner
        self._is_stream = False

    @classmethod
    def of_files(cls, target: Target) -> Self:
        spool = cls(target)
        try:
            for path, file in spool._open_originals():
                with file:
                    uid = os.fstat(file.fileno()).st_uid
                    is_packed = target.saved_as is SavedAs.GZIP
                    if (stand_in := _converted(spool._inflated(file) if is_packed else file)) is not file:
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
                file = spool._inflated(_copy(stream, _chunks(stream)))
            log = f"stdin:{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"  # type: ignore[call-overload]
            file = _converted(file)
        except OSError as error:
            raise LedgerError(cannot_read(name, error)) from None
        if (_head(file).strip() or spool.damage) and not looks_like_event_log(_head(file)):
            file.close()
            raise LedgerError(f"{name} is not an HTCondor event log")
        spool.target, spool._is_stream = msgspec.structs.replace(spool.target, log=log), True
        spool._stand_ins[log] = file, os.geteuid()
        return spool

    def _open_originals(self) -> Iterator[tuple[str, IO[bytes]]]:
        """The files that may be saved copies. What is wrong with one is reported when it is read.

        Rotated files that were not asked for count too: one that has no readable header looks like a gap.
        """
        if self.target.saved_as or self.target.is_global:
            with contextlib.suppress(OSError, MovedError):
                for entry in super().entries(rotated=self.target.is_global):
                    with contextlib.suppress(OSError):
                        yield entry.path, os.fdopen(super().open(entry.path), "rb")

    def _inflated(self, file: IO[bytes]) -> IO[bytes]:
        return _copy(file, self._inflate(file)) if _head(file).startswith(GZIP_MAGIC) else file

    def _inflate(self, file: IO[bytes]) -> Iterator[bytes]:
        length = 0
        try:
            for piece in inflate(file):
                length += len(piece)
                yield piece
        except GZIP_ERRORS as error:
            problem = "cut short" if isinstance(error, EOFError) else "corrupt"
            self.damage.append(Damage(length, 0, f"the gzip data is {problem}"))

    def entries(self, *, rotated: bool) -> list[Entry]:
        if self._is_stream:
            return [Entry(path, 0, os.fstat(file.fileno())) for path, (file, _) in self._stand_ins.items()]
        entries = super().entries(rotated=rotated)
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
