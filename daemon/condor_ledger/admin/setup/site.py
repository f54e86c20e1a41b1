"""What this host's HTCondor is set to before setup changes it."""

import re
import subprocess
from pathlib import Path

from msgspec import Struct

SNIPPETS = Path("/etc/condor/config.d")

_TIMEOUT_SECONDS = 30


class Site(Struct, frozen=True):
    writes_event_log: bool  # or may have
    reads_snippets: bool


class _NoAnswer(Exception):
    pass


def inspect_site() -> Site | None:
    """None if HTCondor cannot be asked."""
    try:
        folders = re.split(r"[,\s]+", _setting("LOCAL_CONFIG_DIR"))
        is_set = any(
            _setting(name, writer)
            for writer in ("SCHEDD", "SHADOW")
            for name in ("EVENT_LOG", "EVENT_LOG_FORMAT_OPTIONS")
        )
        # Shadows outlive a setting that has been taken out.
        was_written = Path(_setting("LOG"), "EventLog").exists()
    except (OSError, subprocess.TimeoutExpired, _NoAnswer):
        return None
    return Site(is_set or was_written, SNIPPETS in map(Path, folders))


def _setting(name: str, subsystem: str = "SCHEDD") -> str:
    answer = subprocess.run(
        ["condor_config_val", "-subsystem", subsystem, name],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=_TIMEOUT_SECONDS,
    )
    if answer.returncode == 0:
        return answer.stdout.strip()
    if "Not defined" in answer.stdout + answer.stderr:
        return ""
    raise _NoAnswer
