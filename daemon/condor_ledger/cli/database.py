"""The commands that work on the database and exit: import, rebuild, forget and backup."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import click
import msgspec

from condor_ledger.cli.messages import progress_bar, tell
from condor_ledger.cli.options import (
    attributes_to_keep,
    database_options,
    format_option,
    reading_options,
    sources_of,
)
from condor_ledger.cli.output.json_csv import write_rows
from condor_ledger.config import load_config
from condor_ledger.errors import LedgerError
from condor_ledger.ingest import rebuild
from condor_ledger.ingest.importer import ImportSummary, ImportSummaryWithAds, import_logs
from condor_ledger.ingest.upgrade import upgrade
from condor_ledger.locations import database_to_read, database_to_write, find_config
from condor_ledger.reports import hourly
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from condor_ledger.store.backup import back_up
from condor_ledger.store.damage import DatabaseDamage, name_jobs
from condor_ledger.store.database import Database, open_database
from condor_ledger.store.reader import open_for_queries
from condor_ledger.tail.discovery import check_sources
from condor_ledger.text import counted, format_size, listed

T = TypeVar("T")

_LOCK_SECONDS = 60


@click.command("import")
@click.argument("paths", metavar="LOG_OR_DIR...", nargs=-1, type=click.Path(readable=False, allow_dash=True))
@click.option("--log", "logs", multiple=True, metavar="FILE", help="The same as naming it as an argument.")
@click.option("--trusted", is_flag=True, help="Believe these logs in full, whoever owns the files.")
@format_option
@reading_options
@database_options
def import_(
    paths: Sequence[str],
    logs: Sequence[str],
    trusted: bool,
    output_format: str,
    timezone: str | None,
    year: int | None,
    schedd: str | None,
    config_path: Path | None,
    database_path: Path | None,
) -> None:
    """Read event logs and history files to their end and exit.

    Give files, directories, globs, or - for standard input. The saved output of condor_history -long
    or -json counts as a history file. Reading a log again adds only what is new in it. No rule acts on
    what is imported.
    """
    if not paths and not logs:
        raise click.UsageError("name at least one log or directory")
    sources = sources_of([*paths, *logs], timezone, year, schedd, trusted or None)
    check_sources(sources, must_exist=True)
    named = attributes_to_keep(find_config(config_path))

    async def read(database: Database) -> tuple[ImportSummaryWithAds, Path]:
        with progress_bar("Reading") as update:
            event_log, histories = (None, []) if trusted else await _htcondors_own()
            summary = await import_logs(
                database,
                sources,
                event_log=event_log,
                histories=histories,
                named=named,
                on_total=lambda total: update(total=total),
                on_progress=lambda done: update(advance=done),
            )
            return summary, database.path

    summary, path = _write("import", config_path, database_path, read, create=True)
    if output_format == "table":
        click.echo(_in_words(summary, path))
    else:
        write_rows(
            output_format, ImportSummary, [msgspec.convert(msgspec.structs.asdict(summary), ImportSummary)]
        )
    if not summary.events and (timezone or year):
        tell("What was read before keeps its times. To read a log anew, `condor-ledger forget` it first.")


def _in_words(summary: ImportSummaryWithAds, database: Path) -> str:
    amounts = {"event": summary.events - summary.ads, "job ad": summary.ads}
    read = [counted(amount, noun) for noun, amount in amounts.items() if amount]
    lines = [
        f"Read {listed(read)} from {counted(summary.files, 'file')}: "
        f"{counted(summary.new_jobs, 'new job')}, {counted(summary.new_attempts, 'new attempt')}."
        if summary.events
        else "Read no new events."
    ]
    remarks = {
        "Skipped {}.": (summary.damaged_records, "damaged record"),
        "Found {} where a file is missing.": (summary.gaps, "gap"),
        "Kept {} of an unknown type.": (summary.unknown_events, "event"),
        "Kept {} of an unknown form.": (summary.unknown_lines, "line"),
        "Passed over {} with no events.": (summary.skipped_files, "other file"),
    }
    lines += [remark.format(counted(*amount)) for remark, amount in remarks.items() if amount[0]]
    lines.append(
        f"{database} holds {counted(summary.jobs, 'job')} and {counted(summary.attempts, 'attempt')}."
    )
    return "\n".join(lines)


@click.command("rebuild")
@database_options
def rebuild_(config_path: Path | None, database_path: Path | None) -> None:
    """Work out every record again from the stored events.

    The logs are not needed. Keys, counters and the audit trail stay as they are.
    """

    async def fold(database: Database) -> int:
        await database.use_small_cache()
        with progress_bar("Rebuilding") as update:
            return await rebuild.rebuild(
                database, lambda total: update(total=total), lambda done: update(advance=done)
            )

    click.echo(f"Rebuilt {counted(_write('rebuild', config_path, database_path, fold), 'job')}.")


@click.command()
@click.argument("source", required=False)
@click.option("--damaged", is_flag=True, help="Instead of a source, give up what fails its checksum.")
@database_options
def forget(source: str | None, damaged: bool, config_path: Path | None, database_path: Path | None) -> None:
    """Take out everything that was read from SOURCE.

    SOURCE is a log as `status` lists it, a directory or a glob. What other logs say of the same jobs
    stays. The log can then be read again, for instance with another --timezone.
    """
    if damaged == (source is not None):
        raise click.UsageError("give either SOURCE or --damaged")
    if source is None:
        click.echo(_given_up(_write("forget", config_path, database_path, rebuild.forget_damaged)))
        return
    logs, jobs = _write(
        "forget", config_path, database_path, lambda database: rebuild.forget(database, source)
    )
    click.echo(
        f"Forgot {counted(len(logs), 'log')}, and {counted(max(0, jobs), 'job')} that no other log holds."
    )


def _given_up(found: DatabaseDamage) -> str:
    lines = [
        f"Gave up the read position of {log}. Its jobs stay, and the log will be read anew."
        for log in sorted(set(found.files.values()))
    ]
    if found.jobs:
        lines.append(
            f"Gave up the events and records of {name_jobs(found.jobs)}. "
            "If their log still exists, import a copy of it to bring them back."
        )
    return "\n".join(lines) or "Nothing is damaged."


def _write(
    command: str,
    config_path: Path | None,
    database_path: Path | None,
    work: Callable[[Database], Awaitable[T]],
    *,
    create: bool = False,
) -> T:
    config_path = find_config(config_path)
    config = load_config(config_path)
    path = database_to_write(database_path, config_path, config)
    if not create and not path.exists():
        raise LedgerError(f"there is no database at {path}")

    async def with_database() -> T:
        async with open_database(path, command, lock_seconds=_LOCK_SECONDS) as database:
            await upgrade(database, tell)
            found = await work(database)
            with closing(open_for_queries(path)) as db:
                hourly.drop_outdated(db)  # what was forgotten must not live on in the reports' sums
            return found

    try:
        return asyncio.run(with_database())
    except KeyboardInterrupt:
        then = "rebuild" if command == "forget" else command  # its events may be gone, and its jobs not yet
        raise LedgerError(
            f"interrupted. What was committed is intact, and `condor-ledger {then}` goes on from there"
        ) from None


async def _htcondors_own() -> tuple[str | None, list[str]]:
    """HTCondor's event log and its history files, which are trusted whoever owns them."""
    if os.environ.get("CONDOR_CONFIG") != os.devnull:
        with suppress(ScheddUnavailable):
            async with ScheddClient(timeout=10) as client:
                own = await client.configuration()
                return own.event_log, [path for path in (own.history, own.epoch_history) if path]
    return None, []


@click.command()
@click.argument("destination", metavar="FILE", type=click.Path(path_type=Path, readable=False))
@click.option("--force", is_flag=True, help="Replace an earlier backup of that name.")
@click.option("--even-if-damaged", is_flag=True, help="Save a damaged database too, but only to a new file.")
@database_options
def backup(
    destination: Path,
    force: bool,
    even_if_damaged: bool,
    config_path: Path | None,
    database_path: Path | None,
) -> None:
    """Write a consistent, checked copy of the database to FILE.

    The daemon can go on running. The copy is a database like any other: query it with --db.
    """
    database = database_to_read(database_path, config_path)
    jobs, damage = back_up(database, destination, replace=force, even_if_damaged=even_if_damaged)
    size = format_size(destination.stat().st_size)
    click.echo(f"Wrote {destination}: {size if jobs is None else counted(jobs, 'job') + ', ' + size}.")
    if damage:
        tell(f"warning: the copy is damaged too, as {damage}")
