"""Bytes of a history file, or of saved `condor_history` output, to events and damage."""

import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from condor_ledger.events.ad_text import AdText, read_ad_text
from condor_ledger.events.framing import FramingState, Layout, Splitter
from condor_ledger.events.history_ads import history_ad, of_lowered_ad
from condor_ledger.events.history_framing import DAMAGED_AD, TORN_AD, Framed, HistorySplitter
from condor_ledger.events.literals import Ad, ExpressionText, Tree, flatten, read_expression
from condor_ledger.events.model import AdKind, Damage, Event, HistoryAd, Value
from condor_ledger.events.parse import Parsed, ParserState
from condor_ledger.events.records import JUNK, TORN

OTHER_JOBS_BANNER = "ad whose banner names another job"

_BANNER_FIELDS = re.compile(
    r"(?:(?P<type>[A-Z_]+) |(?P<offset>Offset = -?\d+ ))?"
    r"ClusterId ?= ?(?P<cluster>-?\d{1,10}) ProcId ?= ?(?P<proc>-?\d{1,10}) (?P<run>RunInstanceId)?"
    r"(?:.* CurrentTime ?= ?(?P<time>\d{1,10}))?",
    re.ASCII,
)
_IN_WORDS_OF_ADS = {TORN: "torn ad", JUNK: "not an ad"}


def start_of_history(layout: Layout = Layout.UNKNOWN) -> ParserState:
    return ParserState(framing=FramingState(layout=layout))


def parse_history(
    data: bytes, *, offset: int, state: ParserState, final: bool, named: Sequence[str] = ()
) -> Parsed:
    """Like `parse`. `named` are the site's attributes, which are kept beside the fixed ones."""
    if state.framing.layout is Layout.STRUCTURED:
        return _parse_structured(data, offset, state.framing, final, tuple(named))
    splitter = HistorySplitter(data, offset, state.framing, final=final)
    events, first = _gather(_text_ads(splitter, tuple(named)), splitter, offset)
    if splitter.layout is Layout.STRUCTURED:
        passed = splitter.consumed
        parsed = _parse_structured(data[passed:], offset + passed, splitter.state, final, tuple(named))
        return replace(parsed, consumed=passed + parsed.consumed)
    return Parsed(
        events, [], splitter.damage, splitter.consumed, ParserState(framing=splitter.state), first, 0, 0
    )


_Read = tuple[int, int, HistoryAd | str | None]


def _gather(
    ads: Iterator[_Read], splitter: Splitter | HistorySplitter, offset: int
) -> tuple[list[Event], int | None]:
    """The events, and the file offset of the first."""
    events: list[Event] = []
    first = None
    for start, end, read in ads:
        if isinstance(read, str):
            splitter.reject(start, end, read)
        elif read is not None:
            first = first if events else offset + start
            events.append(read)
    return events, first


def _text_ads(splitter: HistorySplitter, named: tuple[str, ...]) -> Iterator[_Read]:
    for framed in splitter.ads():
        text = read_ad_text(framed.body)
        start = framed.start + text.start
        if text.start and not text.is_whole:
            yield framed.start, framed.end, DAMAGED_AD
        elif splitter.layout is Layout.ONE_AD and not text.is_whole:
            yield framed.start, framed.end, TORN_AD
        else:
            if text.start:
                yield framed.start, start, DAMAGED_AD
            yield start, framed.end, _read_framed(framed, text, named)


def _read_framed(framed: Framed, text: AdText, named: tuple[str, ...]) -> HistoryAd | str | None:
    if framed.banner is None:
        return of_lowered_ad(text.attributes, text.machine, named, None, None)
    if not (banner := _BANNER_FIELDS.match(framed.banner)):
        return DAMAGED_AD
    if banner["type"] not in (None, "EPOCH"):
        return None
    kind = AdKind.EPOCH if banner["type"] or banner["run"] else AdKind.FINAL
    written_at = int(banner["time"]) if banner["time"] else None
    read = of_lowered_ad(text.attributes, text.machine, named, kind, written_at)
    if isinstance(read, HistoryAd) and (read.cluster, read.proc) != (
        int(banner["cluster"]),
        int(banner["proc"]),
    ):
        return OTHER_JOBS_BANNER
    return read


def _parse_structured(
    data: bytes, offset: int, state: FramingState, final: bool, named: tuple[str, ...]
) -> Parsed:
    """JSON and XML are framed as they are in an event log."""
    splitter = Splitter(data, offset, replace(state, seen_record=True), final=final)
    ads = (
        (start, end, _read_tree(record, named) if isinstance(record, dict) else JUNK)
        for start, end, record in splitter.records()
    )
    events, first = _gather(ads, splitter, offset)
    damage = [Damage(d.offset, d.length, _IN_WORDS_OF_ADS.get(d.problem, d.problem)) for d in splitter.damage]
    after = ParserState(framing=replace(splitter.state, layout=Layout.STRUCTURED))
    return Parsed(events, [], damage, splitter.consumed, after, first, 0, 0)


def _read_tree(ad: Ad, named: tuple[str, ...]) -> HistoryAd | str | None:
    return history_ad({name: _leaf(value) for name, value in ad.items()}, named)


def _leaf(tree: Tree) -> Value:
    if isinstance(tree, ExpressionText):
        return read_expression(str(tree))
    return ExpressionText(flatten(tree)) if isinstance(tree, list | dict) else tree
