"""What a job's attempts used against what they asked for, in words for `show` and the job's page."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from condor_ledger.durations import format_duration
from condor_ledger.record.model import Outcome
from condor_ledger.record.reservations import cores_of, exited, gpus_of, memory_of
from condor_ledger.store.rows import AttemptRow
from condor_ledger.text import counted, figure, percentage

IDLE_GPU_SHARE = 0.05
IDLE_GPU_SECONDS = 60  # HTCondor's monitor can miss all that a shorter job does
_LEAST_MB = 10  # sizes are rounded up to whole MB, so a share of less would mislead
_KILLS = {"Memory": ((34, 0), (34, 102), (21, 102)), "Disk": ((34, 104), (21, 104))}


class ResourceUse(NamedTuple):
    resource: str
    used: str | None  # None if nothing measured it
    requested: str | None
    share: float | None = None
    remark: str = ""
    is_alarming: bool = False
    is_of_slot: bool = False  # the request is not in the log, so `requested` is what the slot had

    @property
    def basis(self) -> str:
        return "in the slot" if self.is_of_slot else "requested"

    @property
    def words(self) -> str:
        if self.used is None:
            return f"{self.requested} {self.basis}; {self.remark or 'its use is not recorded'}"
        against = f" of {self.requested} {self.basis}" if self.requested else ""
        share = "" if self.share is None else f" ({percentage(self.share)})"
        return f"{self.used}{against}{share}{f'; {self.remark}' if self.remark else ''}"


def compare(attempts: Sequence[AttemptRow]) -> dict[int, list[ResourceUse]]:
    """For the number of each attempt that ran, and of which the logs give a request or a use."""
    found, earlier_peak = {}, 0
    for attempt in attempts:
        if attempt.executed is not False and (known := list(_comparisons(attempt, earlier_peak))):
            found[attempt.attempt] = known
        earlier_peak = max(earlier_peak, attempt.peak_memory_mb or 0)
    return found


def has_idle_gpus(attempt: AttemptRow) -> bool:
    gpus = gpus_of(attempt)
    is_idle = gpus.measured is not None and gpus.measured < IDLE_GPU_SHARE * gpus.reserved
    return is_idle and (attempt.wall_seconds or 0) >= IDLE_GPU_SECONDS


def idle_gpu_words(attempts: Sequence[AttemptRow]) -> str | None:
    idle = [attempt for attempt in attempts if has_idle_gpus(attempt)]
    if not idle:
        return None
    gpus, seconds = idle[-1].gpus or 0, sum(attempt.wall_seconds or 0 for attempt in idle)
    busy = sum((a.gpu_usage or 0) / (a.gpus or 1) * (a.wall_seconds or 0) for a in idle) / seconds
    which = f"Attempt {idle[0].attempt}" if len(idle) == 1 else f"{len(idle):,} attempts"
    it = "it" if gpus == 1 else "them"
    use = f"kept {it} only {percentage(busy)} busy" if busy else f"left {it} idle"
    return (
        f"{'The job' if len(attempts) == 1 else which} had {counted(gpus, 'GPU')} for "
        f"{format_duration(seconds)} and {use}. "
        "Check that the program finds the GPU, or leave out request_gpus."
    )


def _comparisons(attempt: AttemptRow, earlier_peak: int) -> Iterator[ResourceUse]:
    each = _memory(attempt, earlier_peak), _cpu(attempt), _disk(attempt), _gpus(attempt)
    return (comparison for comparison in each if comparison.used or comparison.requested)


def _memory(attempt: AttemptRow, earlier_peak: int) -> ResourceUse:
    memory = memory_of(attempt)
    requested = memory.reserved / (len(attempt.hosts) or 1)
    found = _size("Memory", attempt, attempt.peak_memory_mb, requested, is_final=memory.is_final)
    if attempt.peak_memory_mb is None and earlier_peak and not found.remark:
        found = found._replace(remark=f"no peak above an earlier attempt's {earlier_peak:,} MB was logged")
    return found._replace(is_of_slot=not attempt.request_memory_mb)


def _disk(attempt: AttemptRow) -> ResourceUse:
    return _size("Disk", attempt, attempt.disk_mb, attempt.request_disk_mb, is_final=exited(attempt))


def _size(
    resource: str, attempt: AttemptRow, used: int | None, requested: float | None, *, is_final: bool
) -> ResourceUse:
    share = used / requested if used is not None and requested and requested >= _LEAST_MB else None
    was_killed = (attempt.reason_code, attempt.reason_subcode or 0) in _KILLS[resource]
    remark = "it was stopped for needing more" if was_killed else ""
    return ResourceUse(
        resource,
        None if used is None else f"{'' if is_final else 'at least '}{used:,} MB",
        f"{requested:,.0f} MB{' a node' if len(attempt.hosts) > 1 else ''}" if requested else None,
        share,
        remark or (_not_yet(attempt) if used is None else ""),
        is_alarming=was_killed or (share or 0) > 1,
    )


def _cpu(attempt: AttemptRow) -> ResourceUse:
    cores, requested = cores_of(attempt), attempt.request_cpus or attempt.cpus
    blank = ResourceUse("CPU", None, counted(requested, "core") if requested else None)
    blank = blank._replace(is_of_slot=not attempt.request_cpus)
    time = f"{format_duration(attempt.cpu_seconds or 0)} of CPU time"
    if not attempt.cpu_seconds and not (requested and cores.is_final and cores.measured is not None):
        return blank._replace(remark=_not_yet(attempt))  # a 0 may only mean that nothing was measured
    bound = "" if cores.is_final else "at least "
    if cores.measured is None or not requested:
        return blank._replace(remark=bound + time) if requested else blank._replace(used=bound + time)
    return blank._replace(
        used=bound + figure(cores.measured, 2, not cores.is_final),
        share=cores.measured / requested,
        remark=time if attempt.cpu_seconds else "",
    )


def _gpus(attempt: AttemptRow) -> ResourceUse:
    busy, requested = gpus_of(attempt).measured, attempt.request_gpus or attempt.gpus
    if not requested:
        return ResourceUse("GPU", None, None)
    is_idle = has_idle_gpus(attempt)
    return ResourceUse(
        "GPU",
        None if busy is None else figure(busy, 2),
        counted(requested, "GPU"),
        None if busy is None else busy / requested,
        "idle" if is_idle else _not_yet(attempt) if busy is None else "",
        is_alarming=is_idle,
        is_of_slot=not attempt.request_gpus,
    )


def _not_yet(attempt: AttemptRow) -> str:
    return "its use is logged when it ends" if attempt.outcome == Outcome.RUNNING else ""
