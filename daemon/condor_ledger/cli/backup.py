"""The `backup` command."""

from pathlib import Path

import click

from condor_ledger.cli.options import database_options
from condor_ledger.locations import database_to_read
from condor_ledger.reports.wording import count
from condor_ledger.store.backup import back_up


@click.command()
@click.argument("destination", metavar="FILE", type=click.Path(path_type=Path, readable=False))
@click.option("--force", is_flag=True, help="Replace an earlier backup of that name.")
@database_options
def backup(destination: Path, force: bool, config_path: Path | None, database_path: Path | None) -> None:
    """Write a consistent copy of the database to FILE.

    The daemon can go on running. The copy is a database like any other: query it with --db.
    """
    jobs = back_up(database_to_read(database_path, config_path), destination, replace=force)
    size = destination.stat().st_size / 1e6
    click.echo(f"Wrote {destination}: {count(jobs, 'job')}, {size:,.1f} MB.")
