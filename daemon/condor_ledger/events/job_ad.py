"""The `Name = value` lines of 001 and 028, and which of a 028's attributes are the job's own."""

import re
from functools import lru_cache

from condor_ledger.events.literals import conceal, parse_literal
from condor_ledger.events.model import Attributes, Value
from condor_ledger.events.resources import table_attributes

COMMON_ATTRIBUTES = frozenset(
    {"MyType", "TargetType", "CurrentTime", "EventTime", "EventTypeNumber", "Cluster", "Proc", "Subproc"}
)
ENDING_ATTRIBUTES = frozenset(
    {"RunLocalUsage", "RunRemoteUsage", "TotalLocalUsage", "TotalRemoteUsage", "Node", "ToE"}
    | {"SentBytes", "ReceivedBytes", "TotalSentBytes", "TotalReceivedBytes"}
    | {"TerminatedNormally", "ReturnValue", "TerminatedBySignal", "CoreFile"}
    | {"Checkpointed", "TerminatedAndRequeued", "Reason", "ReasonCode", "ReasonSubCode"}
)
_ENDINGS = (4, 5, 15)
_SUBMIT_ATTRIBUTES = "SubmitHost LogNotes UserNotes Warnings StructuredNotes"
_TRIGGER_ATTRIBUTES = {
    0: _SUBMIT_ATTRIBUTES,
    1: "ExecuteHost SlotName ExecuteProps",
    2: "ExecuteErrorType",
    3: "RunLocalUsage RunRemoteUsage SentBytes",
    6: "Size MemoryUsage ResidentSetSize ProportionalSetSize",
    7: "Message SentBytes ReceivedBytes",
    8: "Info",
    9: "Reason ToE",
    10: "NumberOfPIDs",
    12: "HoldReason HoldReasonCode HoldReasonSubCode",
    13: "Reason",
    14: "ExecuteHost SlotName ExecuteProps Node",
    16: "TerminatedNormally ReturnValue TerminatedBySignal SignalNumber DAGNodeName",
    17: "RMContact JMContact RestartableJM",
    18: "Reason",
    19: "RMContact",
    20: "RMContact",
    21: "Daemon ExecuteHost ErrorMsg CriticalError HoldReasonCode HoldReasonSubCode",
    22: "StartdAddr StartdName DisconnectReason NoReconnectReason EventDescription",
    23: "StartdAddr StartdName StarterAddr EventDescription",
    24: "StartdName Reason EventDescription",
    25: "GridResource",
    26: "GridResource",
    27: "GridResource GridJobId",
    33: "Attribute Value",
    34: "SkipEventLogNotes",
    35: _SUBMIT_ATTRIBUTES,
    36: "Notes NextProcId NextRow Completion",
    37: "Reason PauseCode HoldCode",
    38: "Reason",
    40: "Type QueueingDelay Host",
    46: "Reason ToE",
    47: "Type",
}

_USUAL_ASSIGNMENT = re.compile(r'\t?([A-Za-z_]\w*) = (?:(\d{1,18})|"([^"]*)")', re.ASCII)
_ASSIGNMENT = re.compile(r"\s*([A-Za-z_][\w.]*) =(?: (.*))?", re.ASCII | re.DOTALL)
# A line, or an assignment whose string runs over several.
_ENTRY = re.compile(r'\t?\w+ = "(?!.*"$)(?:[^"]|(?<=\\)")*(?<!\\)"$|.+', re.ASCII | re.MULTILINE)
# The caches hold what they are asked about, so large ads go around them.
_LARGEST_CACHED = 4096
_MOST_CACHED_NAMES = 128
_MOST_CACHED_LINES = 4096


def read_attributes(text: str) -> tuple[Attributes, tuple[str, ...]]:
    """The attributes, and the lines that assign none."""
    if len(text) < _LARGEST_CACHED:
        attributes = dict(map(_ASSIGNMENTS.__getitem__, text.split("\n")))
        if "" not in attributes:
            return attributes, ()
    entries = [(entry, _assignment(entry)) for entry in _ENTRY.findall(text) if entry.strip()]
    return (
        {name: value for _, (name, value) in entries if name},
        tuple(entry.strip() for entry, (name, _) in entries if not name),
    )


def _assignment(line: str) -> tuple[str, Value]:
    """The name is empty if the line is no assignment, or only the start of one."""
    if usual := _USUAL_ASSIGNMENT.fullmatch(line):
        name, integer, string = usual.groups()
        value = int(integer) if integer else string
        return name, conceal(name, value) if "claimid" in line.lower() else value
    found = _ASSIGNMENT.fullmatch(line)
    text = (found[2] or "").strip() if found else ""
    if not found or _is_open_string(text):
        return "", None
    return found[1], conceal(found[1], parse_literal(text))


def _is_open_string(text: str) -> bool:
    rest = text[1:]
    return text.startswith('"') and not rest.endswith('"') and '"' not in rest.replace('\\"', "")


class _Assignments(dict[str, tuple[str, Value]]):
    """Most lines of an ad repeat. Keeping them in order of use, as `lru_cache` does, is slower."""

    def __missing__(self, line: str) -> tuple[str, Value]:
        if len(self) >= _MOST_CACHED_LINES:
            self.clear()
        found = self[line] = _assignment(line)
        return found


_ASSIGNMENTS = _Assignments()


def split_job_attributes(ad: Attributes) -> tuple[int | None, Attributes]:
    """The trigger of a 028, and its ad without the triggering event's own fields."""
    trigger = ad.get("TriggerEventTypeNumber")
    if type(trigger) is not int:
        trigger = None
    names = tuple(ad)
    small = len(names) < _MOST_CACHED_NAMES and len("".join(names)) < _LARGEST_CACHED
    own = (_cached_own_names if small else _own_names)(trigger, names)
    return trigger, {name: ad[name] for name in own}


def _own_names(trigger: int | None, names: tuple[str, ...]) -> list[str]:
    foreign = {*COMMON_ATTRIBUTES, "TriggerEventTypeNumber", "TriggerEventTypeName"}
    if trigger in _ENDINGS:
        foreign |= ENDING_ATTRIBUTES | table_attributes(names)
    elif trigger is not None:
        foreign.update(_TRIGGER_ATTRIBUTES.get(trigger, "").split())
    return [name for name in names if name not in foreign]


_cached_own_names = lru_cache(maxsize=256)(_own_names)
