"""What is kept of a job ad in HTCondor's history: a fixed list of attributes, and those that the site names.

An ad holds the job's environment, and with it perhaps its secrets. So nothing is copied that is not asked
for by name, and no problem quotes a value.
"""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from condor_ledger.events.literals import ExpressionText, conceal, conceal_within, storable
from condor_ledger.events.model import AdKind, Attributes, HistoryAd, Value
from condor_ledger.events.records import BAD_JOB_ID, is_job_id
from condor_ledger.events.utc_offsets import created_at

STILL_QUEUED = "ad of a job that is still in the queue"

_LACK = "ad without "
_LONGEST_TEXT = 4096
_DATES = range(315_532_800, 7_258_118_400)  # 1980 to 2199, as for events
_LARGEST = 2**63
# An owner can give these any value, and the sums over many jobs must still fit the database.
_LARGEST_COUNT, _LARGEST_SIZE = 2**32, 2**50
_REMOVED, _COMPLETED = 3, 4
ENVIRONMENT = frozenset({"environment", "env"})

# Of a node's job, and then of DAGMan's own.
DAG_ATTRIBUTES = (
    *("DAGManJobId", "DAGParentNodeNames", "DAGManNodesLog"),
    *("DAG_NodesTotal", "DAG_NodesDone", "DAG_NodesFailed", "DAG_NodesFutile"),
)
# Kept of a DAG node alone, to tell apart nodes that are named alike.
PROGRAM_ATTRIBUTES = ("Cmd", "JobSubmitFile")
# Where a job's stderr went. They would take a tenth of the record if every job kept them.
_IF_NOT_SUCCEEDED = ("Err", "Iwd")
_WHERE_PRESENT = (
    "Owner",
    "GlobalJobId",
    "JobUniverse",
    "DAGNodeName",
    "JobBatchName",
    *DAG_ATTRIBUTES,
    "JobSuccessExitCode",
)
_EVEN_IF_ABSENT = ("WantFTOnCheckpoint", "WantCheckpointSignal")
_SITES = ("GLIDEIN_ResourceName", "GLIDEIN_Site", "GLIDEIN_CMSSite")
_MATCHED_SITES = tuple(
    f"{match}{job}{site}"
    for match in ("", "MATCH_", "MATCH_EXP_")
    for job in ("", "JOB", "JOB_")
    for site in _SITES
)
_OF_THE_MACHINE = re.compile("|".join([r"MachineAttr\w*[A-Z_]0", *_MATCHED_SITES]), re.ASCII | re.IGNORECASE)
_ADDRESS = re.compile(r"<[^<>]*>")


def _number(value: Value) -> int | float | None:
    if type(value) is float and abs(value) < _LARGEST:
        return int(value) if value.is_integer() else value
    return value if type(value) is int and abs(value) < _LARGEST else None


def _integer(value: Value) -> int | None:
    if type(value) is int:
        return value if -_LARGEST < value < _LARGEST else None
    return round(value) if type(value) is float and abs(value) < _LARGEST else None


def _size(value: Value, limit: int = _LARGEST_SIZE) -> int | None:
    if type(value) is int:
        return value if 0 <= value < limit else None
    return round(value) if type(value) is float and 0 <= value < limit else None


def _count(value: Value) -> int | None:
    return _size(value, _LARGEST_COUNT)


def _date(value: Value) -> int | None:
    date = _integer(value)
    return date if date is not None and date in _DATES else None


def _flag(value: Value) -> bool | None:
    return value if type(value) is bool else None


def _text(value: Value) -> str | None:
    return storable(conceal_within(value)[:_LONGEST_TEXT]) if type(value) is str else None


_FIELDS: dict[str, tuple[str, Callable[[Value], Value]]] = {
    "JobStatus": ("status", _integer),
    "LastJobStatus": ("last_status", _integer),
    "JobCurrentStartDate": ("start_date", _date),
    "JobCurrentStartExecutingDate": ("executing_date", _date),
    "NumJobMatches": ("matches", _count),
    "NumJobStarts": ("starts", _count),
    "NumJobCompletions": ("completions", _count),
    "NumHolds": ("holds", _count),
    "ExitBySignal": ("by_signal", _flag),
    "ExitCode": ("exit_code", _integer),
    "ExitSignal": ("exit_signal", _integer),
    "RemoteWallClockTime": ("wall_seconds", _count),
    "LastRemoteWallClockTime": ("last_wall_seconds", _count),
    "CommittedTime": ("committed_seconds", _count),
    "RemoteUserCpu": ("user_seconds", _count),
    "RemoteSysCpu": ("system_seconds", _count),
    "BytesSent": ("sent_bytes", _size),
    "BytesRecvd": ("received_bytes", _size),
    "RequestCpus": ("request_cpus", _number),
    "RequestGPUs": ("request_gpus", _number),
    "RequestMemory": ("request_memory_mb", _number),
    "RequestDisk": ("request_disk_kb", _number),
    "CpusProvisioned": ("cpus", _number),
    "GPUsProvisioned": ("gpus", _number),
    "ResidentSetSize": ("resident_kb", _size),
    "ResidentSetSize_RAW": ("raw_resident_kb", _size),
    "DiskUsage": ("disk_kb", _size),
    "DiskUsage_RAW": ("raw_disk_kb", _size),
    "JobLastCheckpointTime": ("saved_at", _date),
    "TransferOutFinished": ("uploaded_at", _date),
    "MaxHosts": ("nodes", _count),
    "CumulativeSuspensionTime": ("suspended_seconds", _count),
    "LastSuspensionTime": ("suspended_since", _date),
    "GPUsAverageUsage": ("gpu_usage", _number),
    "CheckpointNumber": ("checkpoint_number", _count),
    "LastVacateTime": ("vacated_at", _date),
    "VacateReason": ("vacate_reason", _text),
    "VacateReasonCode": ("vacate_code", _integer),
    "VacateReasonSubCode": ("vacate_subcode", _integer),
    "HoldReason": ("hold_reason", _text),
    "HoldReasonCode": ("hold_code", _integer),
    "HoldReasonSubCode": ("hold_subcode", _integer),
    "LastHoldReason": ("last_hold_reason", _text),
    "LastHoldReasonCode": ("last_hold_code", _integer),
    "LastHoldReasonSubCode": ("last_hold_subcode", _integer),
    "RemoveReason": ("remove_reason", _text),
    "JobMaxRetries": ("max_retries", _integer),
    "GridResource": ("grid_resource", _text),
}
_LOWERED_FIELDS = [(name.lower(), field, read) for name, (field, read) in _FIELDS.items()]
_OTHERS = (
    *("ClusterId", "ProcId", "QDate", "Cmd"),
    *("EpochAdType", "EpochWriteDate", "CompletionDate", "EnteredCurrentStatus"),
    *("RemoteHost", "LastRemoteHost", "StartdIpAddr", "PublicClaimId", "LastPublicClaimId"),
    *("OnExitRemove", "OnExitHold", "TransformOnEvict"),
    *(f"MachineAttr{name}0" for name in ("Cpus", "SlotWeight", *_SITES)),
)


def wanted_attributes(named: Iterable[str]) -> tuple[str, ...]:
    """A projection of all that `history_ad` reads. Of MachineAttr...0 it can list only the usual ones."""
    names = (
        *named,
        *_FIELDS,
        *_OTHERS,
        *_WHERE_PRESENT,
        *_IF_NOT_SUCCEEDED,
        *PROGRAM_ATTRIBUTES,
        *_EVEN_IF_ABSENT,
        *_MATCHED_SITES,
    )
    return tuple({name.lower(): name for name in names if name.lower() not in ENVIRONMENT}.values())


def is_of_the_machine(name: str) -> bool:
    return bool(_OF_THE_MACHINE.fullmatch(name))


def history_ad(
    ad: Mapping[str, Value], named: Sequence[str], kind: AdKind | None = None, written_at: int | None = None
) -> HistoryAd | str | None:
    """The event, or what is wrong with the ad, or None for an ad of no interest.

    Names can be in any case, and those of the machine keep theirs. An expression is an `ExpressionText`.
    `kind` and `written_at` are what the ad's banner says, if it has one.
    """
    lowered = {name.lower(): value for name, value in ad.items()}
    machine = {name: value for name, value in ad.items() if is_of_the_machine(name)}
    return of_lowered_ad(lowered, machine, tuple(named), kind, written_at)


def of_lowered_ad(
    ad: Mapping[str, Value],
    machine: Attributes,
    named: tuple[str, ...],
    kind: AdKind | None,
    written_at: int | None,
) -> HistoryAd | str | None:
    """`history_ad` for a caller that has the names in lower case, and the machine's apart."""
    if kind is None and _text(ad.get("epochadtype")) not in (None, "EPOCH"):
        return None
    cluster, proc = _number(ad.get("clusterid")), _number(ad.get("procid"))
    if type(cluster) is not int or type(proc) is not int:
        return _lacks("ProcId" if type(cluster) is int else "ClusterId")
    if proc < 0:
        return None
    if cluster < 0 or not is_job_id(cluster, proc):
        return BAD_JOB_ID
    if kind is None and "epochwritedate" in ad and "jobstatus" not in ad and "shadowbday" in ad:
        return None  # a SPAWN ad of a version that gives the type only in the banner
    if (queued_at := _date(ad.get("qdate"))) is None:
        return _lacks("QDate")
    if (kind := kind or _kind_of(ad)) is None:
        return STILL_QUEUED if type(ad.get("jobstatus")) is int else _lacks("JobStatus")
    if (time := _time_of(ad, kind) or _date(written_at)) is None:
        return _lacks("EpochWriteDate" if kind is AdKind.EPOCH else "CompletionDate or EnteredCurrentStatus")
    return HistoryAd(
        cluster,
        proc,
        0,
        time,
        kind=kind,
        queued_at=queued_at,
        created_at=_date(created_at(_text(ad.get("globaljobid")), queued_at, proc)) or queued_at,
        attributes=_job_attributes(ad, named),
        machine={name: _kept(name, value) for name, value in machine.items()} or None,
        may_requeue=not _is_default(ad.get("onexitremove"), default=True),
        may_hold_on_exit=not _is_default(ad.get("onexithold"), default=False),
        may_retry_larger=ad.get("transformonevict") is not None,
        **_fields(ad, kind),
    )


def _lacks(name: str) -> str:
    return f"{_LACK}{name}"


def is_lack(problem: str) -> bool:
    return problem.startswith(_LACK)


def _kind_of(ad: Mapping[str, Value]) -> AdKind | None:
    if "epochwritedate" in ad or "epochadtype" in ad:
        return AdKind.EPOCH
    return AdKind.FINAL if ad.get("jobstatus") in (_REMOVED, _COMPLETED) else None


def _time_of(ad: Mapping[str, Value], kind: AdKind) -> int | None:
    if kind is AdKind.EPOCH:
        return _date(ad.get("epochwritedate"))
    completed_at = _date(ad.get("completiondate")) if ad.get("jobstatus") == _COMPLETED else None
    return completed_at or _date(ad.get("enteredcurrentstatus"))


def _is_default(policy: Value, *, default: bool) -> bool:
    return policy is None or policy is default


def _fields(ad: Mapping[str, Value], kind: AdKind) -> dict[str, Any]:
    fields = {field: read(ad[name]) for name, field, read in _LOWERED_FIELDS if name in ad}
    # In an epoch ad, the attributes that begin with Last are of the attempt before.
    last = "" if kind is AdKind.EPOCH else "last"
    claim = ad.get(f"{last}publicclaimid")
    begins_claim = _ADDRESS.match(claim) if type(claim) is str else None
    fields["slot"] = _text(ad.get(f"{last}remotehost"))
    fields["address"] = _text(ad.get("startdipaddr")) or (_text(begins_claim[0]) if begins_claim else None)
    fields["claim"] = conceal("PublicClaimId", claim) if type(claim) is str else None
    return fields


@lru_cache(maxsize=8)
def _kept_names(named: tuple[str, ...], where_present: tuple[str, ...]) -> list[tuple[str, str, bool]]:
    """Each name in lower case, as it is stored, and whether its absence is worth storing."""
    spellings = {name.lower(): name for name in (*named, *where_present, *_WHERE_PRESENT, *_EVEN_IF_ABSENT)}
    even_if_absent = {name.lower() for name in (*named, *_EVEN_IF_ABSENT)}
    return [(key, name, key in even_if_absent) for key, name in spellings.items() if key not in ENVIRONMENT]


def _job_attributes(ad: Mapping[str, Value], named: tuple[str, ...]) -> Attributes:
    is_whole = "cmd" in ad  # every job has one, so the output was not cut down to some attributes
    has_succeeded = ad.get("exitcode") == 0 and not ad.get("exitbysignal") and not ad.get("numholds")
    of_stderr = () if has_succeeded or ad.get("err") in (None, "/dev/null") else _IF_NOT_SUCCEEDED
    of_node = PROGRAM_ATTRIBUTES if "dagnodename" in ad else ()
    return {
        name: _kept(name, ad.get(key))
        for key, name, even_if_absent in _kept_names(named, of_stderr + of_node)
        if (not _is_unevaluated(ad[key]) if key in ad else even_if_absent and is_whole)
    }


def _is_unevaluated(value: Value) -> bool:
    """Its text must not take the place of the value that the queue or a log has given."""
    return type(value) is ExpressionText and not value.startswith(("{", "["))


def _kept(name: str, value: Value) -> Value:
    if value is None:
        return None
    value = conceal(name, str(value) if isinstance(value, ExpressionText) else value)
    if isinstance(value, str):
        return storable(value[:_LONGEST_TEXT])
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or abs(value) < _LARGEST else None
