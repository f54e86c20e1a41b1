"""Whether there is a log that this account can follow, and how much downtime its rotation allows."""

import math
import os
import shlex
from contextlib import suppress
from datetime import datetime, tzinfo
from pathlib import Path

from msgspec import Struct

from condor_ledger.admin.doctor.condor import Condor
from condor_ledger.admin.doctor.model import (
    IN_CONDOR_CONFIG,
    OR_SETUP,
    RECONFIG,
    Finding,
    Installation,
    Status,
    sentence,
)
from condor_ledger.durations import format_duration, format_limit
from condor_ledger.errors import LedgerError
from condor_ledger.events.model import Event
from condor_ledger.events.parse import ParserState, parse
from condor_ledger.reports.sources import WHAT_EVENT_LOG_ADDS
from condor_ledger.tail.discovery import check_sources
from condor_ledger.tail.files import Entry, MovedError, list_rotations
from condor_ledger.tail.model import Source
from condor_ledger.text import counted, format_size

_SET_IT = f"{IN_CONDOR_CONFIG} ({OR_SETUP}):", ("EVENT_LOG = $(LOG)/EventLog",)


def check_event_log(installation: Installation, condor: Condor, has_history: bool) -> Finding:
    only_source = not (installation.config and installation.config.source)
    status: Status = "failure" if only_source else "warning"
    if condor.settings is None:
        message = "Without HTCondor's configuration there is no EVENT_LOG"
        if not only_source or installation.config is None:
            return Finding("event-log", "skipped", f"{message}.")
        fix = "Set CONDOR_CONFIG to a working configuration, or name a log in the ledger's own:"
        lines = ("[[source]]", 'path = "/var/log/condor/EventLog"')
        return Finding("event-log", "failure", f"{message}, and no [[source]] names a log.", fix, lines)
    path = condor.settings.values.get("EVENT_LOG")
    written = (condor.running or condor.settings).values.get("EVENT_LOG")
    if only_source and path != condor.event_log:
        message = (
            f"EVENT_LOG is {path or 'unset'} for the schedd, but {condor.event_log or 'unset'} for tools."
        )
        fix = "The daemon goes by the latter. Set EVENT_LOG once, with no prefix such as SCHEDD."
        return Finding("event-log", "failure" if condor.event_log else "warning", message, fix)
    if path is None:
        return _unset(written, only_source, has_history)
    if written != path:
        does = f"still writes to {written}" if written else "has not read that yet, and logs nothing"
        message = f"EVENT_LOG is {path} in HTCondor's files, but the running schedd {does}."
        return Finding("event-log", status, message, *RECONFIG)
    return _check_access(installation, path, status)


def _unset(written: str | None, only_source: bool, has_history: bool) -> Finding:
    unset = "EVENT_LOG is not set"
    if written:
        unset = f"The running schedd writes to {written}, but EVENT_LOG is no longer set in HTCondor's files"
    if not only_source:
        return Finding("event-log", "warning", f"{unset}, so jobs with no `log` go unseen.", *_SET_IT)
    if not has_history:
        message = f"{unset}, and the history cannot be had, so the daemon has nothing to follow."
        return Finding("event-log", "failure", message, *_SET_IT)
    message = (
        f"{unset}, so the daemon goes by the history and the queue. "
        f"EVENT_LOG would add {WHAT_EVENT_LOG_ADDS}."
    )
    return Finding("event-log", "warning", message, *_SET_IT)


def _check_access(installation: Installation, path: str, status: Status) -> Finding:
    if problem := _problem(path):
        return Finding("event-log", status, problem, *_how_to_open(path, installation.account))
    if os.access(path, os.F_OK):
        return Finding("event-log", "ok", f"{installation.account} can read EVENT_LOG, {path}.")
    if os.access(Path(path).parent, os.F_OK):
        return Finding("event-log", "ok", f"EVENT_LOG is {path}, which the first job will create.")
    fix = "Create the directory for HTCondor's account, or point EVENT_LOG into $(LOG)."
    return Finding("event-log", status, f"The directory of EVENT_LOG, {path}, does not exist.", fix)


def check_configured_sources(installation: Installation) -> list[Finding]:
    paths = [source.path for source in installation.config.source] if installation.config else []
    findings = []
    for path in paths:
        if problem := _problem(path):
            findings.append(Finding("sources", "failure", problem, *_how_to_open(path, installation.account)))
        elif problem := _problem(path, must_exist=True):
            fix = "Check its `path`; the daemon waits for it to appear."
            findings.append(Finding("sources", "warning", problem, fix))
    if paths and not findings:
        message = f"{installation.account} can read the {counted(len(paths), 'configured source')}."
        return [Finding("sources", "ok", message)]
    return findings


def _problem(path: str, must_exist: bool = False) -> str | None:
    try:
        check_sources([Source(path)], must_exist=must_exist)
    except LedgerError as error:
        return sentence(error)
    return None


def _how_to_open(path: str, account: str) -> tuple[str, tuple[str, ...]]:
    log = Path(path)
    for directory in reversed(log.parents):
        if not os.access(directory, os.X_OK):
            command = f"setfacl -m u:{account.removeprefix('uid ')}:rx {shlex.quote(str(directory))}"
            return f"As root, let {account} into the directory:", (command,)
    if os.access(log, os.R_OK):
        return "Correct the path, so that it names an event log.", ()
    command = f"setfacl -m u:{account.removeprefix('uid ')}:{'rx' if log.is_dir() else 'r'}"
    return f"As root, let {account} read it:", (f"{command} {shlex.quote(path)}",)


_HEAD_BYTES = 64 << 10
_RECENT_BYTES = 2 << 20
_LISTINGS = 5
_DAY = 86400


class Sample(Struct, frozen=True):
    size: int = 0  # of all kept files
    seconds: int = 0  # from their first event to their last
    rotated_files: int = 0
    recent: list[Event] = []  # oldest first


def sample_log(path: str, zone: tzinfo) -> Sample:
    """Empty if the log cannot be read, which another check reports."""
    for _ in range(_LISTINGS):
        with suppress(MovedError, OSError):
            return _sample(_present_rotations(list_rotations(os.path.realpath(path))), zone)
    return Sample()


def _present_rotations(files: list[Entry]) -> list[Entry]:
    """A change of EVENT_LOG_MAX_ROTATIONS leaves files of the other naming behind for good."""
    old = [file for file in files if file.path.endswith(".old") and file.age]
    numbered = [file for file in files if file.age and file not in old]
    if not (old and numbered):
        return files
    stale = old if old[0].status.st_mtime < numbered[-1].status.st_mtime else numbered
    return [file for file in files if file not in stale]


def _sample(files: list[Entry], zone: tzinfo) -> Sample:
    recent: list[Event] = []
    wanted = _RECENT_BYTES
    for file in reversed(files):
        length = min(wanted, file.status.st_size)
        recent[:0] = _events(file, file.status.st_size - length, length, zone)
        if not (wanted := wanted - length):
            break
    first = _events(files[0], 0, _HEAD_BYTES, zone) if files else []
    seconds = max(0, recent[-1].time - first[0].time) if first and recent else 0
    return Sample(sum(f.status.st_size for f in files), seconds, sum(f.age > 0 for f in files), recent)


def _events(file: Entry, offset: int, length: int, zone: tzinfo) -> list[Event]:
    descriptor = os.open(file.path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe must not make it wait
    try:
        data = os.pread(descriptor, length, offset)
    finally:
        os.close(descriptor)
    year = datetime.fromtimestamp(file.status.st_mtime, zone).year
    for guess in (year, year - 1):  # for dates with no year
        events = parse(data, offset=offset, state=ParserState(year=guess), zone=zone, final=False).events
        if not events or events[-1].time <= file.status.st_mtime + _DAY:
            break
    return events


_AMPLE_SECONDS = 3 * 86400  # a long weekend
_BARE_SECONDS = 600  # a reboot
_ENOUGH_TO_MEASURE_SECONDS = 600
_YEAR = 365 * 86400
_DEFAULT_SIZE = 1_000_000
_SMALL_AT_ANY_RATE = 10_000_000
_ADVISED_SIZE, _ADVISED_ROTATIONS = 100_000_000, 10


def check_rotation(values: dict[str, str], sample: Sample) -> Finding:
    try:
        size = int(values.get("EVENT_LOG_MAX_SIZE", -1))
        size = size if size >= 0 else int(values.get("MAX_EVENT_LOG", _DEFAULT_SIZE))
        rotations = int(values.get("EVENT_LOG_MAX_ROTATIONS", 1))
    except ValueError:
        return Finding("rotation", "skipped", "The rotation settings are not plain numbers.")
    if size <= 0 or rotations <= 0:
        return Finding("rotation", "ok", "The log is never rotated, so it survives any downtime.")
    kept = size * rotations  # the live file may be about to rotate when the daemon stops
    keeps = f"Rotation keeps {rotations:,} x {format_size(size)}"
    if not sample.size or (sample.seconds < _ENOUGH_TO_MEASURE_SECONDS and not sample.rotated_files):
        if kept >= _SMALL_AT_ANY_RATE:
            return Finding("rotation", "skipped", f"{keeps}; the log is too young to give a rate.")
        message = f"{keeps}, which a busy schedd fills in minutes; the log is too young to give a rate."
        return Finding("rotation", "warning", message, *_fix(size, rotations, 0))
    rate = sample.size / max(1, sample.seconds)
    survives = kept / rate
    message = (
        f"{keeps}, enough for {'over a year' if survives > _YEAR else format_duration(survives)} of downtime "
        f"at {format_size(rate * 3600)} an hour (the mean over {format_duration(sample.seconds)})."
    )
    if survives >= _AMPLE_SECONDS:
        return Finding("rotation", "ok", message)
    status: Status = "failure" if survives < _BARE_SECONDS else "warning"
    return Finding("rotation", status, message, *_fix(size, rotations, rate))


def _fix(size: int, rotations: int, rate: float) -> tuple[str, tuple[str, ...]]:
    rotations = max(rotations, _ADVISED_ROTATIONS)
    needed = math.ceil(rate * _AMPLE_SECONDS / rotations / _ADVISED_SIZE) * _ADVISED_SIZE
    size = max(size, needed, _ADVISED_SIZE)
    lasts = f" and lasts {format_limit(_AMPLE_SECONDS)} or more" if rate else ""
    return (
        f"{IN_CONDOR_CONFIG}; it takes up to {format_size(size * (rotations + 1))} of disk{lasts}:",
        (f"EVENT_LOG_MAX_SIZE = {size}", f"EVENT_LOG_MAX_ROTATIONS = {rotations}"),
    )
