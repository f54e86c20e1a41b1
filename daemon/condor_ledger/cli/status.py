"""The commands that tell of the daemon: status and link."""

import sqlite3
import sys
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import click

from condor_ledger.cli.options import database_options, query_options
from condor_ledger.cli.output.json_csv import write_rows
from condor_ledger.cli.output.screen import LocalTimes, Screen
from condor_ledger.locations import database_to_read
from condor_ledger.reports.overview import daemon_is_running
from condor_ledger.reports.quarantines import list_quarantines
from condor_ledger.reports.sources import (
    WITHOUT_EVENT_LOG,
    SourceRow,
    follows_history_alone,
    follows_untrusted_logs_alone,
    list_sources,
    most_pressing_first,
)
from condor_ledger.reports.wording import guess_words
from condor_ledger.store.clock import read_steps
from condor_ledger.store.damage import DatabaseDamage
from condor_ledger.store.reader import path_of, read_set_aside
from condor_ledger.store.switches import Switches
from condor_ledger.tail.discovery import is_saved_copy
from condor_ledger.tail.trust import FOLLOW_EVENT_LOG, WITHOUT_TRUSTED_LOG
from condor_ledger.text import counted, first_few

_FINDINGS_SHOWN = 5
_SOURCES_SHOWN = 20
_FILLED = {
    "attempts": "Filled: HTCondor's history has the attempts and the endings of that time.",
    "endings": "Filled in part: HTCondor's history has the last attempt of each job that left in that time.",
}


@click.command()
@click.option("--all", "in_full", is_flag=True, help="Tell of every source and every finding in the table.")
@query_options
def status(db: sqlite3.Connection, output_format: str, in_full: bool) -> None:
    """Show each source's position, lag, damage and gaps."""
    now = time.time()
    sources = list_sources(db, now, _size_of)
    if output_format != "table":
        write_rows(output_format, SourceRow, sources)
        return
    screen, times = Screen(sys.stdout), LocalTimes()
    running = daemon_is_running(db, now)
    screen.paragraph("A daemon is following the logs." if running else "No daemon is following the logs.")
    if Switches(path_of(db)).is_paused():
        screen.paragraph("Rules are paused, and touch no job until `condor-ledger rules resume`.")
    if closed := [row.host for row in list_quarantines(db, now) if row.enforced and not row.detail]:
        screen.paragraph(
            f"In quarantine: {first_few(closed, _FINDINGS_SHOWN)}. `condor-ledger quarantine list` says why."
        )
    if running and follows_untrusted_logs_alone(db):
        screen.paragraph(f"{WITHOUT_TRUSTED_LOG} {FOLLOW_EVENT_LOG}")
    if running and follows_history_alone(db):
        screen.paragraph(WITHOUT_EVENT_LOG)
    if set_aside := read_set_aside(db):
        screen.paragraph(f"Damaged: {DatabaseDamage(set_aside).as_error(path_of(db))}.")
    for step in read_steps(db)[0 if in_full else -_FINDINGS_SHOWN :]:
        screen.paragraph(
            f"Found at {times.minute(datetime.fromtimestamp(step.found_at, UTC))}: {step.explain()}."
        )
    shown = sources
    if len(sources) > _SOURCES_SHOWN and not in_full:
        screen.paragraph(_totals(sources))
        shown = sorted(sources, key=most_pressing_first)[:_SOURCES_SHOWN]
    for source in shown:
        screen.write()
        screen.paragraph(source.source, bold=True)
        for label, text in _facts(source, times, sys.maxsize if in_full else _FINDINGS_SHOWN):
            screen.labelled(f"  {label:<10}", text)
    if len(shown) < len(sources):
        screen.write()
        screen.paragraph(f"{len(sources) - len(shown):,} more; --all or --format json lists them.")


def _totals(sources: list[SourceRow]) -> str:
    return (
        f"{len(sources):,} sources: {sum(bool(s.problem) for s in sources):,} unreadable, "
        f"{sum(bool(s.gaps) for s in sources):,} with gaps, "
        f"{sum(bool(s.damaged_records) for s in sources):,} with damage, "
        f"{sum(bool(s.lag_bytes) for s in sources):,} behind."
    )


def _facts(source: SourceRow, times: LocalTimes, most: int) -> Iterator[tuple[str, str]]:
    if source.problem:
        yield "problem", source.problem
    if not source.files:
        return
    followed = "awaited" if source.missing else "followed"
    kind = (
        f"{'trusted' if source.trusted else 'untrusted'}, {followed if source.followed else 'not followed'}"
    )
    yield "source", kind + (f", {source.files:,} files" if source.files > 1 else "")
    if source.missing:
        yield "position", f"the file is missing; it was read up to byte {source.position:,}"
    elif source.position or source.lag_bytes:
        lag = f"{counted(source.lag_bytes, 'byte')} behind" if source.lag_bytes else "caught up"
        yield "position", f"byte {source.position:,}, {lag}"
    if source.first_event_at and source.last_event_at:
        span = f"{times.minute(source.first_event_at)} to {times.minute(source.last_event_at)}"
        yield "ads" if source.is_history else "events", f"{source.events:,}, {span}"
        if source.inferred:
            yield "", guess_words(source.inferred)
    if source.unknown_events or source.unknown_lines:
        events, lines = counted(source.unknown_events, "event"), counted(source.unknown_lines, "line")
        yield "unknown", f"{events} and {lines}, all kept"
    yield "damage", f"{source.damaged_records:,} skipped" if source.damaged_records else "none"
    for damage in source.damage_list[:most]:
        yield (
            "",
            f"{damage.file}, {counted(damage.length, 'byte')} at offset {damage.offset}: {damage.problem}",
        )
    filled = sum(gap.filled is not None for gap in source.gap_list)
    yield "gaps", f"{source.gaps:,}" + f", {filled:,} filled" * bool(filled) if source.gaps else "none"
    for gap in source.gap_list[-most:]:
        end = f"to {times.minute(gap.before)}" if gap.before else "onwards"
        yield "", f"{times.minute(gap.after) or '?'} {end}: {gap.explanation}"
        if gap.filled:
            yield "", _FILLED[gap.filled]


def _size_of(path: str) -> int | None:
    try:
        return None if is_saved_copy(path) else Path(path).stat().st_size
    except (FileNotFoundError, NotADirectoryError):
        raise FileNotFoundError(path) from None
    except OSError:
        return None


@click.command()
@click.option("--token", "token_alone", is_flag=True, help="Print only the token.")
@database_options
def link(token_alone: bool, config_path: Path | None, database_path: Path | None) -> None:
    """Print the link to the daemon's pages, with the token if they need one.

    The token is given to root, to the daemon's account and to the members of `read_group`.
    """
    from condor_ledger.cli.client import beside  # keeps --help quick

    daemon = beside(database_to_read(database_path, config_path))
    click.echo(daemon.get("/api/v1/token" if token_alone else "/api/v1/link"))
