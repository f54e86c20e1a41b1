"""The commands that set a host up and check it: setup and doctor."""

import asyncio
import sys
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from condor_ledger.admin.doctor.model import Finding
from condor_ledger.admin.setup.deployment import describe, for_system, for_user
from condor_ledger.admin.setup.files import Extra
from condor_ledger.admin.setup.host import inspect_site
from condor_ledger.cli.messages import tell
from condor_ledger.cli.options import database_options, format_option
from condor_ledger.cli.output.json_csv import write_rows
from condor_ledger.cli.output.screen import Screen, width_of, wrap
from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.text import counted, one_line

_COLOURS = {"ok": "green", "warning": "yellow", "failure": "red", "skipped": None}
_MARGIN = 9


@click.command()
@format_option
@database_options
def doctor(output_format: str, config_path: Path | None, database_path: Path | None) -> None:
    """Check this host's set-up, and say how to fix what is wrong.

    It judges the rights of the account that runs it, so run it as the daemon's. To prove the right to act,
    it sets one unused attribute on another user's job and clears it again; nothing else is changed.
    The exit status is 1 if a check fails.
    """
    from condor_ledger.admin.doctor.checks import examine, load_installation

    findings = asyncio.run(examine(load_installation(config_path, database_path)))
    if output_format == "table":
        _write_table(Screen(sys.stdout), findings)
    else:
        write_rows(output_format, Finding, findings)
    if any(finding.status == "failure" for finding in findings):
        sys.exit(1)


def _write_table(screen: Screen, findings: Sequence[Finding]) -> None:
    for finding in findings:
        margin = screen.styled(finding.status.ljust(_MARGIN), _COLOURS[finding.status])
        for line in wrap(one_line(f"{finding.check}: {finding.message}"), screen.width - _MARGIN):
            screen.write(margin + line)
            margin = " " * _MARGIN
        if finding.fix:
            screen.labelled(f"{margin}Fix: ", finding.fix)
        for line in finding.fix_lines:
            for part in _continued(one_line(line), screen.width - _MARGIN - 5):
                screen.write(f"{margin}     {screen.styled(part, bold=True)}")
    counts = Counter(finding.status for finding in findings)
    screen.write()
    screen.write(
        f"{counted(counts['failure'], 'failure')}, {counted(counts['warning'], 'warning')}, "
        f"{counts['ok']} ok, {counts['skipped']} skipped."
    )


def _continued(line: str, width: int) -> Iterator[str]:
    """Breaks with a backslash, which shells and HTCondor both take. A quoted path is never broken."""
    while width_of(line) > width:
        indent = len(line) - len(line.lstrip())
        spaces = [i for i, c in enumerate(line) if c == " " and i > indent and line.count("'", 0, i) % 2 == 0]
        if not spaces:
            break
        end = max((i for i in spaces if i <= width - 2), default=spaces[0])
        yield f"{line[:end]} \\"
        line = f"    {line[end + 1 :]}"
    yield line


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
@click.option(
    "--allow-quarantine", is_flag=True, help="Let the service keep the schedd's jobs off broken hosts."
)
@click.option("--users-logs", is_flag=True, help="Let the service read logs in users' private directories.")
@click.option("--utc", is_flag=True, help="Switch the event log to UTC. Only while no job runs.")
def setup(
    yes: bool,
    user: bool,
    root: Path,
    allow_actions: bool,
    allow_quarantine: bool,
    users_logs: bool,
    utc: bool,
) -> None:
    """Write the files for systemd, HTCondor and Grafana.

    It shows its plan first, and never overwrites a file that was edited. It starts and reloads nothing,
    and prints the commands that do. Run it again after an upgrade.
    """
    flags = {
        Extra.ACTIONS: allow_actions,
        Extra.QUARANTINE: allow_quarantine,
        Extra.USERS_LOGS: users_logs,
        Extra.UTC: utc,
    }
    asked = {extra for extra, given in flags.items() if given}
    if user and asked:
        raise UsageError(
            "--allow-actions, --allow-quarantine, --users-logs and --utc are for the system's service, "
            "not --user"
        )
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
