"""Whether HTCondor keeps its history files, whether this account can have them, and how far they reach."""

import os
import re
import shutil
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from msgspec import Struct

from condor_ledger.admin.doctor.condor import Condor
from condor_ledger.admin.doctor.model import (
    IN_CONDOR_CONFIG,
    OR_SETUP,
    RECONFIG,
    Finding,
    Installation,
    sentence,
    skipped,
)
from condor_ledger.admin.doctor.settings import judge
from condor_ledger.durations import format_duration
from condor_ledger.events.model import AdKind
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from condor_ledger.schedd.messages import ReadHistory, Settings
from condor_ledger.tail.history_names import PACKED, live_history
from condor_ledger.text import format_size


class HistoryFile(Struct, frozen=True):
    kind: AdKind
    check: str
    rotation_check: str
    setting: str
    name: str  # of its file by default, and in the names of its limits
    without_it: str


FINAL = HistoryFile(
    AdKind.FINAL,
    "history",
    "history-rotation",
    "HISTORY",
    "history",
    "a job whose last event is in no log has no known ending",
)
EPOCH = HistoryFile(
    AdKind.EPOCH,
    "epoch-history",
    "epoch-rotation",
    "JOB_EPOCH_HISTORY",
    "epoch_history",
    "only a job's last attempt is known where no event log covers it",
)


async def check_history(
    client: ScheddClient, installation: Installation, condor: Condor, history: HistoryFile
) -> list[Finding]:
    """Whether the daemon can have it, and then its rotation."""
    checks = history.check, history.rotation_check
    if installation.config and not installation.config.history:
        return skipped("The configuration says `history = false`.", *checks)
    if condor.settings is None:
        return skipped("HTCondor's configuration is not at hand.", *checks)
    is_on = judge(condor, partial(_check_is_on, history))
    if (path := condor.settings.values.get(history.setting)) is None:
        return [is_on, *skipped(f"There is no {history.setting}.", history.rotation_check)]
    rotation = judge(condor, partial(check_rotation, history, measure(Path(path), time.time())))
    if is_on.status != "ok":
        return [is_on, rotation]
    if condor.running and (written := condor.running.values[history.setting]) != path:
        message = f"{history.setting} is {path} in HTCondor's files, but {written} in the running schedd."
        return [Finding(history.check, "warning", message, *RECONFIG), rotation]
    return [await _check_access(client, installation.account, condor, history, Path(path)), rotation]


def _check_is_on(history: HistoryFile, settings: Settings) -> Finding:
    if history.setting in settings.values:
        return Finding(history.check, "ok", f"{history.setting} is set.")
    return Finding(
        history.check,
        "warning",
        f"{history.setting} is not set, so {history.without_it}.",
        f"{IN_CONDOR_CONFIG}:",
        (f"{history.setting} = $(SPOOL)/{history.name}",),
    )


async def _check_access(
    client: ScheddClient, account: str, condor: Condor, history: HistoryFile, path: Path
) -> Finding:
    if not (closed := _why_closed(path)):
        unwritten = "" if os.access(path, os.F_OK) else ", which is not written yet"
        return Finding(history.check, "ok", f"{account} can read {history.setting}, {path}{unwritten}.")
    cannot = f"{account} cannot read {path} ({closed})"
    if refusal := await _why_not_told(client, condor, history.kind):
        fix = f"Let {account} list {path.parent} and read the {path.name} files, or have the schedd answer."
        return Finding(history.check, "warning", sentence(f"{cannot}, and {refusal}"), fix)
    message = f"{cannot}, so the daemon asks the schedd, which answers."
    if not shutil.which("condor_history"):
        message += " Without condor_history on PATH, that reaches back 10,000 ads at most."
    return Finding(history.check, "ok", message)


def _why_closed(path: Path) -> str | None:
    try:
        for file in _files(path):
            with suppress(FileNotFoundError):  # just rotated away
                _head(file)
    except OSError as error:
        return error.strerror
    return None


async def _why_not_told(client: ScheddClient, condor: Condor, kind: AdKind) -> str | None:
    if not (condor.can_query and condor.settings):
        return "there is no schedd to ask"
    if (condor.running or condor.settings).values.get("HISTORY_HELPER_MAX_CONCURRENCY") == "0":
        return "the schedd tells no history, as HISTORY_HELPER_MAX_CONCURRENCY is 0"
    try:
        await client.history(ReadHistory(kind, (), 1))
    except ScheddUnavailable as error:
        return str(error)
    return None


_HEAD_BYTES = 256 << 10
_BANNER = b"\n***"
_WRITTEN_AT = re.compile(rb"^(?:EpochWriteDate|EnteredCurrentStatus) = (\d{9,10})$", re.MULTILINE)


class Reach(Struct, frozen=True):
    size: int = 0  # of all kept files
    seconds: int = 0  # from their first ad until now


def measure(path: Path, now: float) -> Reach:
    """Empty if there are no files, or they cannot be read."""
    with suppress(OSError):
        if files := _files(path):
            dates = _WRITTEN_AT.findall(_head(files[0]).partition(_BANNER)[0])
            first = max(map(int, dates), default=now)
            return Reach(sum(file.stat().st_size for file in files), max(0, int(now - first)))
    return Reach()


def _files(path: Path) -> list[Path]:
    """Oldest first."""
    files = [file for file in path.parent.iterdir() if path.name in (file.name, live_history(file.name))]
    files = [file for file in files if file.suffix != PACKED]  # HTCondor's rotation passes them over
    return sorted(files, key=lambda file: (file == path, file.name))


def _head(file: Path) -> bytes:
    descriptor = os.open(file, os.O_RDONLY | os.O_NONBLOCK)  # a pipe must not make it wait
    try:
        return os.read(descriptor, _HEAD_BYTES)
    finally:
        os.close(descriptor)


_DAY = 86400
_AMPLE_SECONDS = 7 * _DAY
_ENOUGH_TO_MEASURE_SECONDS = 600
_DEFAULTS = _DEFAULT_SIZE, _DEFAULT_ROTATIONS = 20 << 20, 2
_ADVISED_SIZE, _ADVISED_ROTATIONS = 100_000_000, 5


def check_rotation(history: HistoryFile, reach: Reach, settings: Settings) -> Finding:
    check, values = history.rotation_check, settings.values
    if history is FINAL and values.get("ENABLE_HISTORY_ROTATION") == "false":
        return Finding(check, "ok", f"The history is never rotated{_reaches(reach)}.")
    names = f"MAX_{history.name.upper()}_LOG", f"MAX_{history.name.upper()}_ROTATIONS"
    try:
        size, rotations = (
            int(values.get(names[0], _DEFAULT_SIZE)),
            int(values.get(names[1], _DEFAULT_ROTATIONS)),
        )
    except ValueError:
        return Finding(check, "skipped", "The rotation settings are not plain numbers.")
    defaults = " (HTCondor's defaults)" if (size, rotations) == _DEFAULTS else ""
    message = f"Rotation keeps {rotations:,} x {format_size(size)}{defaults}{_reaches(reach)}"
    is_daily = history is FINAL and values.get("ROTATE_HISTORY_DAILY") == "true"
    needed = _needed_bytes(reach)
    fewest = _AMPLE_SECONDS // _DAY if is_daily else 1
    if size * rotations >= needed and rotations >= fewest:
        return Finding(check, "ok", f"{message}.")
    message += ". That may not last a week, and what is rotated away while the daemon is down is lost."
    size = max(size, _ADVISED_SIZE)
    rotations = max(rotations, _ADVISED_ROTATIONS, fewest, -(-needed // size))
    by_setup = f" ({OR_SETUP})" if (size, rotations) == (_ADVISED_SIZE, _ADVISED_ROTATIONS) else ""
    fix = f"{IN_CONDOR_CONFIG}{by_setup}; it takes up to {format_size(size * (rotations + 1))} of disk:"
    return Finding(check, "warning", message, fix, (f"{names[0]} = {size}", f"{names[1]} = {rotations}"))


def _needed_bytes(reach: Reach) -> int:
    """For a week at the files' mean rate. With no rate to go by, anything above the defaults will do."""
    defaults = _DEFAULT_SIZE * _DEFAULT_ROTATIONS
    if reach.seconds < _ENOUGH_TO_MEASURE_SECONDS and reach.size < defaults:
        return defaults + 1
    return reach.size * _AMPLE_SECONDS // max(1, reach.seconds)


def _reaches(reach: Reach) -> str:
    if not reach.size:
        return ""
    return f"; the files hold {format_size(reach.size)} and reach back {format_duration(reach.seconds)}"
