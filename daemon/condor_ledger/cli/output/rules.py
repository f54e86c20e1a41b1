"""What the `rules` commands print for people."""

import sys
from pathlib import Path

from condor_ledger.cli.output.screen import Screen


def write_paused(database: Path, was_paused: bool) -> None:
    screen = Screen(sys.stdout)
    screen.paragraph(f"Rules {'were already' if was_paused else 'are now'} paused for {database}")
    screen.paragraph("They go on observing, and touch no job until `condor-ledger rules resume`.")


def write_resumed(database: Path, was_paused: bool) -> None:
    screen = Screen(sys.stdout)
    screen.paragraph(f"Rules {'are no longer' if was_paused else 'were not'} paused for {database}")
    screen.paragraph("Any open breaker is now closed, and jobs that were blocked are decided anew.")
