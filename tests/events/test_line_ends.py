"""HTCondor for Windows ends its lines with CRLF. A lone CR ends none."""

from datetime import UTC

import pytest

from condor_ledger.events.parse import ParserState, parse
from tests.support.logtext import JobLog
from tests.support.record import events_of


def read_bytewise(data):
    events, offset, state = [], 0, ParserState()
    for end in range(1, len(data) + 1):
        parsed = parse(data[offset:end], offset=offset, state=state, zone=UTC, final=end == len(data))
        events, offset, state = events + parsed.events, offset + parsed.consumed, parsed.state
    return events


@pytest.mark.parametrize("line_end", ["\r\n", "\r\r\n"])
def test_line_ends_are_read_wherever_the_file_is_cut(line_end):
    log = JobLog().submit().execute(1).terminated(2)
    assert read_bytewise(f"\n{log.text}".replace("\n", line_end).encode()) == events_of(log)


def test_a_cr_in_a_reason_ends_no_line():
    held = read_bytewise(JobLog().held(1, reason="a\r...\rb").text.encode())
    assert [event.code for event in held] == [1]
