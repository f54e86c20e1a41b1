"""Fields that are spelled alike in text and in ads."""

import re

from condor_ledger.events.literals import conceal, conceal_within, parse_literal, storable
from condor_ledger.events.model import Guess, Header, Submit

# Cluster, proc, subproc, time, millis, dating: how every event starts.
Head = tuple[int, int, int, int, int | None, int | Guess]

_DURATION = r"(\d{1,9}) (\d\d):(\d\d):(\d\d)"
_CPU_TIMES = re.compile(rf"Usr {_DURATION}, Sys {_DURATION}", re.ASCII)
_NOTE_ATTRIBUTE = re.compile(r'\b(DAGNodeName|JobBatchName) = "((?:[^"\\]|\\.)*)"', re.IGNORECASE)
_NOTE_ESCAPE = re.compile(r"\\([0-3][0-7]{2}|.)")
_HEADER_FIELD = re.compile(r" (\w+)=(\S*)")
_HEADER_NUMBER = re.compile(r"[0-9]{1,18}")
HEADER_PREFIX = "Global JobLog:"
DAG_NODE_PREFIX = "DAG Node:"


def cpu_seconds(text: str) -> tuple[int | None, int | None]:
    """User and system time of `Usr 0 00:01:02, Sys 0 00:00:03`."""
    found = _CPU_TIMES.match(text)
    if not found:
        return None, None
    days, hours, minutes, seconds, sys_days, sys_hours, sys_minutes, sys_seconds = map(int, found.groups())
    return (
        days * 86400 + hours * 3600 + minutes * 60 + seconds,
        sys_days * 86400 + sys_hours * 3600 + sys_minutes * 60 + sys_seconds,
    )


def non_negative(number: int | None) -> int | None:
    """HTCondor writes -1 for a number that it does not have."""
    return None if number is None or number < 0 else number


def hold_reason(text: str | None) -> str | None:
    return None if text in ("", "Reason unspecified", "(null)") else text


def terminator_of(who: str | None) -> str | None:
    return None if who == "itself" else who


def expression_text(name: str, text: str | None) -> str | None:
    """The value in a 033, which stays source text."""
    if text is None:
        return None
    value = parse_literal(text)
    concealed = conceal(name, value)
    return text if concealed == value else f'"{concealed}"'


def add_notes(event: Submit, lines: list[str]) -> Submit:
    """Sort the notes of a 000 into the DAG node, the batch name and the rest."""
    notes = []
    for line in lines:
        node = line.removeprefix(DAG_NODE_PREFIX).strip()
        if line.startswith(DAG_NODE_PREFIX) and event.dag_node in (None, node):
            event.dag_node = node
        elif line.startswith("[") and line.endswith("]") and (named := _NOTE_ATTRIBUTE.findall(line)):
            values = {name.lower(): _unescape(value) for name, value in named}
            event.dag_node = event.dag_node or values.get("dagnodename")
            event.batch_name = event.batch_name or values.get("jobbatchname")
        else:
            notes.append(conceal_within(line))
    event.notes = "\n".join(notes) or None
    return event


def _unescape(text: str) -> str:
    """A string in the new ClassAd syntax, which writes each byte beyond ASCII in octal."""

    def character(escape: re.Match[str]) -> str:
        if len(escape[1]) < 3:
            return {"n": "\n", "t": "\t", "r": "\r"}.get(escape[1], escape[1])
        return bytes([int(escape[1], 8)]).decode("ascii", "surrogateescape")

    raw = _NOTE_ESCAPE.sub(character, text).encode(errors="surrogateescape")
    return storable(raw.decode(errors="replace"))


def is_header(cluster: int, text: str) -> bool:
    """A job can write a note that reads like a header, but only under its own id."""
    return cluster <= 0 and text.startswith(HEADER_PREFIX)


def read_header(text: str, time: int) -> Header:
    fields = dict(_HEADER_FIELD.findall(text.partition(" creator_name=")[0]))

    def number(name: str) -> int | None:
        return int(fields[name]) if _HEADER_NUMBER.fullmatch(fields.get(name, "")) else None

    return Header(
        time,
        ctime=number("ctime"),
        id=fields.get("id", ""),
        sequence=number("sequence"),
        size=number("size"),
        offset=number("offset"),
        max_rotation=number("max_rotation"),
    )


def creation_time(text: str) -> int | None:
    """When a header's file was begun. A header that has lost its id has lost that too."""
    header = read_header(text, 0)
    return header.ctime if header.id else None
