"""Parsing a large import in a second process, while the first folds and writes what came before."""

import fcntl
import logging
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from glob import iglob
from pathlib import Path

import msgspec

from condor_ledger.errors import LedgerError
from condor_ledger.events.literals import storable
from condor_ledger.events.model import LogEvent
from condor_ledger.pipes import framed, read_frames
from condor_ledger.processes import collect_garbage_rarely, usable_cores
from condor_ledger.tail.discovery import is_stream
from condor_ledger.tail.model import Batch, LogFile, Source
from condor_ledger.tail.read_all import read_to_end
from condor_ledger.tail.trust import Trust

log = logging.getLogger(__name__)

# Below this a second interpreter takes longer to start than it saves.
_WORTHWHILE_BYTES = 16 << 20
_GZIP_RATIO = 10
_FEW_SOURCES = 100
_BATCH_BYTES = 1 << 20
_BATCHES_AHEAD = 96


class ReadingSettings(msgspec.Struct, frozen=True):
    """What HTCondor's configuration and the ledger's say about reading."""

    event_log: str | None = None
    histories: tuple[str, ...] = ()
    named: tuple[str, ...] = ()  # attributes to keep of each ad

    @property
    def trust(self) -> Trust:
        return Trust(self.event_log, self.histories)


class _Reply(msgspec.Struct, omit_defaults=True):
    batch: Batch | None = None  # without its events, which need their types spelled out
    events: list[LogEvent] = []
    total: int | None = None
    skipped: str | None = None
    warning: str | None = None
    failure: str | None = None
    finished: bool = False


class _ToParent(logging.Handler):
    """Warnings name users' files, and only the parent knows how to show those safely."""

    def __init__(self, send: Callable[[_Reply], None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send(_Reply(warning=storable(record.getMessage())))


def read_batches(
    sources: Sequence[Source],
    known: Iterable[LogFile],
    site: ReadingSettings,
    on_total: Callable[[int], None],
    on_skip: Callable[[str], None],
) -> Iterator[Batch]:
    """The same as `read_to_end`."""
    streams = any(is_stream(source.path) for source in sources)
    if streams or usable_cores() < 2 or not _is_large(sources):
        yield from read_to_end(
            sources, known, site.trust, named=site.named, on_total=on_total, on_skip=on_skip
        )
        return
    for message in _from_child(pickle.dumps((list(sources), list(known), site))):
        if message.batch is not None:
            message.batch.events = list(message.events)
            yield message.batch
        elif message.total is not None:
            on_total(message.total)
        elif message.skipped is not None:
            on_skip(message.skipped)
        elif message.warning is not None:
            log.warning("%s", message.warning)
        elif message.failure is not None:
            raise LedgerError(message.failure)


def _is_large(sources: Sequence[Source]) -> bool:
    """Roughly: it only decides how to read."""
    size = 0
    for source in sources:
        # A shell's glob can name each of a directory's many files, and a search for rotations lists them all.
        may_rotate = len(sources) <= _FEW_SOURCES
        for pattern in (source.path, f"{source.path}/*", *[f"{source.path}.*"] * may_rotate):
            for path in map(Path, iglob(pattern, recursive=True)):  # noqa: PTH207
                factor = _GZIP_RATIO if path.suffix == ".gz" else 1
                size += factor * path.stat().st_size if os.access(path, os.R_OK) else 0
                if size >= _WORTHWHILE_BYTES:
                    return True
    return size >= _WORTHWHILE_BYTES


def _from_child(request: bytes) -> Iterator[_Reply]:
    decoder = msgspec.msgpack.Decoder(_Reply)
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    ) as child:
        assert child.stdin is not None
        assert child.stdout is not None
        try:
            with suppress(BrokenPipeError), child.stdin:
                child.stdin.write(request)
            for encoded in read_frames(child.stdout):
                if (message := decoder.decode(encoded)).finished:
                    return
                yield message
            raise LedgerError("the process that reads the logs ended early; import again to go on")
        finally:
            child.kill()


def serve() -> None:
    sources, known, site = pickle.load(sys.stdin.buffer)
    collect_garbage_rarely()
    with suppress(OSError, AttributeError):  # each refill of the pipe has to wait for the GIL
        fcntl.fcntl(sys.stdout, fcntl.F_SETPIPE_SZ, 1 << 20)
    ahead: queue.Queue[bytes] = queue.Queue(_BATCHES_AHEAD)

    def send(message: _Reply) -> None:
        ahead.put(framed(message))

    def write() -> None:
        try:
            while encoded := ahead.get():
                sys.stdout.buffer.write(encoded)
                sys.stdout.buffer.flush()
        except OSError:  # the import was killed
            os._exit(1)

    writer = threading.Thread(target=write, daemon=True)
    writer.start()
    logging.basicConfig(handlers=[_ToParent(send)])
    try:
        for batch in read_to_end(
            sources,
            known,
            site.trust,
            named=site.named,
            batch_bytes=_BATCH_BYTES,
            on_total=lambda total: send(_Reply(total=total)),
            on_skip=lambda path: send(_Reply(skipped=storable(path))),
        ):
            send(_Reply(msgspec.structs.replace(batch, events=[]), batch.events))  # type: ignore[arg-type]
    except (LedgerError, OSError) as error:
        send(_Reply(failure=storable(str(error))))
    send(_Reply(finished=True))
    ahead.put(b"")
    writer.join()
