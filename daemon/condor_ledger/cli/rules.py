"""The `rules` commands: check, test, pause and resume."""

from pathlib import Path

import click

from condor_ledger.cli.options import database_options
from condor_ledger.cli.output import rules as output
from condor_ledger.errors import LedgerError
from condor_ledger.locations import database_to_read
from condor_ledger.store.switches import Switches


@click.group()
def rules() -> None:
    """Check, try out, pause and resume the timeout rules."""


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
    if not path.is_file():
        raise LedgerError(f"there is no database at {path}, so nothing was changed")
    return path
