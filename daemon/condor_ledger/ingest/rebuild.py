"""Folding the stored events again, with or without one source's."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from pathlib import Path

from condor_ledger.errors import LedgerError
from condor_ledger.ingest.catalog import Catalog
from condor_ledger.ingest.parallel_fold import ParallelFold
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.record.observations import LeftQueue, Observed
from condor_ledger.record.segments import QUEUE_PREFIX
from condor_ledger.store import damage, event_chunks, schedds
from condor_ledger.store.database import Database
from condor_ledger.store.files import StoredFile, delete_files, save_files
from condor_ledger.store.meta import FORGOTTEN_PRIVATE_LOG, save_meta
from condor_ledger.store.mirror_queue import without_mirroring
from condor_ledger.store.statements import Statement
from condor_ledger.tail.files import live_name


async def rebuild(
    database: Database,
    on_total: Callable[[int], None] = lambda total: None,
    on_progress: Callable[[int], None] = lambda done: None,
) -> int:
    """Returns the number of jobs, without those that are set aside."""
    await database.commit([event_chunks.MARK_ALL_STALE])
    on_total((await database.query("SELECT count(*) FROM stale"))[0][0])
    await _fold_stale(database, on_progress)
    return await _job_count(database, "job_number NOT IN (SELECT job_number FROM damaged_jobs)")


async def forget(database: Database, source: str) -> tuple[list[str], int]:
    """Take out what was read from a log, directory or glob. Returns its logs, and how many jobs went."""
    known = await database.read(damage.load_sound_files)
    logs = _logs_named(source, known) if source else set()
    if not logs:
        raise LedgerError(f"nothing was read from {source}; `condor-ledger status` lists the sources")
    jobs_before = await _job_count(database)
    files = [file for file in known if file.position.log in logs]
    ids = ", ".join(str(file.file_id) for file in files)
    # Users' logs count again where a forgotten log had overruled them.
    stale = event_chunks.mark_stale(f"file_id IN ({ids}) OR NOT trusted")
    totals = await database.read(event_chunks.totals_without, {file.file_id for file in files})
    absences = await _drop_absences(database, known, ids)
    returned = _return_offsets([file for file in known if file.position.log not in logs])
    private = [save_meta(FORGOTTEN_PRIVATE_LOG, file.position.log) for file in files if file.counts.private]
    await database.commit([stale, *returned, *totals, *absences, *private[:1], *delete_files(files)])
    await _fold_stale(database)
    return sorted(logs), jobs_before - await _job_count(database)


def _return_offsets(files: list[StoredFile]) -> list[Statement]:
    """A forgotten log may have dated others. Folding them again borrows what the remaining logs show."""
    borrowers = set()
    for file in files:
        if file.clock and any(votes.borrowed for votes in file.clock.votes):
            file.clock.votes = [votes for votes in file.clock.votes if not votes.borrowed]
            borrowers.add(file.position.log)
    changed = [file for file in Catalog(files).files if file.position.log in borrowers]
    ids = ", ".join(str(file.file_id) for file in changed)
    return [save_files(changed), event_chunks.mark_stale(f"file_id IN ({ids})")]


async def forget_damaged(database: Database) -> damage.DatabaseDamage:
    """Give up damaged jobs and read positions. As with pruning, the mirror keeps what it has of the jobs."""
    found = await database.read(damage.find_damage, database.path)
    numbers = [(number,) for number in found.jobs]
    keys = "SELECT job_key FROM job_records WHERE job_number = ?"
    records: list[Statement] = [
        (f"DELETE FROM attempt_records WHERE job_key IN ({keys})", numbers),
        (f"DELETE FROM merged_jobs WHERE merged_into IN ({keys})", numbers),
        ("DELETE FROM job_records WHERE job_number = ?", numbers),
    ]
    positions = damage.give_up_positions(found.files, await database.read(damage.load_positions))
    await database.commit([*without_mirroring(records), *event_chunks.delete_chunks(found.jobs), *positions])
    await _fold_stale(database)
    return found


def _logs_named(source: str, known: list[StoredFile]) -> set[str]:
    """The narrowest reading of the name wins. The files themselves may be long gone."""
    path = Path(source).resolve()
    logs = {file.position.log for file in known}
    rotating = {file.position.log for file in known if file.position.is_global or file.counts.is_history}
    return (
        logs & {source, str(path)}
        or rotating & {live_name(str(path))}
        or {file.position.log for file in known if file.position.path == str(path)}
        or {log for log in logs if Path(log).parent == path}
        or {log for log in logs if _matches(log, str(path))}
    )


def _matches(log: str, pattern: str) -> bool:
    # As in a shell, only ** crosses directories.
    if "**" in pattern:
        return fnmatchcase(log, pattern.replace("**/", "*"))
    return log.count("/") == pattern.count("/") and fnmatchcase(log, pattern)


async def _drop_absences(database: Database, known: list[StoredFile], file_ids: str) -> list[Statement]:
    """That the queue lacked a job which only these files told of would stay behind as a `gone` job."""
    rows = await database.query(
        "SELECT DISTINCT job_number FROM event_runs JOIN files USING (file_id) WHERE log LIKE ? || '%' "
        f"AND job_number IN (SELECT job_number FROM event_runs WHERE file_id IN ({file_ids}))",
        (QUEUE_PREFIX,),
    )
    forgotten = {int(file_id) for file_id in file_ids.split(",")}
    catalog, statements = Catalog(known), []
    for numbers in event_chunks.in_groups([number for (number,) in rows]):
        stored, damaged = await database.read(event_chunks.load_chunks, numbers)
        vouched_for = {
            (number, event.queued_at if isinstance(event, Observed) else time)
            for number, file_id, events in stored
            if file_id not in forgotten
            for event, time in zip(events, catalog.true_times(file_id, events), strict=True)
            if not isinstance(event, LeftQueue)
        }
        kept = (
            (
                number,
                file_id,
                [e for e in events if not isinstance(e, LeftQueue) or (number, e.queued_at) in vouched_for],
            )
            for number, file_id, events in stored
            if file_id not in forgotten
        )
        statements += event_chunks.replace_chunks(
            [number for number in numbers if number not in damaged], kept
        )
    return statements


async def _fold_stale(database: Database, on_progress: Callable[[int], None] = lambda done: None) -> None:
    async with ParallelFold(await Pipeline.open(database)) as folding:
        await folding.fold_stale(on_progress)
    await database.commit([schedds.DELETE_UNUSED])
    await database.commit([(await database.read(schedds.ScheddTable.load)).save(always=True)])


async def _job_count(database: Database, condition: str = "1") -> int:
    return int((await database.query(f"SELECT count(*) FROM job_records WHERE {condition}"))[0][0])
