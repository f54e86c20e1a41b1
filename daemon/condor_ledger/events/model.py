"""The events of a job event log, the same whether it was written as text, JSON or XML.

Events are stored as msgpack arrays, so field order is a storage format: add fields at the end of a
class, with a default. A value that the log does not give is None.
"""

import re
from enum import IntEnum
from typing import ClassVar

from msgspec import Struct

Value = bool | int | float | str | None
Attributes = dict[str, Value]
ATTRIBUTE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


class Resource(Struct, array_like=True, omit_defaults=True, frozen=True, gc=False):
    """One row of the resource table that ends an attempt."""

    usage: int | float | None = None
    request: int | float | None = None
    allocated: int | float | None = None
    assigned: str | None = None


class StatedOffset(Struct, array_like=True, omit_defaults=True, frozen=True, gc=False):
    """At `time`, the log's stamps were `offset` seconds ahead of UTC."""

    time: int
    offset: int
    agrees: bool  # with the zone that the log was read in
    in_header: bool = False  # so no job's owner had a say in it
    count: int = 1  # of the statements that it stands for


class Guess(Struct, array_like=True, omit_defaults=True, frozen=True, gc=False, cache_hash=True):
    """How a local stamp became a time, where its zone or its year had to be assumed."""

    offset: int  # the stamp is this many seconds ahead of the event's time
    zone: bool = True
    year: bool = False
    or_later_by: int = 0
    # These two settle the repeated hour, if the log turns out to be of another zone.
    stepped_back: bool = False  # the file's stamps went back within the last hour
    last_stated: int | None = None  # the offset that the file stated within the last hour
    stated: StatedOffset | None = None
    confirms_year: bool = False  # it gives the year that was guessed for the events before it
    era: int | None = None  # how many steps of the host's clock came before it, if its stamp cannot tell
    or_earlier_by: int = 0  # if it may have been on the other side of a step


class Event(Struct, array_like=True, omit_defaults=True, gc=False):
    number: ClassVar[int]

    cluster: int
    proc: int
    subproc: int
    time: int  # whole seconds since the epoch
    millis: int | None = None
    dating: int | Guess = 0  # where nothing was guessed, only `or_later_by`
    unknown_lines: tuple[str, ...] = ()

    @property
    def or_later_by(self) -> int:
        """In the hour that daylight saving repeats, if nothing told the pass: how much later it may be."""
        return self.dating.or_later_by if isinstance(self.dating, Guess) else self.dating


class Submit(Event, tag=0):
    number = 0
    address: str | None = None  # as logged: <192.0.2.1:9618?alias=...>
    dag_node: str | None = None
    batch_name: str | None = None
    notes: str | None = None


class Execute(Event, tag=1):
    number = 1
    address: str | None = None  # as logged; "MPI_job" for a parallel job, the resource for a grid job
    slot: str | None = None
    machine: Attributes | None = None


class ExecutableError(Event, tag=2):
    number = 2
    message: str | None = None


class Checkpointed(Event, tag=3):
    number = 3
    user_seconds: int | None = None
    system_seconds: int | None = None
    sent_bytes: int | None = None


class Ending(Event):
    """What 004, 005 and 015 share. CPU time is the remote usage of this run."""

    user_seconds: int | None = None
    system_seconds: int | None = None
    sent_bytes: int | None = None
    received_bytes: int | None = None
    resources: dict[str, Resource] | None = None  # by name without its unit: Cpus, Memory, GPUs
    exit_code: int | None = None
    exit_signal: int | None = None
    core_file: str | None = None


class Evicted(Ending, tag=4):
    number = 4
    checkpointed: bool = False
    requeued: bool = False
    reason: str | None = None
    code: int | None = None
    subcode: int | None = None


class Terminated(Ending, tag=5):
    number = 5
    total_user_seconds: int | None = None
    total_system_seconds: int | None = None
    total_sent_bytes: int | None = None
    total_received_bytes: int | None = None
    terminated_by: str | None = None  # who the "ticket of execution" names; None for the job itself


class ImageSize(Event, tag=6):
    number = 6
    image_kb: int | None = None
    memory_mb: int | None = None
    resident_kb: int | None = None
    proportional_kb: int | None = None


class ShadowException(Event, tag=7):
    number = 7
    message: str | None = None
    sent_bytes: int | None = None
    received_bytes: int | None = None


class Generic(Event, tag=8):
    number = 8
    text: str = ""


class Aborted(Event, tag=9):
    number = 9
    reason: str | None = None


class Suspended(Event, tag=10):
    number = 10
    processes: int | None = None


class Unsuspended(Event, tag=11):
    number = 11


class Held(Event, tag=12):
    number = 12
    reason: str | None = None  # None for "Reason unspecified"
    code: int | None = None
    subcode: int | None = None


class Released(Event, tag=13):
    number = 13
    reason: str | None = None


class NodeExecute(Execute, tag=14):
    number = 14
    node: int | None = None


class NodeTerminated(Terminated, tag=15):
    number = 15
    node: int | None = None


class PostScriptTerminated(Event, tag=16):
    number = 16
    exit_code: int | None = None
    exit_signal: int | None = None
    dag_node: str | None = None


class RemoteError(Event, tag=21):
    number = 21
    fatal: bool = True  # "Error from", not "Warning from" or "Message from"
    daemon: str | None = None
    host: str | None = None  # as logged: a slot name, a host name or an address
    message: str | None = None
    code: int | None = None
    subcode: int | None = None


class Disconnected(Event, tag=22):
    number = 22
    reason: str | None = None
    slot: str | None = None
    address: str | None = None
    can_reconnect: bool = True


class Reconnected(Event, tag=23):
    number = 23
    slot: str | None = None
    address: str | None = None
    starter_address: str | None = None


class ReconnectFailed(Event, tag=24):
    number = 24
    reason: str | None = None
    slot: str | None = None


class GridSubmit(Event, tag=27):
    number = 27
    resource: str | None = None
    grid_job_id: str | None = None


class JobAdInformation(Event, tag=28):
    number = 28
    trigger: int | None = None
    attributes: Attributes | None = None  # the job's own, without the fields of the triggering event


class AttributeUpdate(Event, tag=33):
    number = 33
    name: str = ""
    value: str | None = None  # ClassAd expression text
    old_value: str | None = None


class Transfer(IntEnum):
    INPUT_QUEUED = 1
    INPUT_STARTED = 2
    INPUT_FINISHED = 3
    OUTPUT_QUEUED = 4
    OUTPUT_STARTED = 5
    OUTPUT_FINISHED = 6


class FileTransfer(Event, tag=40):
    number = 40
    phase: Transfer | None = None
    address: str | None = None
    queue_seconds: int | None = None


class CommonFiles(Event, tag=47):
    """Any event of a transfer of common files, under the id of the job that prompted it."""

    number = 47
    event_number: int = 47  # as it was logged
    phase: str | None = None  # TransferStarted, TransferFinished, ...
    slot: str | None = None
    reason: str | None = None
    code: int | None = None
    subcode: int | None = None


class Other(Event, tag=-1):
    """An event that says nothing about attempts, or whose number is unknown."""

    number = -1
    event_number: int = -1
    text: str | None = None
    attributes: Attributes | None = None


class AdKind(IntEnum):
    EPOCH = 1  # the shadow's ad as an attempt ended, from the epoch history
    FINAL = 2  # the schedd's ad as the job left the queue, from the history


class HistoryAd(Event, tag=-6):
    """What is kept of an ad in HTCondor's history files. Each field is the attribute beside it, as written.

    Its time is EpochWriteDate, or else when the job ended. Many attributes are left over from earlier
    attempts; `record/epochs.py` works out what they mean.
    """

    number = -6
    kind: AdKind = AdKind.FINAL
    queued_at: int = 0  # QDate
    created_at: int = 0  # the time in its GlobalJobId, else QDate
    attributes: Attributes | None = None  # those kept with the job. None: the ad lacks it
    machine: Attributes | None = None  # MachineAttr...0 and the matched glidein site, under those names
    status: int | None = None  # JobStatus
    last_status: int | None = None  # LastJobStatus
    start_date: int | None = None  # JobCurrentStartDate
    executing_date: int | None = None  # JobCurrentStartExecutingDate
    slot: str | None = None  # RemoteHost in an epoch ad, LastRemoteHost in a final one
    address: str | None = None  # StartdIpAddr, or the address that begins LastPublicClaimId
    claim: str | None = None  # a hash of PublicClaimId in an epoch ad, of LastPublicClaimId in a final one
    matches: int | None = None  # NumJobMatches
    starts: int | None = None  # NumJobStarts
    completions: int | None = None  # NumJobCompletions
    holds: int | None = None  # NumHolds
    by_signal: bool | None = None  # ExitBySignal
    exit_code: int | None = None  # ExitCode
    exit_signal: int | None = None  # ExitSignal
    wall_seconds: int | None = None  # RemoteWallClockTime
    last_wall_seconds: int | None = None  # LastRemoteWallClockTime
    committed_seconds: int | None = None  # CommittedTime
    user_seconds: int | None = None  # RemoteUserCpu
    system_seconds: int | None = None  # RemoteSysCpu
    sent_bytes: int | None = None  # BytesSent
    received_bytes: int | None = None  # BytesRecvd
    request_cpus: int | float | None = None  # RequestCpus; like the next three, None if it is an expression
    request_gpus: int | float | None = None  # RequestGPUs
    request_memory_mb: int | float | None = None  # RequestMemory
    request_disk_kb: int | float | None = None  # RequestDisk
    cpus: int | float | None = None  # CpusProvisioned
    gpus: int | float | None = None  # GPUsProvisioned
    resident_kb: int | None = None  # ResidentSetSize
    raw_resident_kb: int | None = None  # ResidentSetSize_RAW
    disk_kb: int | None = None  # DiskUsage
    raw_disk_kb: int | None = None  # DiskUsage_RAW
    saved_at: int | None = None  # JobLastCheckpointTime
    uploaded_at: int | None = None  # TransferOutFinished
    nodes: int | None = None  # MaxHosts
    suspended_seconds: int | None = None  # CumulativeSuspensionTime
    suspended_since: int | None = None  # LastSuspensionTime
    gpu_usage: int | float | None = None  # GPUsAverageUsage
    checkpoint_number: int | None = None  # CheckpointNumber
    vacated_at: int | None = None  # LastVacateTime
    vacate_reason: str | None = None  # VacateReason
    vacate_code: int | None = None  # VacateReasonCode; 0 is a code too
    vacate_subcode: int | None = None  # VacateReasonSubCode
    hold_reason: str | None = None  # HoldReason
    hold_code: int | None = None  # HoldReasonCode
    hold_subcode: int | None = None  # HoldReasonSubCode
    last_hold_reason: str | None = None  # LastHoldReason
    last_hold_code: int | None = None  # LastHoldReasonCode
    last_hold_subcode: int | None = None  # LastHoldReasonSubCode
    remove_reason: str | None = None  # RemoveReason
    max_retries: int | None = None  # JobMaxRetries
    may_requeue: bool = False  # it has an OnExitRemove other than `true`
    may_hold_on_exit: bool = False  # it has an OnExitHold other than `false`
    may_retry_larger: bool = False  # it has TransformOnEvict, as `retry_request_memory` gives it
    grid_resource: str | None = None  # GridResource


LogEvent = (
    Submit
    | Execute
    | ExecutableError
    | Checkpointed
    | Evicted
    | Terminated
    | ImageSize
    | ShadowException
    | Generic
    | Aborted
    | Suspended
    | Unsuspended
    | Held
    | Released
    | NodeExecute
    | NodeTerminated
    | PostScriptTerminated
    | RemoteError
    | Disconnected
    | Reconnected
    | ReconnectFailed
    | GridSubmit
    | JobAdInformation
    | AttributeUpdate
    | FileTransfer
    | CommonFiles
    | Other
    | HistoryAd
)


class Header(Struct, frozen=True):
    """The 008 that starts each file of a global event log."""

    time: int
    ctime: int | None = None
    id: str = ""
    sequence: int | None = None
    size: int | None = None
    offset: int | None = None
    max_rotation: int | None = None


class Damage(Struct, frozen=True):
    """Bytes that were skipped because they are no whole event."""

    offset: int
    length: int
    problem: str
