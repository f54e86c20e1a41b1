"""A second copy of the latest actions, in a file beside the database, which a restore leaves in place.

How it works. Each row of the audit trail is appended here once the database has committed it, and before
anything is done about it. So the journal is ahead of the database only after a restore, and the daemon then
puts back what the database lacks. Each start writes the journal anew, with the rows that still matter.

What it assumes. A journal that is the very file that the daemon wrote is complete. One that was copied may
be as old as the backup that it came with, so the first line names the file's inode.

How it can fail. A journal that cannot be written is deleted, so that it never passes for complete. A
snapshot of the whole file system takes both files back together, and looks like a time in which the daemon
was down.
"""

import asyncio
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from condor_ledger.rules.decisions import Action
from condor_ledger.rules.repeats import Losses

log = logging.getLogger(__name__)

_ENCODER = msgspec.json.Encoder()
_SPARE_ROWS = 10_000


class _JournalHeader(Struct):
    inode: int
    last_action_id: int
    losses: Losses
    clock_shift: int = 0


class JournalContents(Struct):
    actions: dict[int, Action] = {}  # the last version of each, by id
    last_action_id: int = 0
    losses: Losses = Losses()
    is_complete: bool = False


class Journal:
    def __init__(self, database: Path, clock_shift: int = 0) -> None:
        self._clock_shift = clock_shift  # the sum of the steps of the host's clock so far
        self._path = Path(f"{database.resolve()}.actions")
        self._room = 0  # how many more rows may be appended before it is written anew
        self._is_broken = False

    @property
    def needs_rewrite(self) -> bool:
        return self._room <= 0

    def read(self) -> JournalContents:
        contents = JournalContents()
        with suppress(OSError, ValueError, msgspec.DecodeError), self._path.open("rb") as file:
            header = msgspec.json.decode(file.readline(), type=_JournalHeader)
            stepped = self._clock_shift - header.clock_shift
            contents.last_action_id, contents.losses = header.last_action_id, header.losses.moved(stepped)
            for line in file:
                if line.endswith(b"\n"):  # nothing was done about a row that a crash cut short
                    action = msgspec.json.decode(line, type=Action)
                    contents.actions[action.action_id] = action.moved(stepped) if stepped else action
            contents.is_complete = header.inode == os.fstat(file.fileno()).st_ino
        return contents

    async def rewrite(self, actions: Sequence[Action], last_action_id: int, losses: Losses) -> None:
        try:
            await asyncio.to_thread(self._replace, _ENCODER.encode_lines(actions), last_action_id, losses)
            self._room, self._is_broken = len(actions) + _SPARE_ROWS, False
        except OSError as error:
            self._give_up(error)

    async def append(self, actions: Sequence[Action]) -> None:
        try:
            await asyncio.to_thread(self._append, _ENCODER.encode_lines(actions))
            self._room -= len(actions)
        except OSError as error:
            self._give_up(error)

    def _replace(self, rows: bytes, last_action_id: int, losses: Losses) -> None:
        new = self._path.with_name(f"{self._path.name}.new")
        new.unlink(missing_ok=True)
        new.touch(0o600, exist_ok=False)
        with new.open("wb") as file:
            header = _JournalHeader(os.fstat(file.fileno()).st_ino, last_action_id, losses, self._clock_shift)
            file.write(_ENCODER.encode_lines([header]) + rows)
            file.flush()
            os.fsync(file.fileno())
        new.replace(self._path)
        flush_to_disk(self._path.parent)

    def _append(self, rows: bytes) -> None:
        with self._path.open("r+b") as file:
            file.seek(0, os.SEEK_END)
            file.write(rows)
            file.flush()
            os.fsync(file.fileno())

    def _give_up(self, error: OSError) -> None:
        if not self._is_broken:
            log.warning("cannot write %s, the second copy of the actions: %s", self._path, error.strerror)
        self._room, self._is_broken = 0, True
        with suppress(OSError):
            self._path.unlink()


def flush_to_disk(path: Path) -> None:
    """A file, or the names in a directory."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
