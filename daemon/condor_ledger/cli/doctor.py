"""The `doctor` command."""

import asyncio
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from condor_ledger.admin.doctor.findings import Finding
from condor_ledger.cli.options import database_options, format_option
from condor_ledger.cli.output.json_csv import write_csv, write_json
from condor_ledger.cli.output.screen import Screen
from condor_ledger.cli.output.text import width_of, wrap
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
    from condor_ledger.admin.doctor.checks import examine
    from condor_ledger.admin.doctor.installation import load_installation

    findings = asyncio.run(examine(load_installation(config_path, database_path)))
    if output_format == "json":
        write_json(findings, sys.stdout)
    elif output_format == "csv":
        write_csv(Finding, findings, sys.stdout)
    else:
        _write_table(Screen(sys.stdout), findings)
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
