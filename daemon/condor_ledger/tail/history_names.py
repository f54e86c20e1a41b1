"""What the name of a history file tells."""

import re

from condor_ledger.events.framing import Layout

PACKED = ".gz"
ROTATED_HISTORY = re.compile(r"(.*[^/])\.([0-9]{8}T[0-9]{6})(?:\.gz)?", re.DOTALL)
_OF_ONE_JOB = re.compile(r"history\.(?:[0-9]+\.[0-9]+|.+#[0-9]+\.[0-9]+#[0-9]+)(?:\.gz)?", re.DOTALL)
_RUNS_OF_ONE_JOB = re.compile(r"job\.runs\.[0-9]+\.[0-9]+\.ads(?:\.[0-9T]+)?(?:\.gz)?")


def holds_one_ad(path: str) -> bool:
    """A file of PER_JOB_HISTORY_DIR. Only its name tells it from a history whose first ad is torn."""
    return bool(_OF_ONE_JOB.fullmatch(path.rpartition("/")[2]))


def is_per_job(path: str) -> bool:
    """Each such file is a log of its own, so that no directory is listed once for each file in it."""
    return holds_one_ad(path) or bool(_RUNS_OF_ONE_JOB.fullmatch(path.rpartition("/")[2]))


def live_history(path: str) -> str | None:
    """The history that `path` is a rotation of."""
    match = ROTATED_HISTORY.fullmatch(path)
    return match[1] if match and not is_per_job(path) else None


def layout_by_name(path: str) -> Layout:
    if holds_one_ad(path):
        return Layout.ONE_AD
    return Layout.BANNERS if is_per_job(path) else Layout.UNKNOWN


def is_daemon_history(path: str) -> bool:
    """From 25 the spool also has a history of the schedd's own ad, which tells of no job."""
    return path.rpartition("/")[2].startswith("schedd_daemon_history")
