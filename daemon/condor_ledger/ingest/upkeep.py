"""Folding the stored events again, with or without one source's."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path

from condor_ledger.errors import LedgerError
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.store import runs, schedds
from condor_ledger.store.database import Database
from condor_ledger.store.files import StoredFile, delete_files, load_files


async def rebuild(
    database: Database,
    on_total: Callable[[int], None] | None = None,
    on_progress: Callable[[int], None] | None = None,
) -> int:
    """Returns the number of jobs."""
    await database.commit([runs.mark_stale()])
    if on_total:
        on_total((await database.query("SELECT count(*) FROM stale"))[0][0])
    await _fold_stale(database, on_progress)
    return await _job_count(database)


async def forget(database: Database, source: str) -> tuple[list[str], int]:
    """Take out what was read from a log, directory or glob. Returns its logs, and how many jobs went."""
    known = await load_files(database)
    logs = sorted({file.position.log for file in known if _is_part_of(file, source)})
    if not logs:
        raise LedgerError(f"nothing was read from {source}; `condor-ledger status` lists the sources")
    jobs_before = await _job_count(database)
    files = [file for file in known if _is_part_of(file, source)]
    ids = ", ".join(str(file.file_id) for file in files)
    # Users' logs count again where a forgotten log had overruled them.
    await database.commit([runs.mark_stale(f"file_id IN ({ids}) OR NOT trusted"), *delete_files(files)])
    await _fold_stale(database, None)
    return logs, jobs_before - await _job_count(database)


def _is_part_of(file: StoredFile, source: str) -> bool:
    log = file.position.log
    path = Path(source).resolve()  # the file itself may be long gone
    return log in (source, str(path)) or Path(log).parent == path or fnmatchcase(log, str(path))


async def _fold_stale(database: Database, on_progress: Callable[[int], None] | None) -> None:
    await (await Pipeline.open(database)).fold_stale(on_progress)
    await database.commit([schedds.DELETE_UNUSED])
    await database.commit([(await schedds.ScheddTable.load(database)).save(always=True)])


async def _job_count(database: Database) -> int:
    return int((await database.query("SELECT count(*) FROM job_records"))[0][0])
