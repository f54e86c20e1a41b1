"""The `quarantine` commands."""

import asyncio
import sqlite3
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import click

from condor_ledger.cli.options import database_options, query_options
from condor_ledger.cli.output.json_csv import write_rows
from condor_ledger.cli.output.screen import LocalTimes, Screen
from condor_ledger.cli.output.table import Column, write_table
from condor_ledger.cli.rules import existing_database
from condor_ledger.config import Config, load_config
from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.locations import find_config
from condor_ledger.reports.host_names import plain_host
from condor_ledger.reports.overview import daemon_is_running
from condor_ledger.reports.quarantines import QuarantineRow, list_quarantines
from condor_ledger.rules.quarantine import Quarantine, QuarantineSettings, restriction
from condor_ledger.store.quarantines import read_quarantines
from condor_ledger.store.reader import open_for_queries
from condor_ledger.store.switches import Switches
from condor_ledger.text import listed

_WAIT_SECONDS = 10
_POLL_SECONDS = 0.1
_COLUMNS = (
    *(Column("HOST", "host"), Column("STATE", "state"), Column("PROBES FROM", "time")),
    *(Column("OPEN BY", "time", spare=1), Column("CLOSURES", "number", spare=2)),
    *(Column("EXPLANATION", "note"), Column("DETAIL", "note")),
)


@click.group()
def quarantine() -> None:
    """List the hosts that jobs are kept off, or open one."""


@quarantine.command("list")
@query_options
def list_(db: sqlite3.Connection, output_format: str) -> None:
    """List the hosts in quarantine, and those that would be."""
    rows = list_quarantines(db, time.time())
    if output_format != "table":
        write_rows(output_format, QuarantineRow, rows)
        return
    screen, minute = Screen(sys.stdout), LocalTimes().minute

    def cells(row: QuarantineRow) -> Sequence[object]:
        state = row.state if row.enforced else "observed"
        return (
            row.host,
            state,
            minute(row.probe_at),
            minute(row.ends_at),
            row.closures,
            row.explanation,
            row.detail,
        )

    if not write_table(screen, _COLUMNS, map(cells, rows)):
        screen.paragraph("No host is in quarantine.")


@quarantine.command()
@click.argument("names", metavar="[HOST]...", nargs=-1)
@click.option("--all", "every", is_flag=True, help="Every host in quarantine.")
@database_options
def lift(names: Sequence[str], every: bool, config_path: Path | None, database_path: Path | None) -> None:
    """Open hosts again, as after a repair.

    Only new failures close them again. To prevent that too, run `rules pause` first.
    """
    if bool(names) == every:
        raise UsageError("give either the hosts or --all")
    path = existing_database(config_path, database_path)
    switches, screen = Switches(path), Screen(sys.stdout)
    with closing(open_for_queries(path)) as db:
        active = [entry for entry in read_quarantines(db) if entry.is_active]
    known = [entry.host for entry in active]
    hosts = known if every else list(dict.fromkeys(_meant(name, known) for name in names))
    if not hosts:
        screen.paragraph("No host is in quarantine.")
        return
    for host in hosts:
        switches.lift(host)
    awaits_command = False
    if _is_taken_by_daemon(path, switches, hosts):
        with closing(open_for_queries(path)) as db:
            problem = next((e.detail for e in read_quarantines(db) if e.host in hosts and e.detail), None)
    else:
        config, lifted = load_config(find_config(config_path)), switches.lifts()
        problem = _tell_schedd([entry for entry in active if entry.host not in lifted], config)
        awaits_command = bool(config.quarantine and config.quarantine.enforce and config.quarantine.command)
    if problem:
        raise LedgerError(f"the ledger has lifted {listed(hosts)}, but the schedd has not: {problem}")
    if awaits_command:
        screen.paragraph(
            f"The ledger has lifted {listed(hosts)}, but only the daemon runs the site's `command`, and it "
            "has not answered. What that command closed stays closed until it does."
        )
    else:
        screen.paragraph(f"{listed(hosts)} {'is' if len(hosts) == 1 else 'are'} open again.")


def _meant(name: str, hosts: Sequence[str]) -> str:
    wanted = plain_host(name)
    found = [wanted] if wanted in hosts else [host for host in hosts if host.startswith(f"{wanted}.")]
    if len(found) > 1:
        raise UsageError(f"{name} could be {listed(found, 'or')}, so nothing was changed")
    if not found:
        raise LedgerError(
            f"{name} is not in quarantine, so nothing was changed; see `condor-ledger quarantine list`"
        )
    return found[0]


def _is_taken_by_daemon(path: Path, switches: Switches, hosts: Sequence[str]) -> bool:
    deadline = time.monotonic() + _WAIT_SECONDS
    with closing(open_for_queries(path)) as db:
        while not set(hosts).isdisjoint(switches.lifts()):
            if time.monotonic() > deadline or not daemon_is_running(db, time.time()):
                return False
            time.sleep(_POLL_SECONDS)
    return True


def _tell_schedd(remaining: Sequence[Quarantine], config: Config) -> str | None:
    """Where no daemon has answered. One that finds the request later records it."""
    from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable

    settings = config.quarantine or QuarantineSettings()
    if not settings.restrict_schedd:
        return None

    async def tell() -> str | None:
        async with ScheddClient(config.queue.timeout) as client:
            return (await client.restrict(restriction(remaining, settings.probes))).problem

    try:
        return asyncio.run(tell())
    except ScheddUnavailable as error:
        return str(error)
