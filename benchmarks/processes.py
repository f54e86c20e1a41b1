"""Running a command and watching what it takes."""

import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

LEDGER = [sys.executable, "-m", "condor_ledger"]
# As in an installation: no pool, and compiled bytecode.
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
ENVIRONMENT |= {"TZ": "UTC", "CONDOR_CONFIG": os.devnull, "XDG_CONFIG_HOME": os.devnull}


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


def measure(*command: object) -> Cost:
    began, peak = time.perf_counter(), 0.0
    with subprocess.Popen(list(map(str, command)), env=ENVIRONMENT, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, resident_mb(process.pid))
            time.sleep(min(0.2, (time.perf_counter() - began) / 100))
    if process.returncode:
        raise SystemExit(f"{command} exited with {process.returncode}")
    return Cost(time.perf_counter() - began, peak)


def _family(pid: int) -> Sequence[int]:
    found = [pid]
    with suppress(OSError):
        for task in Path(f"/proc/{pid}/task").iterdir():
            for child in (task / "children").read_text().split():
                found += _family(int(child))
    return found


def _total(pid: int, *fields: int) -> int:
    """Fields of /proc/PID/stat, numbered as in proc(5), summed over a process and its descendants."""
    total = 0
    for member in _family(pid):
        with suppress(OSError):
            values = Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()
            total += sum(int(values[field - 3]) for field in fields)
    return total


def resident_mb(pid: int) -> float:
    return _total(pid, 24) * os.sysconf("SC_PAGE_SIZE") / 1e6


def cpu_seconds(pid: int) -> float:
    """With that of children which have ended."""
    return _total(pid, 14, 15, 16, 17) / os.sysconf("SC_CLK_TCK")
