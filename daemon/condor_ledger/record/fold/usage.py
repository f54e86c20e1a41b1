"""What an attempt asked for, what it used, and at which site."""

import math
import re
from typing import TYPE_CHECKING

from condor_ledger.events import model as events
from condor_ledger.events.model import Resource, Value
from condor_ledger.record.attributes import as_number, look_up
from condor_ledger.record.model import Attempt, Job

if TYPE_CHECKING:
    from condor_ledger.record.epochs import Epoch

_NO_ROW = Resource()
_MEASURED_MEMORY = re.compile(r"(?:Last measured|Peak) usage: (\d{1,12}) megabytes")
_EXCEEDED_MEMORY = re.compile(r"gone over (?:cgroup )?memory limit of (\d{1,12}) (?:megabytes|Mb)")
# The most exact first. The last is what glideinWMS puts in the job's ad at each match.
_SITE_ATTRIBUTES = ("GLIDEIN_ResourceName", "GLIDEIN_Site", "GLIDEIN_CMSSite")
_MATCHED_SITE = re.compile(r"(?:match_(?:exp_)?)?(?:job_?)?glidein_(?:resourcename|site|cmssite)")
_TOO_LARGE = 2**53  # NaN fails the comparison too
_NO_SITE = ("", "unknown", "local job")


def take_ending(job: Job, attempt: Attempt, event: events.Ending) -> None:
    # For a job that did not start, HTCondor repeats what its previous run used.
    ran = attempt.executed is not False
    if ran and event.user_seconds is not None:
        attempt.cpu_seconds = event.user_seconds + (event.system_seconds or 0)
    take_bytes(attempt, event)
    if not event.resources:
        return
    rows = {name.lower(): row for name, row in event.resources.items()}
    cpus, gpus = rows.get("cpus", _NO_ROW), rows.get("gpus", _NO_ROW)
    memory, disk = rows.get("memory", _NO_ROW), rows.get("disk", _NO_ROW)
    nodes = len(attempt.nodes) if attempt.nodes else 1
    if attempt.cpus is None:
        attempt.cpus = _times(cpus.allocated, nodes)
    if attempt.gpus is None:
        attempt.gpus = _times(gpus.allocated, nodes)
    attempt.request_cpus, attempt.request_gpus = _times(cpus.request, nodes), _times(gpus.request, nodes)
    attempt.request_memory_mb, attempt.request_disk_mb = _whole(memory.request), _whole(disk.request, 1024)
    if ran:
        attempt.disk_mb, attempt.gpu_usage = _whole(disk.usage, 1024), gpus.usage
        take_memory(job, attempt, _whole(memory.usage))


def take_ad(attempt: Attempt, epoch: "Epoch") -> None:
    """From an ad in the history, where no log has given the figure."""
    ad = epoch.ad
    nodes = max(1, ad.nodes or 1)
    if attempt.cpus is None:
        attempt.cpus = _times(ad.cpus, nodes)
    if attempt.gpus is None:
        attempt.gpus = _times(ad.gpus, nodes)
    if attempt.request_cpus is None:
        attempt.request_cpus = _times(ad.request_cpus, nodes)
    if attempt.request_gpus is None:
        attempt.request_gpus = _times(ad.request_gpus, nodes)
    if attempt.request_memory_mb is None:
        attempt.request_memory_mb = _whole(ad.request_memory_mb)
    if attempt.request_disk_mb is None:
        attempt.request_disk_mb = _whole(ad.request_disk_kb, 1024)
    if attempt.bytes_sent is None:
        attempt.bytes_sent = epoch.own_share("sent_bytes")
    if attempt.bytes_received is None:
        attempt.bytes_received = epoch.own_share("received_bytes")
    if not attempt.executed:
        return
    if attempt.disk_mb is None:
        is_final = ad.kind is events.AdKind.FINAL  # the schedd rounds its sizes up
        attempt.disk_mb = _whole((ad.raw_disk_kb if is_final else None) or ad.disk_kb, 1024)
    if attempt.peak_memory_mb is None:
        attempt.peak_memory_mb = epoch.peak_memory_mb
    if attempt.gpu_usage is None:
        attempt.gpu_usage = ad.gpu_usage
    if attempt.cpu_seconds is None and ad.user_seconds is not None:
        attempt.cpu_seconds = ad.user_seconds + (ad.system_seconds or 0)


def take_bytes(attempt: Attempt, event: events.Ending | events.ShadowException) -> None:
    if event.sent_bytes is not None:
        attempt.bytes_sent = event.sent_bytes
    if event.received_bytes is not None:
        attempt.bytes_received = event.received_bytes


def take_memory(job: Job, attempt: Attempt, megabytes: int | None) -> None:
    """HTCondor logs the job's highest use so far, so a figure that it only repeats is not this attempt's."""
    if megabytes is None:
        return
    job.memory_logged_mb = megabytes
    peak = attempt.peak_memory_mb or 0
    if megabytes not in attempt.memory_carried_mb:
        attempt.peak_memory_mb = megabytes if megabytes > peak else peak


def carried_memory(job: Job) -> tuple[int, ...]:
    """The figures that HTCondor will repeat in the job's next attempt."""
    logged = (job.memory_logged_mb,) if job.memory_logged_mb else ()
    return (*logged, math.ceil(rounded_up(job.resident_kb) / 1024)) if job.resident_kb else logged


def rounded_up(kilobytes: int) -> int:
    """As the schedd stores ResidentSetSize: to a quarter of its order of magnitude."""
    step: float = 10 ** int(math.log10(max(kilobytes, 5) / 5) + 1) / 4
    return math.ceil(math.ceil(kilobytes / step) * step)


def take_memory_kill(attempt: Attempt, reason: str | None) -> None:
    """A job can outgrow its slot between two updates, and then only the reason tells how far."""
    if not reason or attempt.executed is False or not (limit := _EXCEEDED_MEMORY.search(reason)):
        return
    measured = _MEASURED_MEMORY.search(reason)
    if measured and int(measured[1]):
        attempt.peak_memory_mb = max(attempt.peak_memory_mb or 0, int(measured[1]))
    elif int(limit[1]) > (attempt.peak_memory_mb or 0):
        attempt.peak_memory_mb = int(limit[1])
        attempt.inferred += ("peak_memory_mb",)


def take_request(attempt: Attempt, lowered: str, value: Value) -> None:
    """From a job ad event (028), for the endings that have no table of resources."""
    amount = as_number(value)
    if amount is None or attempt.nodes:
        return
    if lowered == "requestcpus":
        attempt.request_cpus = _times(amount, 1)
    elif lowered == "requestgpus":
        attempt.request_gpus = _times(amount, 1)
    elif lowered == "requestmemory":
        attempt.request_memory_mb = _whole(amount)
    elif lowered == "requestdisk":
        attempt.request_disk_mb = _whole(amount, 1024)


def take_site_of_machine(attempt: Attempt) -> None:
    if attempt.machine and "glidein" in " ".join(attempt.machine).lower():
        names = (_site_name(look_up(attempt.machine, name)) for name in _SITE_ATTRIBUTES)
        attempt.site = next(filter(None, names), attempt.site)


def take_matched_site(attempt: Attempt, lowered: str, value: Value) -> None:
    if attempt.site is None and _MATCHED_SITE.fullmatch(lowered):
        attempt.site = _site_name(value)


def _site_name(value: Value) -> str | None:
    is_name = isinstance(value, str) and value.lower() not in _NO_SITE and not value.startswith("$$(")
    return str(value) if is_name else None


def _times(amount: float | None, nodes: int) -> float | None:
    return amount * nodes if amount is not None and 0 <= amount < _TOO_LARGE else None


def _whole(amount: float | None, unit: int = 1) -> int | None:
    return math.ceil(amount / unit) if amount is not None and 0 <= amount < _TOO_LARGE else None
