"""The `link` command."""

from pathlib import Path

import click

from condor_ledger.cli.options import database_options
from condor_ledger.locations import database_to_read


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
