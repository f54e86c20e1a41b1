"""The `run` command."""

import asyncio
import logging
from collections.abc import Sequence
from pathlib import Path

import click
from msgspec.structs import replace

from condor_ledger.cli.messages import start_logging
from condor_ledger.cli.options import database_options, reading_options, sources_of
from condor_ledger.config import load_config, split_listen
from condor_ledger.config_secrets import check_secrets
from condor_ledger.errors import LedgerError
from condor_ledger.locations import database_to_write, find_config
from condor_ledger.tail.discovery import check_sources
from condor_ledger.tail.model import Source

log = logging.getLogger(__name__)


@click.command()
@click.argument(
    "paths", metavar="[LOG_OR_DIR]...", nargs=-1, type=click.Path(readable=False, allow_dash=True)
)
@click.option("--listen", metavar="HOST:PORT", help="Where to serve HTTP. Default: 127.0.0.1:19618.")
@click.option("--public", is_flag=True, help="Ask for no token, even if a log is not world-readable.")
@reading_options
@database_options
def run(
    paths: Sequence[str],
    listen: str | None,
    public: bool,
    timezone: str | None,
    year: int | None,
    schedd: str | None,
    config_path: Path | None,
    database_path: Path | None,
) -> None:
    """Follow logs, serve metrics and apply rules.

    With no path it follows the configured sources, or else HTCondor's EVENT_LOG and history. It
    resumes where it stopped, and stops cleanly on SIGTERM or Ctrl-C.
    """
    from condor_ledger.service import Launch, run_until_stopped  # keeps --help quick

    start_logging(as_daemon=True)
    config_path = find_config(config_path)
    config = load_config(config_path)
    check_secrets(config, config_path)
    if listen is not None:
        split_listen(listen)
    (defaults,) = sources_of([""], timezone, year, schedd)
    sources = [replace(defaults, path=path) for path in paths] or [
        Source(each.path, each.schedd or schedd, each.timezone or timezone, each.year or year, each.trusted)
        for each in config.source
    ]
    if paths:
        check_sources(sources, must_exist=True)
    else:
        _check_configured(sources)
    database = database_to_write(database_path, config_path, config)
    asyncio.run(
        run_until_stopped(
            Launch(config, config_path, database, listen or config.listen, sources, defaults, public)
        )
    )


def _check_configured(sources: Sequence[Source]) -> None:
    """One may appear or be mended later, and must not keep the others from being read meanwhile."""
    problems = []
    for source in sources:
        try:
            check_sources([source], must_exist=False)
        except LedgerError as problem:
            problems.append(problem)
    if problems and len(problems) == len(sources):
        raise problems[0]
    for each in problems:
        log.warning("%s", each)
