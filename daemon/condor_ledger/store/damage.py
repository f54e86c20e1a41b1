"""Finding damage in a database, keeping track of the jobs that it has hit, and telling of both."""

import shlex
import sqlite3
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from condor_ledger.events.model import Event
from condor_ledger.record.segments import NOT_A_JOB, QUEUE_PREFIX, job_id_of, job_number
from condor_ledger.store import event_chunks, schema
from condor_ledger.store.event_chunks import unpack
from condor_ledger.store.files import StoredFile, find_damaged_files, load_files, save_files
from condor_ledger.store.reader import path_of
from condor_ledger.store.records import load_keyed_jobs
from condor_ledger.store.schedds import ScheddTable
from condor_ledger.store.statements import Statement
from condor_ledger.tail.cursor import is_decodable
from condor_ledger.text import first_few, plural_ending

_NAMED = 5
_FIRST_WITH_CHECKSUMS = 2


class DatabaseDamage(Struct):
    jobs: Collection[int] = ()  # by job number
    files: dict[int, str] = {}  # the logs whose read position is damaged, by file id

    def __bool__(self) -> bool:
        return bool(self.jobs or self.files)

    def describe(self, path: Path) -> str:
        found = []
        if self.jobs:
            found.append(f"the stored events of {name_jobs(self.jobs)}")
        if self.files:
            found.append(
                f"the read position of {first_few(sorted(set(map(str, self.files.values()))), _NAMED)}"
            )
        return f"the database {path} has damage in {', and in '.join(found)}"

    def as_error(self, path: Path) -> schema.DamagedDatabase:
        aside = ". Such a job is set aside: it keeps its last good record, and no rule acts on it"
        return schema.DamagedDatabase(
            self.describe(path) + (aside if self.jobs else ""),
            f"{schema.how_to_restore(path)}. With no backup, stop the daemon and give up what is damaged "
            f"with `condor-ledger forget --damaged --db {shlex.quote(str(path))}`",
        )


def name_jobs(numbers: Collection[int]) -> str:
    ids = [job_id_of(number) for number in sorted(numbers) if number >= 0]
    names = [f"job{plural_ending(len(ids))} {first_few(ids, _NAMED)}"] if ids else []
    return " and ".join(names + ["whole clusters or logs"] * (len(ids) < len(numbers)))


def check_structure(db: sqlite3.Connection, path: Path) -> None:
    """Raises unless SQLite's pages are sound and its indexes agree with their tables. It reads them all."""
    (finding,) = db.execute("PRAGMA integrity_check(1)").fetchone()
    if finding != "ok":
        raise schema.malformed(path, finding.removeprefix("*** in database main ***"))


def find_damage(db: sqlite3.Connection, path: Path) -> DatabaseDamage:
    """Check everything, in a database of any known format. Raises if the structure is damaged.

    `path` is the database to name then, which for a backup is not the one that is read.
    """
    try:
        check_structure(db, path)
        (version,) = db.execute("PRAGMA user_version").fetchone()
        jobs: set[int] = set()
        after = None
        if version < _FIRST_WITH_CHECKSUMS:
            file_ids = {file_id for (file_id,) in db.execute("SELECT file_id FROM files")}
            while rows := event_chunks.load_unchecked(db, after):
                jobs.update(row[1] for row in rows if not decode_unchecked(row, file_ids))
                after = rows[-1][0]
            return DatabaseDamage(jobs, find_undecodable_files(db))
        schedds = ScheddTable.load(db)
        while numbers := event_chunks.next_numbers(db, after):
            jobs |= event_chunks.find_damaged(db, numbers)
            jobs |= load_keyed_jobs(db, schedds, numbers)[1]
            after = numbers[-1]
        return DatabaseDamage(jobs, find_damaged_files(db))
    except sqlite3.Error as error:
        schema.raise_if_damaged(path, error)
        raise


def decode_unchecked(row: tuple[int, int, int, bytes], file_ids: Collection[int]) -> Sequence[Event]:
    """All that can be asked of a chunk with no checksum is that it decodes, to events of its own job."""
    _, number, file_id, blob = row
    events = unpack(blob) if file_id in file_ids else ()
    return events if number == NOT_A_JOB or all(job_number(event) == number for event in events) else ()


def find_undecodable_files(db: sqlite3.Connection) -> dict[int, str]:
    """Likewise for read positions with no checksum."""
    of_logs = "SELECT file_id, log, resume FROM files WHERE log NOT GLOB ? || '*'"
    rows = db.execute(of_logs, [QUEUE_PREFIX])
    return {file_id: log for file_id, log, resume in rows if not is_decodable(resume)}


def load_positions(db: sqlite3.Connection) -> list[StoredFile]:
    try:
        return load_files(db)
    except KeyError:
        raise schema.malformed(path_of(db), "a gap belongs to no file") from None


def load_sound_files(db: sqlite3.Connection) -> list[StoredFile]:
    """A file's row also says how far its events are believed, so nothing goes on with a damaged one."""
    if damaged := find_damaged_files(db):
        raise DatabaseDamage(files=damaged).as_error(path_of(db))
    return load_positions(db)


def give_up_positions(damaged: dict[int, str], files: Iterable[StoredFile]) -> list[Statement]:
    """Keep what was read of these logs as if from a copy, so that each log itself is read anew."""
    names = {log: f"{log} (earlier reading {file_id})" for file_id, log in damaged.items()}
    given_up = []
    for file in files:
        if name := names.get(file.position.log):
            position = replace(file.position, log=name, retired=True, resume=b"")
            given_up.append(
                replace(file, position=position, counts=replace(file.counts, followed_since=None))
            )
    return [save_files(given_up)]


def set_aside(job_numbers: Iterable[int]) -> list[Statement]:
    rows = [(number,) for number in job_numbers]
    return [
        ("INSERT OR IGNORE INTO damaged_jobs VALUES (?)", rows),
        # Its end will not be recorded, so a running attempt must not count on for ever.
        ("UPDATE job_records SET running_as_of = NULL WHERE job_number = ? AND running_as_of", rows),
    ]


def take_back(job_numbers: Collection[int]) -> list[Statement]:
    return [
        ("DELETE FROM damaged_jobs WHERE job_number = ?", [(number,) for number in job_numbers]),
        event_chunks.mark_these_stale(job_numbers),
    ]
