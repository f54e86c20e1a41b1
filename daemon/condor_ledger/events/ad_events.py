"""Turns the ad of a JSON or XML record into its event, with the fields that the text format would give."""

from collections.abc import Callable

from condor_ledger.events import model
from condor_ledger.events.fields import (
    Head,
    add_notes,
    cpu_seconds,
    expression_text,
    hold_reason,
    non_negative,
    terminator_of,
)
from condor_ledger.events.job_ad import COMMON_ATTRIBUTES, ENDING_ATTRIBUTES, split_job_attributes
from condor_ledger.events.literals import Ad, conceal, flatten, storable
from condor_ledger.events.model import Attributes, Event
from condor_ledger.events.resources import table_from_ad

_EXECUTABLE_ERRORS = {0: "Job file not executable.", 1: "Job not properly linked for Condor."}
_PHASES = {phase.value: phase for phase in model.Transfer}
_NOT_USAGE = COMMON_ATTRIBUTES | ENDING_ATTRIBUTES


def integer(ad: Ad, name: str) -> int | None:
    """Byte counts are written as reals, and old versions write booleans as integers."""
    value = ad.get(name)
    return int(value) if isinstance(value, int | float) and -(2**63) <= value < 2**63 else None


def text(ad: Ad, name: str) -> str | None:
    value = ad.get(name)
    return (storable(value).strip() or None) if isinstance(value, str) else None


def _count(ad: Ad, name: str) -> int | None:
    return non_negative(integer(ad, name))


def _lines(ad: Ad, name: str) -> list[str]:
    return [line.strip() for line in (text(ad, name) or "").split("\n") if line.strip()]


def _message(ad: Ad, name: str) -> str | None:
    return "\n".join(_lines(ad, name)) or None


def _nested(ad: Ad, name: str) -> Ad:
    value = ad.get(name)
    return value if isinstance(value, dict) else {}


def _attributes(ad: Ad, without: frozenset[str] = frozenset()) -> Attributes:
    return {storable(name): conceal(name, flatten(tree)) for name, tree in ad.items() if name not in without}


def _submit(head: Head, ad: Ad) -> Event:
    notes = _nested(ad, "StructuredNotes")
    event = model.Submit(
        *head, (), text(ad, "SubmitHost"), text(notes, "DAGNodeName"), text(notes, "JobBatchName")
    )
    return add_notes(event, [*_lines(ad, "LogNotes"), *_lines(ad, "UserNotes"), *_lines(ad, "Warnings")])


def _execute(event: model.Execute, ad: Ad) -> Event:
    event.address, event.slot = text(ad, "ExecuteHost"), text(ad, "SlotName")
    event.machine = _attributes(_nested(ad, "ExecuteProps")) or None
    return event


def _executable_error(head: Head, ad: Ad) -> Event:
    kind = _count(ad, "ExecuteErrorType")
    return model.ExecutableError(
        *head, message=_EXECUTABLE_ERRORS.get(-1 if kind is None else kind, "[Bad error number.]")
    )


def _cpu(ad: Ad, name: str) -> tuple[int | None, int | None]:
    return cpu_seconds(text(ad, name) or "")


def _exit(ad: Ad) -> tuple[int | None, int | None]:
    if integer(ad, "TerminatedNormally"):
        return integer(ad, "ReturnValue"), None
    return None, _count(ad, "TerminatedBySignal" if "TerminatedBySignal" in ad else "SignalNumber")


def _fill_ending(event: model.Ending, ad: Ad) -> None:
    event.user_seconds, event.system_seconds = _cpu(ad, "RunRemoteUsage")
    event.sent_bytes, event.received_bytes = _count(ad, "SentBytes"), _count(ad, "ReceivedBytes")
    event.resources = table_from_ad(_attributes(ad, without=_NOT_USAGE))
    event.core_file = text(ad, "CoreFile")


def _evicted(head: Head, ad: Ad) -> Event:
    event = model.Evicted(
        *head,
        checkpointed=bool(integer(ad, "Checkpointed")),
        requeued=bool(integer(ad, "TerminatedAndRequeued")),
        reason=_message(ad, "Reason"),
    )
    _fill_ending(event, ad)
    event.code, event.subcode = _codes_unless_zero(ad, "ReasonCode", "ReasonSubCode")
    if event.requeued:
        event.exit_code, event.exit_signal = _exit(ad)
    return event


def _codes_unless_zero(ad: Ad, code_name: str, subcode_name: str) -> tuple[int | None, int | None]:
    code = integer(ad, code_name)
    return (code, integer(ad, subcode_name) or 0) if code else (None, None)


def _terminated(event: model.Terminated, ad: Ad) -> Event:
    _fill_ending(event, ad)
    event.exit_code, event.exit_signal = _exit(ad)
    event.total_user_seconds, event.total_system_seconds = _cpu(ad, "TotalRemoteUsage")
    event.total_sent_bytes = _count(ad, "TotalSentBytes")
    event.total_received_bytes = _count(ad, "TotalReceivedBytes")
    ticket = _nested(ad, "ToE")
    if integer(ticket, "HowCode") != 0:
        event.terminated_by = terminator_of(text(ticket, "Who"))
    return event


def _image_size(head: Head, ad: Ad) -> Event:
    return model.ImageSize(
        *head,
        image_kb=_count(ad, "Size"),
        memory_mb=_count(ad, "MemoryUsage"),
        resident_kb=_count(ad, "ResidentSetSize"),
        proportional_kb=_count(ad, "ProportionalSetSize"),
    )


def _held(head: Head, ad: Ad) -> Event:
    reason = hold_reason(_message(ad, "HoldReason"))
    return model.Held(*head, (), reason, integer(ad, "HoldReasonCode"), integer(ad, "HoldReasonSubCode"))


def _remote_error(head: Head, ad: Ad) -> Event:
    event = model.RemoteError(
        *head,
        fatal=integer(ad, "CriticalError") != 0,
        daemon=text(ad, "Daemon"),
        host=text(ad, "ExecuteHost"),
        message=_message(ad, "ErrorMsg"),
    )
    event.code, event.subcode = _codes_unless_zero(ad, "HoldReasonCode", "HoldReasonSubCode")
    return event


def _disconnected(head: Head, ad: Ad) -> Event:
    return model.Disconnected(
        *head,
        reason="\n".join(_lines(ad, "DisconnectReason") + _lines(ad, "NoReconnectReason")) or None,
        slot=text(ad, "StartdName"),
        address=text(ad, "StartdAddr"),
        can_reconnect="NoReconnectReason" not in ad,
    )


def _attribute_update(head: Head, ad: Ad) -> Event:
    name = text(ad, "Attribute") or ""
    return model.AttributeUpdate(*head, name=name, value=expression_text(name, text(ad, "Value")))


def _file_transfer(head: Head, ad: Ad) -> Event:
    phase = _PHASES.get(integer(ad, "Type") or 0)
    return model.FileTransfer(*head, (), phase, text(ad, "Host"), _count(ad, "QueueingDelay"))


_READERS: dict[int, Callable[[Head, Ad], Event]] = {
    0: _submit,
    1: lambda head, ad: _execute(model.Execute(*head), ad),
    2: _executable_error,
    3: lambda head, ad: model.Checkpointed(*head, (), *_cpu(ad, "RunRemoteUsage"), _count(ad, "SentBytes")),
    4: _evicted,
    5: lambda head, ad: _terminated(model.Terminated(*head), ad),
    6: _image_size,
    7: lambda head, ad: model.ShadowException(
        *head, (), _message(ad, "Message"), _count(ad, "SentBytes"), _count(ad, "ReceivedBytes")
    ),
    8: lambda head, ad: model.Generic(*head, text=text(ad, "Info") or ""),
    9: lambda head, ad: model.Aborted(*head, reason=_message(ad, "Reason")),
    10: lambda head, ad: model.Suspended(*head, processes=_count(ad, "NumberOfPIDs")),
    11: lambda head, ad: model.Unsuspended(*head),
    12: _held,
    13: lambda head, ad: model.Released(*head, reason=_message(ad, "Reason")),
    14: lambda head, ad: _execute(model.NodeExecute(*head, node=_count(ad, "Node")), ad),
    15: lambda head, ad: _terminated(model.NodeTerminated(*head, node=_count(ad, "Node")), ad),
    16: lambda head, ad: model.PostScriptTerminated(*head, (), *_exit(ad), text(ad, "DAGNodeName")),
    21: _remote_error,
    22: _disconnected,
    23: lambda head, ad: model.Reconnected(
        *head, (), text(ad, "StartdName"), text(ad, "StartdAddr"), text(ad, "StarterAddr")
    ),
    24: lambda head, ad: model.ReconnectFailed(*head, (), _message(ad, "Reason"), text(ad, "StartdName")),
    27: lambda head, ad: model.GridSubmit(*head, (), text(ad, "GridResource"), text(ad, "GridJobId")),
    28: lambda head, ad: model.JobAdInformation(*head, (), *split_job_attributes(_attributes(ad))),
    33: _attribute_update,
    40: _file_transfer,
}


def read_ad(number: int, head: Head, ad: Ad) -> Event:
    if reader := _READERS.get(number):
        return reader(head, ad)
    return model.Other(*head, event_number=number, attributes=_attributes(ad, COMMON_ATTRIBUTES) or None)
