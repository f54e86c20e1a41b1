"""What must hold for any bytes. The fuzzer and the property tests both check it."""

import math
from collections.abc import Callable
from functools import partial
from zoneinfo import ZoneInfo

import msgspec

from condor_ledger.events.framing import Layout
from condor_ledger.events.history_parse import parse_history, start_of_history
from condor_ledger.events.history_signs import signs_of_history
from condor_ledger.events.model import LogEvent
from condor_ledger.events.parse import Parsed, ParserState, parse
from condor_ledger.events.timestamps import Clues
from condor_ledger.events.years import first_year

ZONE = ZoneInfo("Europe/Berlin")


def check(data: bytes, cuts: list[int]) -> None:
    first = first_year([data], zone=ZONE, modified_at=1_800_000_000, year=None)
    start = ParserState(year=first.year, clues=Clues(year_is_guess=first.is_guess))
    _check_parser(partial(parse, zone=ZONE, zone_is_guess=True), start, data, cuts)


def check_history(data: bytes, cuts: list[int], layout: Layout = Layout.UNKNOWN) -> Parsed:
    signs_of_history(data)
    return _check_parser(partial(parse_history, named=["Tier", "Args"]), start_of_history(layout), data, cuts)


def _check_parser(read: Callable[..., Parsed], start: ParserState, data: bytes, cuts: list[int]) -> Parsed:
    whole = read(data, offset=0, state=start, final=True)
    assert whole.consumed == len(data)

    stored = msgspec.msgpack.encode(whole.events)
    assert msgspec.msgpack.decode(stored, type=list[LogEvent]) == whole.events
    _check_numbers(msgspec.msgpack.decode(msgspec.msgpack.encode([whole.events, whole.headers])))
    for event in whole.events:
        assert all(-(2**31) <= part < 2**31 for part in (event.cluster, event.proc, event.subproc))
        assert 0 < event.time < 2**33
    position = 0
    for damage in whole.damage:
        assert position <= damage.offset < damage.offset + damage.length <= len(data)
        position = damage.offset + damage.length

    parts, offset, state = [], 0, start
    for end, final in [*((cut, False) for cut in sorted(cuts)), (len(data), True)]:
        parts.append(part := read(data[offset:end], offset=offset, state=state, final=final))
        offset += part.consumed
        state = msgspec.msgpack.decode(msgspec.msgpack.encode(part.state), type=ParserState)
    assert [event for part in parts for event in part.events] == whole.events
    assert [header for part in parts for header in part.headers] == whole.headers
    assert [damage for part in parts for damage in part.damage] == whole.damage
    return whole


def _check_numbers(value: object) -> None:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_numbers(item)
    elif isinstance(value, int):
        assert -(2**63) <= value < 2**63
    elif isinstance(value, float):
        assert math.isfinite(value)
