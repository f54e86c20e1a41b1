import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from condor_ledger.events.model import Generic, Header
from condor_ledger.events.parse import looks_like_event_log
from fuzz.invariants import check
from tests.events.reading import HEAD, HEADER, RECORDS, ad, as_json, as_xml, read, record

HEADER_AD = {"Info": HEADER, "EventTime": "2024-03-05T10:00:00", "EventTypeNumber": 8}
HEADERS = [
    record(8, HEADER, "03/05 10:00:00", "-01.-01.-01"),
    record(8, HEADER, job="000.000.000"),
    as_json(HEADER_AD),
    as_xml(HEADER_AD),
]
NOISE = ["\n", "\r", "\0", "...", "...\n", "{", "<c>", '"', 'A = "', "junk " * 60, "\ufeff", "🙂"]

records = st.sampled_from(RECORDS + HEADERS)
fragments = st.builds(
    lambda text, a, b: text[a:][:b], records, st.integers(0, 60) | st.just(0), st.integers(0, 300)
)
logs = st.lists(records | fragments | st.sampled_from(NOISE), max_size=8).map("".join)


@pytest.mark.parametrize("header", HEADERS)
def test_a_header_is_no_event(header):
    parsed = read(header + RECORDS[0])
    assert parsed.headers == [Header(HEAD[3], 1709632800, "ap.1.2", 4, 900, 70, 5)]
    assert (len(parsed.events), parsed.first_event_offset) == (1, len(header))


@pytest.mark.parametrize("log", [record(8, HEADER), as_json(ad(8, Info=HEADER))])
def test_a_job_s_note_is_no_header(log):
    parsed = read(log)
    assert (parsed.headers, parsed.events) == ([], [Generic(*HEAD, text=HEADER.strip())])


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(logs, st.booleans(), st.data())
def test_the_result_does_not_depend_on_chunks_or_restarts(log, crlf, data):
    raw = (log.replace("\n", "\r\n") if crlf else log).encode()
    check(raw, data.draw(st.lists(st.integers(0, len(raw)), max_size=20)))


def test_reading_byte_by_byte_gives_the_same_result():
    raw = "".join(HEADERS + RECORDS + [text[:70] for text in RECORDS] + NOISE).encode()
    check(raw, list(range(len(raw))))


@pytest.mark.parametrize("log", [*HEADERS, *RECORDS[-5:], f"Hi,\nmy log:\n{RECORDS[0]}{RECORDS[1][:30]}"])
def test_logs_are_recognised(log):
    assert looks_like_event_log(log.encode())


@pytest.mark.parametrize(
    "head",
    [
        b"",
        b"executable = a\nqueue\n",
        b'{"Cluster": 1}',
        b"<c></c>",
        b"12/25/24 10:00:00 (pid:1) Starting\n",
        gzip.compress("".join(RECORDS).encode(), mtime=0),
    ],
    ids=range(6),
)
def test_other_files_are_not(head):
    assert not looks_like_event_log(head)
