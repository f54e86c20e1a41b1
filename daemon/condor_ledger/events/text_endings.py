"""The bodies of the text events that report usage or an exit status: 003, 004, 005, 007, 015, 016."""

import re
from functools import lru_cache

from msgspec import Struct

from condor_ledger.events.fields import DAG_NODE_PREFIX, Head, cpu_seconds, non_negative, terminator_of
from condor_ledger.events.model import (
    Checkpointed,
    Ending,
    Event,
    Evicted,
    NodeTerminated,
    PostScriptTerminated,
    Resource,
    ShadowException,
    Terminated,
)
from condor_ledger.events.resources import TABLE_TITLE, read_row
from condor_ledger.events.wordings import BANNERS

TICKET_OF_EXECUTION = re.compile(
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
        elif ticket := TICKET_OF_EXECUTION.fullmatch(text):
            usage.terminated_by = terminator_of(ticket[1])
        elif text and not text.startswith("*See Section "):
            usage.rest.append(text)
    return usage


def _split(number: int, body: str) -> tuple[re.Match[str] | None, _Usage, tuple[str, ...]]:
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


def terminated(head: Head, body: str) -> Event:
    usual = _USUAL_TERMINATION.fullmatch(body)
    if usual and (table := _whole_table(usual[8], usual[9])):
        exit_code, run, total, sent, received, total_sent, total_received, _, _ = usual.groups()
        event = Terminated(
            *head, (), *_cached_cpu_seconds(run), int(sent), int(received), table, int(exit_code)
        )
        event.total_user_seconds, event.total_system_seconds = _cached_cpu_seconds(total)
        event.total_sent_bytes, event.total_received_bytes = int(total_sent), int(total_received)
        return event
    _, usage, unknown = _split(5, body)
    return _fill_termination(Terminated(*head, unknown), usage)


def node_terminated(head: Head, body: str) -> Event:
    banner, usage, unknown = _split(15, body)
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


def evicted(head: Head, body: str) -> Event:
    usual = _USUAL_EVICTION.fullmatch(body)
    if usual and (table := _whole_table(usual[4], usual[5])):
        return Evicted(*head, (), *_cached_cpu_seconds(usual[1]), int(usual[2]), int(usual[3]), table)
    banner, usage, unknown = _split(4, body)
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


def checkpointed(head: Head, body: str) -> Event:
    _, usage, unknown = _split(3, body)
    user, system = usage.cpu.get("Run", (None, None))
    return Checkpointed(*head, (*unknown, *usage.rest), user, system, usage.transferred.get(("Run", "Sent")))


def shadow_exception(head: Head, body: str) -> Event:
    banner, usage, unknown = _split(7, body)
    return ShadowException(
        *head,
        () if banner else (*unknown, *usage.rest),
        message=("\n".join(usage.rest) or None) if banner else None,
        sent_bytes=usage.transferred.get(("Run", "Sent")),
        received_bytes=usage.transferred.get(("Run", "Received")),
    )


def post_script_terminated(head: Head, body: str) -> Event:
    _, usage, unknown = _split(16, body)
    nodes = [line for line in usage.rest if line.startswith(DAG_NODE_PREFIX)][:1]
    return PostScriptTerminated(
        *head,
        (*unknown, *(line for line in usage.rest if line not in nodes)),
        exit_code=usage.exit("exit_code"),
        exit_signal=usage.exit("exit_signal"),
        dag_node=nodes[0].removeprefix(DAG_NODE_PREFIX).strip() if nodes else None,
    )
