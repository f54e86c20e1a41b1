"""Options that several commands share."""

import functools
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import click

from condor_ledger.cli.messages import tell
from condor_ledger.cli.remote import Command, or_ask_daemon
from condor_ledger.config import load_config, load_rules, named_attributes
from condor_ledger.errors import UsageError
from condor_ledger.events.timestamps import YEARS
from condor_ledger.locations import database_to_read
from condor_ledger.reports.filters import FILTERS, Topic, filters_for
from condor_ledger.reports.job_names import JobName
from condor_ledger.rules.settings import BUILT_IN_RULES
from condor_ledger.store.reader import OlderFormat, open_for_queries, read_set_aside
from condor_ledger.tail.model import Source


def _all_of(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(
        lambda wrapped, option: option(wrapped), reversed(options), command
    )


_RECORD_OPTIONS = ("config_path", "database_path", "logs", "timezone", "year", "schedd")
_FILE = click.Path(path_type=Path, readable=False)

database_options = _all_of(
    click.option("--config", "config_path", type=_FILE, metavar="FILE", help="The configuration file."),
    click.option("--db", "database_path", type=_FILE, metavar="FILE", help="The database."),
)
reading_options = _all_of(
    click.option(
        "--timezone",
        metavar="ZONE",
        help="The zone of the logs' local times. Default: what a log shows, else this host's.",
    ),
    click.option(
        "--year",
        type=click.IntRange(YEARS[0], YEARS[-1]),
        metavar="YEAR",
        help="The year in which a log with no years begins.",
    ),
    click.option("--schedd", metavar="NAME", help="The name of the schedd that wrote the logs."),
)
format_option = click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv"]),
    default="table",
    show_default=True,
)
_log_option = click.option(
    "--log",
    "logs",
    multiple=True,
    type=click.Path(readable=False, allow_dash=True),
    metavar="FILE",
    help="Answer from this event log, history, directory or glob (- for standard input), with no database. "
    "Repeatable.",
)


def filter_option(key: str) -> Callable[[Command], Command]:
    row = FILTERS[key]

    def parsed(context: click.Context, option: click.Parameter, texts: Sequence[str]) -> object:
        return row.parse(texts)

    if key == "jobs":
        return click.argument(key, metavar="[JOB]...", nargs=-1, callback=parsed)
    return click.option(
        row.flag,
        key,
        multiple=True,
        callback=parsed,
        metavar=row.metavar or row.name.upper(),
        help=f"{row.help}: {', '.join(row.choices)}." if row.choices else f"{row.help}.",
        shell_complete=lambda _, __, typed: [each for each in row.choices if each.startswith(typed.lower())],
    )


def filter_options(topic: Topic) -> Callable[[Command], Command]:
    limit = click.option(
        "--limit", type=click.IntRange(min=0), metavar="N", help="Print only the first N rows."
    )
    return _all_of(*map(filter_option, filters_for(topic)), limit)


def sources_of(
    paths: Sequence[str],
    timezone: str | None,
    year: int | None,
    schedd: str | None,
    trusted: bool | None = None,
) -> list[Source]:
    from condor_ledger.tail.history_names import is_daemon_history  # keeps a query of the database quick
    from condor_ledger.tail.zones import zone_named

    if timezone is not None:
        zone_named(timezone)  # refuses an unknown one
    of_jobs = [path for path in paths if not is_daemon_history(path)] or paths  # `*history*` finds that too
    return [Source(path, schedd, timezone, year, trusted) for path in of_jobs]


def attributes_to_keep(config_path: Path | None) -> tuple[str, ...]:
    """The built-in rules name no attribute, and compiling them would load HTCondor's bindings."""
    config = load_config(config_path)
    return named_attributes(config, [] if config.rule == BUILT_IN_RULES else load_rules(config, config_path))


def query_options(
    command: Command, only_job: Callable[[dict[str, Any]], JobName | None] = lambda given: None
) -> Command:
    """Adds the options that choose what to query, and calls the command with `db` open.

    `only_job` tells from the other options whether the command needs just one job's story.
    """

    @functools.wraps(command)
    def with_db(**given: Any) -> None:
        record = {name: given.pop(name) for name in _RECORD_OPTIONS}
        with open_record(**record, only_job=only_job(given)) as db:
            command(db=db, **given)

    return format_option(record_options(with_db))


def record_options(command: Command) -> Command:
    """Adds the options that `open_record` takes."""
    return _all_of(_log_option, reading_options, database_options, or_ask_daemon)(command)


@contextmanager
def open_record(
    config_path: Path | None,
    database_path: Path | None,
    logs: Sequence[str],
    timezone: str | None,
    year: int | None,
    schedd: str | None,
    only_job: JobName | None = None,
) -> Iterator[sqlite3.Connection]:
    """The database, or a scratch one that holds the logs."""
    if not logs:
        if timezone or year or schedd:
            raise UsageError("--timezone, --year and --schedd say how to read a log, so they need --log")
        with closing(_open_upgraded(database_to_read(database_path, config_path))) as db:
            yield db
        return
    if database_path is not None:
        raise UsageError("--log answers with no database; give either --log or --db")
    named = attributes_to_keep(config_path)
    # Nothing is kept and nothing is acted on, so whoever owns the file, it is taken at its word.
    sources = sources_of(logs, timezone, year, schedd, trusted=True)
    if only_job is not None:
        from condor_ledger.ingest.one_job import record_of_job

        key = only_job.text if only_job.kind == "job_key" else None
        with record_of_job(sources, only_job.id, key) as its_record:
            if its_record is not None:
                yield its_record
                return
    from condor_ledger.ingest.importer import scratch_database

    with scratch_database(sources, named) as path, closing(open_for_queries(path)) as db:
        yield db


def _open_upgraded(path: Path) -> sqlite3.Connection:
    """Open a database for queries, first upgrading it if it is of an older format and this account's."""
    try:
        db = open_for_queries(path)
    except OlderFormat:
        from condor_ledger.ingest.upgrade import upgrade_if_own

        upgrade_if_own(path, tell)
        db = open_for_queries(path)
    if numbers := read_set_aside(db):
        from condor_ledger.store.damage import name_jobs

        tell(
            f"warning: the stored events of {name_jobs(numbers)} are damaged, so what is shown of them "
            "may be out of date. `condor-ledger doctor` says how to restore them"
        )
    return db
