"""The `rules` commands: check, test, pause and resume."""

import os
import sqlite3
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import click

from condor_ledger.backtest.hits import Hit, HitSpool
from condor_ledger.backtest.runner import Progress, try_rules
from condor_ledger.cli.messages import tell
from condor_ledger.cli.options import (
    database_options,
    filter_option,
    format_option,
    log_option,
    open_upgraded,
    reading_options,
    sources_of,
)
from condor_ledger.cli.output import rules as output
from condor_ledger.cli.output.json_csv import write_csv, write_json
from condor_ledger.cli.output.screen import Screen
from condor_ledger.cli.remote import hiding_mistakes_in, is_closed_to_caller, or_ask_daemon
from condor_ledger.config import load_config, load_rules
from condor_ledger.config_secrets import check_secrets
from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.locations import SYSTEM_CONFIG, database_to_read, find_config, is_closed
from condor_ledger.reports.window import Window, parse_window
from condor_ledger.rules.rule import Rule
from condor_ledger.store.switches import Switches
from condor_ledger.tail.discovery import relies_on_untrusted_logs
from condor_ledger.tail.model import Source
from condor_ledger.tail.trust import Trust

_JOBS_CHECKED = 2000


@click.group()
def rules() -> None:
    """Check, try out, pause and resume the timeout rules."""


@rules.command()
@log_option
@reading_options
@database_options
@or_ask_daemon
def check(config_path: Path | None, **history: Any) -> None:
    """Explain each mistake, or say what each rule does.

    With a database or --log, it also tries the expressions on the newest jobs, and says why one is
    undefined or an error.
    """
    path = _config_with_rules(config_path)
    if is_closed_to_caller(path):
        raise LedgerError(f"`rules check` tells what is in {path}, which not every account may read")
    config = load_config(path)
    check_secrets(config, path)
    checked, backtest = load_rules(config, path), None
    with ExitStack() as stack:
        try:
            db = stack.enter_context(_open_history(config_path, **history))
        except LedgerError as error:
            if any(history.values()):
                raise
            if "there is no database" not in str(error):
                tell(f"warning: {error}")
        else:
            with _progress_bar() as on_progress:
                backtest = try_rules(
                    db, config, checked, Window(), newest=_JOBS_CHECKED, on_progress=on_progress
                )
    output.write_check(path, config, checked, backtest)
    sources = [Source(each.path, trusted=each.trusted) for each in config.source]
    if any(rule.enforce for rule in checked) and relies_on_untrusted_logs(
        sources, Trust(), discovers=config.queue.discover_logs
    ):
        output.write_lack_of_trusted_log()


@rules.command("test")
@click.argument("names", metavar="[RULE]...", nargs=-1)
@filter_option("since")
@filter_option("until")
@format_option
@log_option
@reading_options
@database_options
@or_ask_daemon
def try_out(
    names: Sequence[str],
    since: str | None,
    until: str | None,
    output_format: str,
    config_path: Path | None,
    **history: Any,
) -> None:
    """Show what rules would have done to the recorded jobs.

    Each rule is replayed alone, as if it enforced. No job is touched and no one is told. With json or
    csv, the summary goes to standard error.
    """
    path = _config_with_rules(config_path)
    with hiding_mistakes_in(path):
        config = load_config(path)
        configured = load_rules(config, path)
    chosen, window = _chosen(configured, names), parse_window(since, until, time.time())
    with closing(HitSpool()) as spool:
        with _open_history(config_path, **history) as db, _progress_bar() as on_progress:
            backtest = try_rules(db, config, chosen, window, spool=spool, on_progress=on_progress)
        screen = Screen(sys.stdout if output_format == "table" else sys.stderr)
        if output_format == "json":
            write_json(backtest.hits(spool), sys.stdout)
        elif output_format == "csv":
            write_csv(Hit, backtest.hits(spool), sys.stdout)
        elif output.write_hits(screen, backtest.hits(spool)):
            screen.write()
    sys.stdout.flush()
    output.write_summaries(screen, backtest)


@rules.command()
@database_options
def pause(config_path: Path | None, database_path: Path | None) -> None:
    """Stop rules from touching jobs, until `rules resume`.

    They go on observing and recording. The pause outlasts a restart of the daemon.
    """
    path = _existing_database(config_path, database_path)
    switches = Switches(path)
    was_paused = switches.is_paused()
    if not was_paused:
        switches.pause()
    output.write_paused(path, was_paused)


@rules.command()
@database_options
def resume(config_path: Path | None, database_path: Path | None) -> None:
    """End a pause, and close every open breaker.

    Blocked jobs that are still over their limit are decided anew.
    """
    path = _existing_database(config_path, database_path)
    switches = Switches(path)
    was_paused = switches.is_paused()
    switches.resume()
    output.write_resumed(path, was_paused)


def _existing_database(config_path: Path | None, database_path: Path | None) -> Path:
    """A switch beside a mistyped path would seem to work while the daemon goes on."""
    path = database_to_read(database_path, config_path)
    if not os.access(path, os.F_OK) and is_closed(path):
        raise LedgerError("only the daemon's account and root can do that, so nothing was changed")
    if not path.is_file():
        raise LedgerError(f"there is no database at {path}, so nothing was changed")
    return path


def _config_with_rules(given: Path | None) -> Path | None:
    """Trying rules writes nothing, so any account that can read the system's rules gets them."""
    return find_config(given) or (SYSTEM_CONFIG if os.access(SYSTEM_CONFIG, os.R_OK) else None)


def _chosen(configured: list[Rule], names: Sequence[str]) -> list[Rule]:
    known = [rule.name for rule in configured]
    if not known:
        raise UsageError("the configuration has no rules to test")
    for name in names:
        if name not in known:
            raise UsageError(f"there is no rule {name!r}; choose from {', '.join(known)}")
    return [rule for rule in configured if not names or rule.name in names]


@contextmanager
def _open_history(
    config_path: Path | None,
    database_path: Path | None,
    logs: Sequence[str],
    timezone: str | None,
    year: int | None,
    schedd: str | None,
) -> Iterator[sqlite3.Connection]:
    if logs and database_path is not None:
        raise UsageError("--log answers with no database; give either --log or --db")
    if not logs and (timezone or year or schedd):
        raise UsageError("--timezone, --year and --schedd say how to read a log, so they need --log")
    with ExitStack() as stack:
        if logs:
            from condor_ledger.ingest.importer import scratch_database

            sources = sources_of(logs, timezone, year, schedd, trusted=True)
            with _progress_bar("Reading"):
                path = stack.enter_context(scratch_database(sources))
        else:
            path = database_to_read(database_path, config_path)
        yield stack.enter_context(closing(open_upgraded(path)))


@contextmanager
def _progress_bar(label: str = "Replaying") -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress as Bar

    with Bar(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
