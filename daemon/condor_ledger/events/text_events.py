"""The body of a text record to its event. What is not understood goes to `unknown_lines`."""

import re
from collections.abc import Callable

from condor_ledger.events import text_endings
from condor_ledger.events.fields import Head, add_notes, expression_text, hold_reason, non_negative
from condor_ledger.events.job_ad import read_attributes, split_job_attributes
from condor_ledger.events.model import (
    Aborted,
    AttributeUpdate,
    Disconnected,
    Event,
    ExecutableError,
    Execute,
    FileTransfer,
    Generic,
    GridSubmit,
    Held,
    ImageSize,
    JobAdInformation,
    NodeExecute,
    Reconnected,
    ReconnectFailed,
    Released,
    RemoteError,
    Submit,
    Suspended,
    Transfer,
    Unsuspended,
)
from condor_ledger.events.wordings import BANNERS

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
        self._strange_first_line = [first] if first and not self._banner else []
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
        event.unknown_lines = (*self._strange_first_line, *self.lines, *event.unknown_lines)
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
    body.take(text_endings.TICKET_OF_EXECUTION)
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
    "003": text_endings.checkpointed,
    "004": text_endings.evicted,
    "005": text_endings.terminated,
    "006": _image_size,
    "007": text_endings.shadow_exception,
    "008": _generic,
    "009": _aborted,
    "010": _suspended,
    "011": _unsuspended,
    "012": _held,
    "013": _released,
    "014": _node_execute,
    "015": text_endings.node_terminated,
    "016": text_endings.post_script_terminated,
    "021": _remote_error,
    "022": _disconnected,
    "023": _reconnected,
    "024": _reconnect_failed,
    "027": _grid_submit,
    "033": _attribute_update,
    "040": _file_transfer,
}
