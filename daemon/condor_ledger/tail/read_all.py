"""Reading sources to their end, for `import` and `--log`.

Input that cannot be read in place, as gzip or standard input, is first copied to a nameless temporary file.
"""

import contextlib
import hashlib
import logging
import os
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import msgspec

from condor_ledger.errors import LedgerError
from condor_ledger.events.model import Damage
from condor_ledger.events.parse import looks_like_event_log
from condor_ledger.tail.discovery import Search, check_sources, is_stream, unite
from condor_ledger.tail.files import Entry, Files, Target, cannot_read, open_regular
from condor_ledger.tail.fingerprint import GZIP_MAGIC, SNIFF_BYTES
from condor_ledger.tail.log import Log
from condor_ledger.tail.model import Batch, LogFile, Source
from condor_ledger.tail.trust import Trust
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


logger = logging.getLogger(__name__)

_RETRY_SECONDS = 0.02
_RETRIES = 500


def read_to_end(
    sources: Sequence[Source],
    known: Iterable[LogFile],
    trust: Trust,
    *,
    batch_bytes: int = 8 << 20,
    on_total: Callable[[int], None] | None = None,
    on_skip: Callable[[str], None] | None = None,
) -> Iterator[Batch]:
    """Yield what the sources hold beyond the `known` positions.

    `on_total` gets the number of bytes to read before the first batch, and a new number whenever a
    compressed file has been unpacked. `on_skip` gets the path of each file that is passed over.
    """
    check_sources(sources, must_exist=True)
    files_by_log: dict[str, list[LogFile]] = {}
    for file in known:
        files_by_log.setdefault(file.log, []).append(file)

    with contextlib.ExitStack() as stack:
        spools: dict[str, Spool] = {}
        targets = _find_files(sources, trust, on_skip)
        for source in {source.path: source for source in sources if is_stream(source.path)}.values():
            spool = stack.enter_context(contextlib.closing(_spool_stream(source)))
            spools[spool.target.log] = spool
            targets.append(spool.target)

        def open_log(target: Target, spool: Spool | None) -> Log:
            log = Log(target, files_by_log.get(target.log, ()), trust, files=spool)
            # Reads nothing, but sizes the work, and fails for a named log before any other is read.
            look = log.match()
            if look.failed and target.named:
                raise LedgerError(look.problem)
            return log

        targets = unite(targets)
        logs = {each.log: open_log(each, spools.get(each.log)) for each in targets if not each.compressed}
        total = sum(log.lag_bytes for log in logs.values())
        if on_total:
            on_total(total)
        for target in targets:
            if not target.compressed:
                yield from _read(logs[target.log], batch_bytes, spools.get(target.log))
                continue
            with contextlib.closing(_unpack(target)) as spool:
                log = open_log(target, spool)
                total += log.lag_bytes
                if on_total:
                    on_total(total)
                yield from _read(log, batch_bytes, spool)


def _find_files(
    sources: Sequence[Source], trust: Trust, on_skip: Callable[[str], None] | None
) -> list[Target]:
    targets: list[Target] = []
    skipped: set[str] = set()
    for source in sources:
        if is_stream(source.path):
            continue
        try:
            found = Search(source, trust).run()
        except OSError as error:
            raise LedgerError(cannot_read(source.path, error)) from None
        targets += found.targets
        skipped.update(found.passed_over, found.empty, found.unreadable)
        for problem in found.unreadable.values():
            logger.warning("%s", problem)
    if on_skip:
        for path in sorted(skipped):
            on_skip(path)
    return targets


def _spool_stream(source: Source) -> Spool:
    name = "standard input" if source.path == "-" else source.path
    try:
        spool = Spool.of_stream(source)
    except OSError as error:
        raise LedgerError(cannot_read(name, error)) from None
    head = spool.head(SNIFF_BYTES)
    if (head.strip() or spool.damage) and not looks_like_event_log(head):
        spool.close()
        raise LedgerError(f"{name} is not an HTCondor event log")
    return spool


def _unpack(target: Target) -> Spool:
    try:
        return Spool.of_file(target)
    except OSError as error:
        raise LedgerError(f"cannot unpack {target.log}: {error.strerror or error}") from None


def _read(log: Log, batch_bytes: int, spool: Spool | None) -> Iterator[Batch]:
    retries = 0
    while True:
        look = log.look(batch_bytes, thorough=False)
        if spool and look.batches and not look.more:
            look.batches[-1].damage += spool.damage
        yield from look.batches
        if look.failed and log.target.named:
            raise LedgerError(look.problem)
        if look.failed or look.caught_up:
            if look.problem:
                logger.warning("%s", look.problem)
            return
        retries = 0 if look.batches else retries + 1
        if retries > _RETRIES:
            raise LedgerError(f"cannot read {log.target.log}: its files keep being renamed")
        if look.unsettled:
            time.sleep(_RETRY_SECONDS)
