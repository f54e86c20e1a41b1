"""The `backup` command."""

from pathlib import Path

import click

from condor_ledger.cli.messages import tell
from condor_ledger.cli.options import database_options
from condor_ledger.locations import database_to_read
from condor_ledger.reports.wording import count
from condor_ledger.store.backup import back_up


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
    size = f"{destination.stat().st_size / 1e6:,.1f} MB"
    click.echo(f"Wrote {destination}: {size if jobs is None else count(jobs, 'job') + ', ' + size}.")
    if damage:
        tell(f"warning: the copy is damaged too, as {damage}")
