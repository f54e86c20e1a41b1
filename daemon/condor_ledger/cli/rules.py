"""The `rules` commands, and `jobs --over-limit`, which can evaluate rules too."""

import os
import sqlite3
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import click

from condor_ledger.backtest import quarantine
from condor_ledger.backtest.hits import Hit, HitSpool
from condor_ledger.backtest.over_limit import OverLimitSearch
from condor_ledger.backtest.runner import Backtest, run_backtest
from condor_ledger.cli.messages import progress_bar, tell
from condor_ledger.cli.options import (
    database_options,
    filter_option,
    format_option,
    open_record,
    record_options,
)
from condor_ledger.cli.output import rules as output
from condor_ledger.cli.output.json_csv import write_rows
from condor_ledger.cli.output.screen import LocalTimes, Screen
from condor_ledger.cli.remote import is_closed_to_caller
from condor_ledger.config import Config, load_config, load_rules
from condor_ledger.config_secrets import check_secrets
from condor_ledger.errors import LedgerError, NoDatabase, UsageError
from condor_ledger.locations import SYSTEM_CONFIG, SYSTEM_DATABASE, database_to_read, find_config, is_closed
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.over_limit import OverLimitRow, list_over_limit, rows_of
from condor_ledger.reports.overview import daemon_is_running
from condor_ledger.reports.sql import snapshot
from condor_ledger.reports.window import Window, parse_window
from condor_ledger.rules.decisions import QUARANTINE
from condor_ledger.rules.rule import Rule
from condor_ledger.store.switches import Switches
from condor_ledger.tail.discovery import relies_on_untrusted_logs
from condor_ledger.tail.trust import Trust
from condor_ledger.text import counted

_JOBS_CHECKED = 2000


@click.group()
def rules() -> None:
    """Check, try out, pause and resume the timeout rules."""


@rules.command()
@record_options
def check(**record: Any) -> None:
    """Explain each mistake, or say what each rule does.

    With a database or --log, it also tries the expressions on the newest jobs, and says why one is
    undefined or an error.
    """
    path = _config_with_rules(record["config_path"])
    if is_closed_to_caller(path):
        raise LedgerError(f"`rules check` tells what is in {path}, which not every account may read")
    config = load_config(path)
    check_secrets(config, path)
    checked, backtest = load_rules(config, path), None
    try:
        with open_record(**record) as db:
            backtest = _replay(db, config, checked, Window(), newest=_JOBS_CHECKED)
    except LedgerError as error:
        if any(value for name, value in record.items() if name != "config_path"):
            raise
        if not isinstance(error, NoDatabase):
            tell(f"warning: {error}")
    output.write_check(path, config, checked, backtest)
    if any(rule.enforce for rule in checked) and relies_on_untrusted_logs(
        config.source, Trust(), discovers=config.queue.discover_logs
    ):
        output.write_lack_of_trusted_log()


@rules.command("test")
@click.argument("names", metavar="[RULE]...", nargs=-1)
@filter_option("since")
@filter_option("until")
@format_option
@record_options
def try_out(
    names: Sequence[str], since: str | None, until: str | None, output_format: str, **record: Any
) -> None:
    """Show what rules would have done to the recorded jobs.

    Each rule is replayed alone, as if it enforced. No job is touched and no one is told. With json or
    csv, the summary goes to standard error.
    """
    path = _config_with_rules(record["config_path"])
    config, configured = _load(path)
    chosen, window = _chosen(config, configured, names), parse_window(since, until, time.time())
    with closing(HitSpool()) as spool, open_record(**record) as db:
        backtest, closings = _replay(db, config, chosen, window, spool=spool), None
        if config.quarantine and (not names or QUARANTINE in names):
            with snapshot(db):
                closings = quarantine.replay_quarantine(db, config.quarantine, window)
                quarantine.add_hits(db, closings, spool)
        screen = Screen(sys.stdout if output_format == "table" else sys.stderr)
        if output_format != "table":
            write_rows(output_format, Hit, backtest.hits(spool))
        elif output.write_hits(screen, backtest.hits(spool)):
            screen.write()
    sys.stdout.flush()
    output.write_summaries(screen, backtest, closings)


@rules.command()
@database_options
def pause(config_path: Path | None, database_path: Path | None) -> None:
    """Stop rules from touching jobs, until `rules resume`.

    They go on observing and recording. The pause outlasts a restart of the daemon.
    """
    path = existing_database(config_path, database_path)
    switches, screen = Switches(path), Screen(sys.stdout)
    was_paused = switches.is_paused()
    if not was_paused:
        switches.pause()
    screen.paragraph(f"Rules {'were already' if was_paused else 'are now'} paused for {path}")
    screen.paragraph("They go on observing, and touch no job until `condor-ledger rules resume`.")


@rules.command()
@database_options
def resume(config_path: Path | None, database_path: Path | None) -> None:
    """End a pause, and close every open breaker.

    Blocked jobs that are still over their limit are decided anew.
    """
    path = existing_database(config_path, database_path)
    switches, screen = Switches(path), Screen(sys.stdout)
    was_paused = switches.is_paused()
    switches.resume()
    screen.paragraph(f"Rules {'are no longer' if was_paused else 'were not'} paused for {path}")
    screen.paragraph("Any open breaker is now closed, and jobs that were blocked are decided anew.")


def existing_database(config_path: Path | None, database_path: Path | None) -> Path:
    """A switch beside a mistyped path would seem to work while the daemon goes on."""
    try:
        path = database_to_read(database_path, config_path)
    except UsageError as error:
        # The daemon goes on with its last good rules, so whoever must stop them now needs a way.
        raise UsageError(
            f"{error}\nNothing was changed. To do without the configuration, give only --db, "
            f"which is usually {SYSTEM_DATABASE}"
        ) from error
    if not os.access(path, os.F_OK) and is_closed(path):
        raise LedgerError("only the daemon's account and root can do that, so nothing was changed")
    if not path.is_file():
        raise LedgerError(f"there is no database at {path}, so nothing was changed")
    return path


def _config_with_rules(given: Path | None) -> Path | None:
    """Trying rules writes nothing, so any account that can read the system's rules gets them."""
    return find_config(given) or (SYSTEM_CONFIG if os.access(SYSTEM_CONFIG, os.R_OK) else None)


def _load(path: Path | None) -> tuple[Config, list[Rule]]:
    """The message for a mistake quotes it, and it may be a secret under the wrong key."""
    try:
        config = load_config(path)
        return config, load_rules(config, path)
    except UsageError:
        if is_closed_to_caller(path):
            raise UsageError(
                f"there is a mistake in {path}. `condor-ledger rules check` shows it to the administrator"
            ) from None
        raise


def _chosen(config: Config, configured: list[Rule], names: Sequence[str]) -> list[Rule]:
    known = [rule.name for rule in configured] + [QUARANTINE] * bool(config.quarantine)
    if not known:
        raise UsageError("the configuration has no rules to test")
    for name in names:
        if name not in known:
            raise UsageError(f"there is no rule {name!r}; choose from {', '.join(known)}")
    return [rule for rule in configured if not names or rule.name in names]


def _replay(
    db: sqlite3.Connection, config: Config, chosen: list[Rule], window: Window, **how: Any
) -> Backtest:
    with progress_bar("Reading") as update:

        def on_progress(done: int, total: int) -> None:
            update(description="Replaying", completed=done, total=total)

        return run_backtest(db, config, chosen, window, on_progress=on_progress, **how)


def find_over_limit(db: sqlite3.Connection, filters: Filters, config_path: Path | None) -> list[OverLimitRow]:
    """The running daemon's list, or else that of the rules as they are evaluated here."""
    now = time.time()
    is_followed = daemon_is_running(db, now)
    if is_followed and config_path is None:
        return list_over_limit(db, filters, now)
    path = find_config(config_path)
    config, configured = _load(path)
    why_not = "no daemon is running"
    if is_followed:
        why_not = "this is a trial of --config; leave it out to see what the daemon will do"
    with snapshot(db):
        search = OverLimitSearch(db, config, configured, why_not)
        rows = rows_of(db, filters, search)
    if search.as_of is not None and not is_followed:
        end = LocalTimes().minute(datetime.fromtimestamp(search.as_of, UTC))
        rules = "the built-in rules" if path is None else path
        tell(f"note: by {rules}, as of {end}, where the record ends.")
    if search.unjudged:
        tell(
            f"note: an attribute that a rule needs was not recorded for {counted(search.unjudged, 'job')}; "
            "`condor-ledger rules check` says which."
        )
    return rows
