"""HTCondor's configuration files as the installed version reads them, with that version's defaults."""

import subprocess

_TIMEOUT_SECONDS = 30


class NoAnswer(Exception):
    pass


def setting(name: str, subsystem: str = "SCHEDD") -> str:
    """Empty if it is not set."""
    try:
        answer = subprocess.run(
            ["condor_config_val", "-subsystem", subsystem, name],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise NoAnswer from error
    if answer.returncode == 0:
        return answer.stdout.strip()
    if "Not defined" in answer.stdout + answer.stderr:
        return ""
    raise NoAnswer
