"""One sequence of events from the copies of a job's events in several logs.

How it works. The global log, a user log and a DAG's nodes log can each hold the same event, and nothing in it
names it. So events are copies if they agree in kind and second, and in their position among such events in
their own log. Copies become one event with the fields of all, but a user's log adds none to an event that a
trusted log holds. Each log's own order is kept. Between logs the time decides, and within a second the order
in which such events occur in an attempt. `history.py` folds the result. It skips the merge while new events
come last or only repeat others, and must then arrive at the same record.

What it assumes. HTCondor gives all copies of an event the same second, and the logs have been dated alike.

How it can fail. Copies that are dated differently, as in a log that is read in the wrong zone, pass for two
events. If a log lacks the first of two like events in one second, its second is taken for the first. Where no
log orders two events of one second, their order is a guess.
"""

from collections.abc import Iterator, Sequence

import msgspec

from condor_ledger.events.model import (
    Aborted,
    CommonFiles,
    Event,
    Evicted,
    FileTransfer,
    Held,
    JobAdInformation,
    Other,
    Transfer,
)
from condor_ledger.record.observations import OBSERVATIONS, Acted

EventKind = tuple[int, int, int]
CopyKey = tuple[EventKind, int, int]  # kind, second, occurrence

_INPUT, _OUTPUT = -40, 40
_STARTS = [(_INPUT,), (14,), (1,)]
_SIGNS_OF_LIFE = [(3, 6, 8, 10, 11, 23, 33, _OUTPUT), (15,)]
_ENDINGS = [(21, 22), (24,), (2, 4, 5, 7), (12,), (13,), (9,)]


def _ranks(groups: Sequence[tuple[int, ...]]) -> dict[int, int]:
    return {number: rank for rank, group in enumerate([(0,), *groups]) for number in group}


# Only for events of one second that no file puts in order. An attempt can start and end within a
# second, or end and be followed by the next; whether one is running tells which.
_RANKS_WHILE_RUNNING = _ranks(_SIGNS_OF_LIFE + _ENDINGS + _STARTS)
_RANKS_WHILE_IDLE = _ranks([(12,), (13,), *_STARTS, *_SIGNS_OF_LIFE, *_ENDINGS[:3], (9,)])
_LAST_RANK = 99
_OBSERVATION_NUMBERS = frozenset(kind.number for kind in OBSERVATIONS)
_ENDS_RUNNING = frozenset({4, 5, 7, 9, 12, 24})


def kind_of(event: Event) -> EventKind:
    if type(event) is FileTransfer:
        return event.number, event.subproc, event.phase or 0
    if type(event) is CommonFiles:
        return event.number, event.subproc, event.event_number
    if type(event) is JobAdInformation:
        return event.number, event.subproc, -1 if event.trigger is None else event.trigger
    return event.event_number if type(event) is Other else event.number, event.subproc, 0


def copy_keys(sequence: Sequence[Event]) -> list[CopyKey]:
    seen: dict[tuple[EventKind, int], int] = {}
    keys = []
    for event in sequence:
        which = kind_of(event), event.time
        occurrence = seen[which] = seen.get(which, 0) + 1
        keys.append((*which, occurrence))
    return keys


def merge(
    trusted: Sequence[Sequence[Event]], untrusted: Sequence[Sequence[Event]] = ()
) -> Iterator[tuple[Event, bool]]:
    """Each event once, with whether a trusted log holds it. The order of the sequences has no effect."""
    copies: dict[CopyKey, list[Event]] = {}
    holders: dict[CopyKey, int] = {}
    vouched_for: set[CopyKey] = set()
    stacks = []
    for index, sequence in enumerate([*trusted, *untrusted]):
        keys = copy_keys(sequence)
        stacks.append(keys[::-1])
        if index < len(trusted):
            vouched_for.update(keys)
        for key, event in zip(keys, sequence, strict=True):
            holders[key] = holders.get(key, 0) + 1
            if index < len(trusted) or key not in vouched_for:
                copies.setdefault(key, []).append(event)

    with_actions = (stack for stack in stacks if stack and stack[0][0][0] in _OBSERVATION_NUMBERS)
    acting = {key for stack in with_actions for key in _up_to_an_action(stack)}

    def precedence(key: CopyKey) -> tuple[int, int, CopyKey]:
        return key[1], _LAST_RANK + 1 if key in acting else _rank(key[0], ranks), key

    ranks = _RANKS_WHILE_IDLE
    while stacks := [stack for stack in stacks if stack]:
        heads = [stack[-1] for stack in stacks]
        # An event is due when every file that holds it has nothing before it. If files disagree, none is.
        due = [key for key in heads if heads.count(key) == holders[key]] or heads
        key = due[0] if len(due) == 1 else min(due, key=precedence)
        # An action follows all else in its second, the start that prompted it too, but not its own effect.
        if acting and all(map(_ends_from_outside, copies[key])):
            key = min((other for other in due if other in acting and other[1] == key[1]), default=key)
        yield _unite(copies.pop(key)), key in vouched_for
        if key[0][0] == 1:
            ranks = _RANKS_WHILE_RUNNING
        elif key[0][0] in _ENDS_RUNNING:
            ranks = _RANKS_WHILE_IDLE
        for stack in stacks:
            while stack and stack[-1] not in copies:
                stack.pop()


def interleave(logged: list[Event], observations: list[Event]) -> list[Event]:
    """As `merge` does it, for one log and observations among which is no action."""
    merged: list[Event] = []
    position = 0
    for seen in observations:
        while position < len(logged) and (event := logged[position]).time <= seen.time:
            if event.time == seen.time and _rank(kind_of(event), _RANKS_WHILE_IDLE) == _LAST_RANK:
                break
            merged.append(event)
            position += 1
        merged.append(seen)
    return merged + logged[position:]


def _up_to_an_action(newest_first: list[CopyKey]) -> Iterator[CopyKey]:
    """Each action, and the observations of its second that came before it and would hold it back."""
    acted_at = None
    for key in newest_first:
        if key[0][0] == Acted.number:
            acted_at = key[1]
        if key[1] == acted_at:
            yield key


def _ends_from_outside(event: Event) -> bool:
    return isinstance(event, Held | Aborted) or (isinstance(event, Evicted) and not event.requeued)


def _rank(kind: EventKind, ranks: dict[int, int]) -> int:
    number, _, detail = kind
    if number == FileTransfer.number and detail <= Transfer.INPUT_FINISHED:
        number = _INPUT
    return ranks.get(number, _LAST_RANK)


def _unite(copies: list[Event]) -> Event:
    if copies.count(copies[0]) == len(copies):
        return copies[0]
    fullest, *others = sorted(copies, key=_fullest_first)
    filled = {}
    for name in fullest.__struct_fields__:
        value = getattr(fullest, name)
        for other in others:
            offered = getattr(other, name, None)
            if isinstance(value, dict) and isinstance(offered, dict):
                value = offered | value
            elif value is None:
                value = offered
        filled[name] = value
    return msgspec.structs.replace(fullest, **filled)


def _fullest_first(event: Event) -> tuple[int, bytes]:
    encoded = msgspec.msgpack.encode(event)
    return -len(encoded), encoded
