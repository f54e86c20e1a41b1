"""Input that cannot be read in place (gzip, standard input), copied to a nameless temporary file."""

import hashlib
import os
import sys
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import msgspec

from condor_ledger.events.model import Damage
from condor_ledger.tail.identity import GZIP_MAGIC
from condor_ledger.tail.model import Source
from condor_ledger.tail.opening import open_regular
from condor_ledger.tail.rotation import Entry
from condor_ledger.tail.target import Files, Target
from condor_ledger.tail.zones import zone_named

_CHUNK_BYTES = 1 << 20
_INFLATE_BYTES = 4096  # zlib drops what it has inflated of a piece that turns out to be corrupt


class Spool(Files):
    """Stands in for a log's files."""

    def __init__(self, descriptor: int, target: Target) -> None:
        super().__init__(target)
        status = os.fstat(descriptor)
        self._file = tempfile.TemporaryFile(prefix="condor-ledger-")  # noqa: SIM115
        self._uid = status.st_uid
        self.damage: list[Damage] = []
        digest = hashlib.sha256()
        chunks = iter(lambda: os.read(descriptor, _CHUNK_BYTES), b"")
        start = b""
        while len(start) < len(GZIP_MAGIC) and (more := next(chunks, b"")):
            start += more
        content: Iterable[bytes] = chain([start], chunks)
        for chunk in self._inflate(content) if start.startswith(GZIP_MAGIC) else content:
            digest.update(chunk)
            self._file.write(chunk)
        self._file.flush()
        self._digest = digest.hexdigest()[:16]
        if status.st_size:  # a file and not a pipe: its time helps to date year-less events
            os.utime(self._file.fileno(), ns=(status.st_atime_ns, status.st_mtime_ns))

    @classmethod
    def of_file(cls, target: Target) -> "Spool":
        descriptor = open_regular(target.log, target.link_owners)
        try:
            return cls(descriptor, target)
        finally:
            os.close(descriptor)

    @classmethod
    def of_stream(cls, source: Source) -> "Spool":
        path = source.path
        target = Target(path, source, zone_named(source.timezone), named=True)
        if path in ("-", "/dev/stdin"):
            spool = cls(sys.stdin.fileno(), target)
        else:
            with Path(path).open("rb") as stream:
                spool = cls(stream.fileno(), target)
        spool.target = msgspec.structs.replace(target, log=f"stdin:{spool._digest}")
        spool._uid = os.geteuid()
        return spool

    def _inflate(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        inflater = zlib.decompressobj(wbits=31)
        try:
            for chunk in chunks:
                for start in range(0, len(chunk), _INFLATE_BYTES):
                    piece = chunk[start : start + _INFLATE_BYTES]
                    while piece := (piece.lstrip(b"\0") if inflater.eof else piece):
                        if inflater.eof:  # `cat a.gz b.gz` is a gzip file too
                            inflater = zlib.decompressobj(wbits=31)
                        yield inflater.decompress(piece)
                        piece = inflater.unused_data
            if not inflater.eof:
                self.damage.append(Damage(self._file.tell(), 0, "the gzip data is cut short"))
        except zlib.error:
            self.damage.append(Damage(self._file.tell(), 0, "the gzip data is corrupt"))

    def head(self, length: int) -> bytes:
        return os.pread(self._file.fileno(), length, 0)

    def entries(self, *, rotated: bool) -> list[Entry]:
        return [Entry(self.target.log, 0, os.fstat(self._file.fileno()))]

    def open(self, path: str) -> int:
        return os.dup(self._file.fileno())

    def owner(self, descriptor: int) -> int:
        return self._uid

    def close(self) -> None:
        self._file.close()
