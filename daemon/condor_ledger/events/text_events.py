"""Turns the body of a text record into its event. What is not understood goes to `unknown_lines`.

The events that report usage come first, then the rest. For speed, the commonest events have a `_USUAL_`
pattern that takes their usual form in one match. It must give what the line-by-line reader gives.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from msgspec import Struct

from condor_ledger.events.banners import BANNERS
from condor_ledger.events.fields import (
    DAG_NODE_PREFIX,
    Head,
    add_notes,
    cpu_seconds,
    expression_text,
    hold_reason,
    non_negative,
    terminator_of,
)
from condor_ledger.events.job_ad import read_attributes, split_job_attributes
from condor_ledger.events.model import (
    Aborted,
    AttributeUpdate,
    Checkpointed,
    Disconnected,
    Ending,
    Event,
    Evicted,
    ExecutableError,
    Execute,
    FileTransfer,
    Generic,
    GridSubmit,
    Held,
    ImageSize,
    JobAdInformation,
    NodeExecute,
    NodeTerminated,
    PostScriptTerminated,
    Reconnected,
    ReconnectFailed,
    Released,
    RemoteError,
    Resource,
    ShadowException,
    Submit,
    Suspended,
    Terminated,
    Transfer,
    Unsuspended,
)
from condor_ledger.events.resources import TABLE_TITLE, read_row

_TICKET_OF_EXECUTION = re.compile(
    r"Job terminated (?:of its own accord|by (.{1,256}?)) at (\S{1,32}?)"
    r"(?: with (?:exit-code|signal) -?\d+| \(using method \d+: .*\))?\."
)

_CPU_LINE = re.compile(r"(Usr [\d :]{10,18}, Sys [\d :]{11,22})- +(Run|Total) (Remote|Local) Usage", re.ASCII)
_BYTES_LINE = re.compile(
    r"(-?\d+) +- +(Run|Total) Bytes (Sent|Received) By (?:Job|Node)(?: For Checkpoint)?", re.ASCII
)
_STATUS_LINE = re.compile(
    r"\(\d\) (?:Normal termination \(return value (?P<exit_code>-?\d{1,10})\)"
    r"|Abnormal termination \(signal (?P<exit_signal>-?\d{1,10})\)"
    r"|Corefile in: (?P<core_file>.*)|No core file|CPU times|Job was not checkpointed\."
    r"|(?P<checkpointed>Job was checkpointed\.)|(?P<requeued>Job terminated and was requeued))",
    re.ASCII,
)

_CPU = r"\n\t\t(Usr \d{1,9} \d\d:\d\d:\d\d, Sys \d{1,9} \d\d:\d\d:\d\d)  -  "
_LOCAL_CPU = r"\n\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  "
_RUN_CPU = rf"{_CPU}Run Remote Usage{_LOCAL_CPU}Run Local Usage"
_TOTAL_CPU = _RUN_CPU.replace("Run", "Total")
_RUN_BYTES = r"\n\t(\d{1,18})  -  Run Bytes Sent By Job\n\t(\d{1,18})  -  Run Bytes Received By Job"
_TOTAL_BYTES = _RUN_BYTES.replace("Run", "Total")
_TABLE = rf"\n(\t{TABLE_TITLE} :.*)\n(\t   .*(?:\n\t   .*)*)"
_USUAL_TERMINATION = re.compile(
    r"Job terminated\.\n\t\(1\) Normal termination \(return value (\d{1,10})\)"
    rf"{_RUN_CPU}{_TOTAL_CPU}{_RUN_BYTES}{_TOTAL_BYTES}{_TABLE}"
    r"(?:\n\n\tJob terminated of its own accord at \S{1,32} with exit-code \d+\.)?",
    re.ASCII,
)
_USUAL_EVICTION = re.compile(rf"Job was evicted\.\n\t\(0\) CPU times{_RUN_CPU}{_RUN_BYTES}{_TABLE}", re.ASCII)

_cached_cpu_seconds = lru_cache(maxsize=4096)(cpu_seconds)


class _Usage(Struct):
    """What the lines after the first say, in whatever order and number."""

    cpu: dict[str, tuple[int | None, int | None]] = {}  # by Run or Total
    transferred: dict[tuple[str, str], int] = {}  # by Run or Total, and Sent or Received
    status: dict[str, str] = {}
    resources: dict[str, Resource] = {}
    terminated_by: str | None = None
    rest: list[str] = []

    def exit(self, name: str) -> int | None:
        if name not in self.status:
            return None
        return int(self.status[name]) if name == "exit_code" else non_negative(int(self.status[name]))


def _read_usage(lines: list[str]) -> _Usage:
    usage, title = _Usage(), None
    for line in lines:
        text = line.strip()
        if title and (row := read_row(title, line)):
            usage.resources[row[0]] = row[1]
        elif cpu := _CPU_LINE.fullmatch(text):
            if cpu[3] == "Remote":
                usage.cpu[cpu[2]] = _cached_cpu_seconds(cpu[1])
        elif count := _BYTES_LINE.fullmatch(text):
            if len(count[1]) <= 18 and int(count[1]) >= 0:
                usage.transferred[count[2], count[3]] = int(count[1])
        elif status := _STATUS_LINE.fullmatch(text):
            if status.lastgroup:
                usage.status.setdefault(status.lastgroup, status[status.lastgroup])
        elif text.startswith(TABLE_TITLE):
            title = line
        elif ticket := _TICKET_OF_EXECUTION.fullmatch(text):
            usage.terminated_by = terminator_of(ticket[1])
        elif text and not text.startswith("*See Section "):
            usage.rest.append(text)
    return usage


def _read_body(number: int, body: str) -> tuple[re.Match[str] | None, _Usage, tuple[str, ...]]:
    """The banner, the usage, and the first line if it is not the banner."""
    first, *lines = body.split("\n")
    first = first.strip()
    banner = BANNERS[number].fullmatch(first)
    return banner, _read_usage(lines), () if banner or not first else (first,)


def _fill_ending(event: Ending, usage: _Usage) -> None:
    event.user_seconds, event.system_seconds = usage.cpu.get("Run", (None, None))
    event.sent_bytes = usage.transferred.get(("Run", "Sent"))
    event.received_bytes = usage.transferred.get(("Run", "Received"))
    event.resources = usage.resources or None
    event.exit_code, event.exit_signal = usage.exit("exit_code"), usage.exit("exit_signal")
    event.core_file = usage.status.get("core_file")


def _whole_table(title: str, rows: str) -> dict[str, Resource] | None:
    table = {}
    for line in rows.split("\n"):
        if not (row := read_row(title, line)):
            return None
        table[row[0]] = row[1]
    return table


def _terminated(head: Head, body: str) -> Event:
    usual = _USUAL_TERMINATION.fullmatch(body)
    if usual and (table := _whole_table(usual[8], usual[9])):
        exit_code, run, total, sent, received, total_sent, total_received, _, _ = usual.groups()
        event = Terminated(
            *head, (), *_cached_cpu_seconds(run), int(sent), int(received), table, int(exit_code)
        )
        event.total_user_seconds, event.total_system_seconds = _cached_cpu_seconds(total)
        event.total_sent_bytes, event.total_received_bytes = int(total_sent), int(total_received)
        return event
    _, usage, unknown = _read_body(5, body)
    return _fill_termination(Terminated(*head, unknown), usage)


def _node_terminated(head: Head, body: str) -> Event:
    banner, usage, unknown = _read_body(15, body)
    node = non_negative(int(banner[1])) if banner else None
    return _fill_termination(NodeTerminated(*head, unknown, node=node), usage)


def _fill_termination(event: Terminated, usage: _Usage) -> Terminated:
    _fill_ending(event, usage)
    event.total_user_seconds, event.total_system_seconds = usage.cpu.get("Total", (None, None))
    event.total_sent_bytes = usage.transferred.get(("Total", "Sent"))
    event.total_received_bytes = usage.transferred.get(("Total", "Received"))
    event.terminated_by = usage.terminated_by
    event.unknown_lines += tuple(usage.rest)
    return event


def _evicted(head: Head, body: str) -> Event:
    usual = _USUAL_EVICTION.fullmatch(body)
    if usual and (table := _whole_table(usual[4], usual[5])):
        return Evicted(*head, (), *_cached_cpu_seconds(usual[1]), int(usual[2]), int(usual[3]), table)
    banner, usage, unknown = _read_body(4, body)
    event = Evicted(*head, checkpointed="checkpointed" in usage.status, requeued="requeued" in usage.status)
    _fill_ending(event, usage)
    if banner and banner[1]:
        event.code, event.subcode = int(banner[1]), int(banner[2])
    # Before 24.3 a reason has no label: it is the first other line after the usage.
    labelled = [line for line in usage.rest if line.startswith("Reason: ")]
    if reasons := labelled or (usage.rest if usage.cpu else []):
        event.reason = reasons[0].removeprefix("Reason: ")
        usage.rest.remove(reasons[0])
    event.unknown_lines = (*unknown, *usage.rest)
    return event


def _checkpointed(head: Head, body: str) -> Event:
    _, usage, unknown = _read_body(3, body)
    user, system = usage.cpu.get("Run", (None, None))
    return Checkpointed(*head, (*unknown, *usage.rest), user, system, usage.transferred.get(("Run", "Sent")))


def _shadow_exception(head: Head, body: str) -> Event:
    banner, usage, unknown = _read_body(7, body)
    return ShadowException(
        *head,
        () if banner else (*unknown, *usage.rest),
        message=("\n".join(usage.rest) or None) if banner else None,
        sent_bytes=usage.transferred.get(("Run", "Sent")),
        received_bytes=usage.transferred.get(("Run", "Received")),
    )


def _post_script_terminated(head: Head, body: str) -> Event:
    _, usage, unknown = _read_body(16, body)
    nodes = [line for line in usage.rest if line.startswith(DAG_NODE_PREFIX)][:1]
    return PostScriptTerminated(
        *head,
        (*unknown, *(line for line in usage.rest if line not in nodes)),
        exit_code=usage.exit("exit_code"),
        exit_signal=usage.exit("exit_signal"),
        dag_node=nodes[0].removeprefix(DAG_NODE_PREFIX).strip() if nodes else None,
    )


_CODES = re.compile(r"Code (-?\d{1,18}) Subcode (-?\d{1,18})", re.ASCII)
_SLOT_NAME = re.compile(r"\s*SlotName: (.*)\n?")
_USUAL_SUBMIT = re.compile(r"Job submitted from host: (\S+)")
_USUAL_EXECUTE = re.compile(r"Job executing on host: (\S+)\n\tSlotName: (\S+)\n(.+)", re.DOTALL)
_USUAL_IMAGE_SIZE = re.compile(
    r"Image size of job updated: (\d{1,18})\n\t(\d{1,18})  -  MemoryUsage of job \(MB\)"
    r"\n\t(\d{1,18})  -  ResidentSetSize of job \(KB\)",
    re.ASCII,
)
_MEMORY = re.compile(r"(\d{1,18}) +- +MemoryUsage of job \(MB\)", re.ASCII)
_RESIDENT = re.compile(r"(\d{1,18}) +- +ResidentSetSize of job \(KB\)", re.ASCII)
_PROPORTIONAL = re.compile(r"(\d{1,18}) +- +ProportionalSetSize of job \(KB\)", re.ASCII)
_PROCESSES = re.compile(r"Number of processes actually suspended: (-?\d{1,18})", re.ASCII)
_RECONNECTING = re.compile(r"(?:Trying to|Can not) reconnect to (\S+)(?: (.*))?")
_RESCHEDULING = re.compile(r"Rescheduling job")
_NOT_RECONNECTED = re.compile(r"Can not reconnect to (.*), rescheduling job")
_STARTD = re.compile(r"startd address: (.*)")
_STARTER = re.compile(r"starter address: (.*)")
_GRID_RESOURCE = re.compile(r"GridResource: (.*)")
_GRID_JOB_ID = re.compile(r"GridJobId: (.*)")
_QUEUE_SECONDS = re.compile(r"Seconds spent in queue: (\d{1,18})", re.ASCII)
_TRANSFER_HOST = re.compile(r"Transferring to host: (.*)")
_TO_OUTSIDE_STRINGS = re.compile(r'"(?:[^"\\]|\\.)*"?|( to(?: |$))')
_PHASES = {
    "Entered queue to transfer input files": Transfer.INPUT_QUEUED,
    "Started transferring input files": Transfer.INPUT_STARTED,
    "Finished transferring input files": Transfer.INPUT_FINISHED,
    "Entered queue to transfer output files": Transfer.OUTPUT_QUEUED,
    "Started transferring output files": Transfer.OUTPUT_STARTED,
    "Finished transferring output files": Transfer.OUTPUT_FINISHED,
}
_USUAL_INPUT_START = re.compile(r"Started transferring input files\n\tTransferring to host: (\S+)")
_WARNING_PREFIX = "WARNING: Committed job submission into the queue with the following warning(s):"


class _Body:
    """A body's banner and lines. Whatever the reader does not take is unknown."""

    def __init__(self, number: int, body: str) -> None:
        first, *lines = [line.strip() for line in body.split("\n")]
        self._banner = BANNERS[number].fullmatch(first)
        self._unknown_first_line = [first] if first and not self._banner else []
        self.lines = [line for line in lines if line]

    def banner(self, group: int) -> str | None:
        return (self._banner[group] or None) if self._banner else None

    def banner_number(self, group: int) -> int | None:
        text = self.banner(group)
        return None if text is None else non_negative(int(text))

    def take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        """Takes the last line that matches, since users' text comes before HTCondor's own lines."""
        for index in reversed(range(len(self.lines))):
            if found := pattern.fullmatch(self.lines[index]):
                del self.lines[index]
                return found
        return None

    def take_text(self, pattern: re.Pattern[str]) -> str | None:
        found = self.take(pattern)
        return found[1] if found else None

    def take_number(self, pattern: re.Pattern[str]) -> int | None:
        found = self.take(pattern)
        return non_negative(int(found[1])) if found else None

    def take_codes(self) -> tuple[int | None, int | None]:
        found = self.take(_CODES)
        return (int(found[1]), int(found[2])) if found else (None, None)

    def take_lines(self, most: int | None = None) -> str | None:
        """Free text, unless the banner shows that this is not the event that its number promises."""
        if not self._banner:
            return None
        taken = self.lines[:most]
        del self.lines[:most]
        return "\n".join(taken) or None

    def finish(self, event: Event) -> Event:
        event.unknown_lines = (*self._unknown_first_line, *self.lines, *event.unknown_lines)
        return event


def _submit(head: Head, text: str) -> Event:
    if usual := _USUAL_SUBMIT.fullmatch(text):
        return Submit(*head, (), usual[1])
    body = _Body(0, text)
    lines = (body.take_lines() or "").replace(_WARNING_PREFIX, "").split("\n")
    notes = [line.strip() for line in lines if line.strip()]
    return body.finish(add_notes(Submit(*head, address=body.banner(1)), notes))


def _execute(head: Head, text: str) -> Event:
    if usual := _USUAL_EXECUTE.fullmatch(text):
        machine, unknown = read_attributes(usual[3])
        return Execute(*head, unknown, usual[1], usual[2], machine or None)
    first, _, rest = text.partition("\n")
    body = _Body(1, first)
    return body.finish(_add_slot(Execute(*head, address=body.banner(1)), rest))


def _node_execute(head: Head, text: str) -> Event:
    first, _, rest = text.partition("\n")
    body = _Body(14, first)
    return body.finish(
        _add_slot(NodeExecute(*head, address=body.banner(2), node=body.banner_number(1)), rest)
    )


def _add_slot(event: Execute, text: str) -> Execute:
    if slot := _SLOT_NAME.match(text):
        event.slot, text = slot[1].strip() or None, text[slot.end() :]
    machine, event.unknown_lines = read_attributes(text)
    event.machine = machine or None
    return event


def _executable_error(head: Head, text: str) -> Event:
    body = _Body(2, text)
    return body.finish(ExecutableError(*head, message=body.banner(1)))


def _image_size(head: Head, text: str) -> Event:
    if usual := _USUAL_IMAGE_SIZE.fullmatch(text):
        image, memory, resident = usual.groups()
        return ImageSize(*head, (), int(image), int(memory), int(resident))
    body = _Body(6, text)
    event = ImageSize(
        *head,
        image_kb=body.banner_number(1),
        memory_mb=body.take_number(_MEMORY),
        resident_kb=body.take_number(_RESIDENT),
        proportional_kb=body.take_number(_PROPORTIONAL),
    )
    return body.finish(event)


def _generic(head: Head, text: str) -> Event:
    return Generic(*head, text=text.strip())


def _aborted(head: Head, text: str) -> Event:
    body = _Body(9, text)
    body.take(_TICKET_OF_EXECUTION)
    return body.finish(Aborted(*head, reason=body.take_lines()))


def _suspended(head: Head, text: str) -> Event:
    body = _Body(10, text)
    return body.finish(Suspended(*head, processes=body.take_number(_PROCESSES)))


def _unsuspended(head: Head, text: str) -> Event:
    return _Body(11, text).finish(Unsuspended(*head))


def _held(head: Head, text: str) -> Event:
    body = _Body(12, text)
    # Old versions put a reason's line breaks in the log, so it is all that precedes the codes.
    ends = [index for index, line in enumerate(body.lines) if _CODES.fullmatch(line)]
    code, subcode = body.take_codes()
    reason = hold_reason(body.take_lines(ends[-1] if ends else None))
    return body.finish(Held(*head, reason=reason, code=code, subcode=subcode))


def _released(head: Head, text: str) -> Event:
    body = _Body(13, text)
    return body.finish(Released(*head, reason=body.take_lines()))


def _remote_error(head: Head, text: str) -> Event:
    body = _Body(21, text)
    event = RemoteError(
        *head, fatal=body.banner(1) in ("Error", None), daemon=body.banner(2), host=body.banner(3)
    )
    event.code, event.subcode = body.take_codes()
    event.message = body.take_lines()
    return body.finish(event)


def _disconnected(head: Head, text: str) -> Event:
    body = _Body(22, text)
    event = Disconnected(*head, can_reconnect=body.banner(1) != "can not")
    if target := body.take(_RECONNECTING):
        event.slot, event.address = target[1], target[2]
    body.take(_RESCHEDULING)
    event.reason = body.take_lines(1 if event.can_reconnect else 2)
    return body.finish(event)


def _reconnected(head: Head, text: str) -> Event:
    body = _Body(23, text)
    return body.finish(
        Reconnected(*head, (), body.banner(1), body.take_text(_STARTD), body.take_text(_STARTER))
    )


def _reconnect_failed(head: Head, text: str) -> Event:
    body = _Body(24, text)
    slot = body.take_text(_NOT_RECONNECTED)
    return body.finish(ReconnectFailed(*head, reason=body.take_lines(1), slot=slot))


def _grid_submit(head: Head, text: str) -> Event:
    body = _Body(27, text)
    resource, job_id = body.take_text(_GRID_RESOURCE), body.take_text(_GRID_JOB_ID)
    return body.finish(GridSubmit(*head, resource=_known(resource), grid_job_id=_known(job_id)))


def _known(text: str | None) -> str | None:
    return None if text == "UNKNOWN" else text


def job_ad_information(head: Head, text: str) -> tuple[JobAdInformation, object]:
    """The event, and its EventTime."""
    first, _, rest = text.partition("\n")
    ad, unknown = read_attributes(rest)
    if not BANNERS[28].match(first) and first.strip():
        unknown = (first.strip(), *unknown)
    return JobAdInformation(*head, unknown, *split_job_attributes(ad)), ad.get("EventTime")


def _attribute_update(head: Head, text: str) -> Event:
    body = _Body(33, text)
    name, old, new = body.banner(2) or "", None, body.banner(3)
    if new and body.banner(1) == "Changing":
        separators = (found.span() for found in _TO_OUTSIDE_STRINGS.finditer(new) if found[1])
        if span := next(separators, None):
            old, new = new[: span[0]], new[span[1] :]
        else:
            old, _, new = new.rpartition(" to ")
    value, old_value = expression_text(name, new or None), expression_text(name, old or None)
    return body.finish(AttributeUpdate(*head, name=name, value=value, old_value=old_value))


def _file_transfer(head: Head, text: str) -> Event:
    if phase := _PHASES.get(text):
        return FileTransfer(*head, (), phase)
    if usual := _USUAL_INPUT_START.fullmatch(text):
        return FileTransfer(*head, (), Transfer.INPUT_STARTED, usual[1])
    body = _Body(40, text)
    event = FileTransfer(
        *head, phase=_PHASES.get(body.banner(0) or ""), address=body.take_text(_TRANSFER_HOST)
    )
    event.queue_seconds = body.take_number(_QUEUE_SECONDS)
    return body.finish(event)


# By the number as it is printed. 028 is apart because it also tells the time.
READERS: dict[str, Callable[[Head, str], Event]] = {
    "000": _submit,
    "001": _execute,
    "002": _executable_error,
    "003": _checkpointed,
    "004": _evicted,
    "005": _terminated,
    "006": _image_size,
    "007": _shadow_exception,
    "008": _generic,
    "009": _aborted,
    "010": _suspended,
    "011": _unsuspended,
    "012": _held,
    "013": _released,
    "014": _node_execute,
    "015": _node_terminated,
    "016": _post_script_terminated,
    "021": _remote_error,
    "022": _disconnected,
    "023": _reconnected,
    "024": _reconnect_failed,
    "027": _grid_submit,
    "033": _attribute_update,
    "040": _file_transfer,
}
