"""How long the daemon can be down before HTCondor deletes events that it has not read."""

import math

from condor_ledger.admin.doctor.findings import IN_CONDOR_CONFIG, Finding, Status
from condor_ledger.admin.doctor.sample import Sample
from condor_ledger.durations import format_duration, format_limit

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
    keeps = f"Rotation keeps {rotations:,} x {_bytes(size)}"
    if not sample.size or (sample.seconds < _ENOUGH_TO_MEASURE_SECONDS and not sample.rotated_files):
        if kept >= _SMALL_AT_ANY_RATE:
            return Finding("rotation", "skipped", f"{keeps}; the log is too young to give a rate.")
        message = f"{keeps}, which a busy schedd fills in minutes; the log is too young to give a rate."
        return Finding("rotation", "warning", message, *_fix(size, rotations, 0))
    rate = sample.size / max(1, sample.seconds)
    survives = kept / rate
    message = (
        f"{keeps}, enough for {'over a year' if survives > _YEAR else format_duration(survives)} of downtime "
        f"at {_bytes(rate * 3600)} an hour (the mean over {format_duration(sample.seconds)})."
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
        f"{IN_CONDOR_CONFIG}; it takes up to {_bytes(size * (rotations + 1))} of disk{lasts}:",
        (f"EVENT_LOG_MAX_SIZE = {size}", f"EVENT_LOG_MAX_ROTATIONS = {rotations}"),
    )


def _bytes(amount: float) -> str:
    for unit, factor in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if amount >= factor:
            return f"{amount / factor:,.1f}".removesuffix(".0") + f" {unit}"
    return f"{amount:.0f} bytes"
