"""The `setup` command."""

import sys
import textwrap
from pathlib import Path

import click

from condor_ledger.admin.setup.deployment import describe, for_system, for_user
from condor_ledger.admin.setup.files import Extra
from condor_ledger.admin.setup.site import inspect_site
from condor_ledger.cli.messages import tell
from condor_ledger.errors import LedgerError, UsageError


@click.command()
@click.option("--yes", "-y", is_flag=True, help="Write without asking.")
@click.option("--user", is_flag=True, help="Set up a user unit that follows your own logs.")
@click.option(
    "--root",
    type=click.Path(path_type=Path, file_okay=False, resolve_path=True),
    default="/",
    metavar="DIR",
    help="Write under this directory, to stage the files.",
)
@click.option("--allow-actions", is_flag=True, help="Make the service a queue superuser, to act on any job.")
@click.option("--users-logs", is_flag=True, help="Let the service read logs in users' private directories.")
@click.option("--utc", is_flag=True, help="Switch the event log to UTC. Only while no job runs.")
def setup(yes: bool, user: bool, root: Path, allow_actions: bool, users_logs: bool, utc: bool) -> None:
    """Write the files for systemd, HTCondor and Grafana.

    It shows its plan first, and never overwrites a file that was edited. It starts and reloads nothing,
    and prints the commands that do. Run it again after an upgrade.
    """
    flags = {Extra.ACTIONS: allow_actions, Extra.USERS_LOGS: users_logs, Extra.UTC: utc}
    asked = {extra for extra, given in flags.items() if given}
    if user and asked:
        raise UsageError("--allow-actions, --users-logs and --utc are for the system's service, not --user")
    if user:
        deployment = for_user(root)
    else:
        deployment = for_system(root, asked, inspect_site() if root == Path("/") else None)
    plan = deployment.plan

    click.echo("\n".join(describe(plan.steps)))
    for note in deployment.notes:
        click.echo("\n" + textwrap.fill(note, 80, break_on_hyphens=False))
    for warning in deployment.warnings:
        tell(f"warning: {warning}")
    click.echo()
    if plan.changes and not yes:
        if not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise LedgerError("nothing was written; add --yes to carry out this plan")
        click.confirm("Carry out this plan?", abort=True)
    plan.carry_out()
    if not plan.changes:
        click.echo("Nothing to change.")
        return
    click.echo("Done." if root == Path("/") else f"Staged under {root}. Put the files in place first.")
    click.echo("\n".join(deployment.next_steps))
