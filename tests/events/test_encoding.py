import pytest

from tests.events.reading import RECORDS, ad, as_json, as_xml, only_event, read, record

LOG = "".join(RECORDS)
XML_PROLOG = '<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n'


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(LOG.replace("\n", "\r\n"), id="crlf"),
        pytest.param(LOG.replace("\n", "\r\r\n"), id="crlf-twice"),
        pytest.param(LOG.replace("...\n", "...\r\n"), id="mixed-line-ends"),
        pytest.param("\ufeff".join(["", *RECORDS]), id="joined-files-with-boms"),
        pytest.param(LOG.encode().replace("ë".encode(), b"\xeb"), id="latin-1"),
        pytest.param("\n \n".join(["", *RECORDS, ""]), id="blank-lines"),
        pytest.param(f"Subject: help\n\nHi,\n\tmy log:\n\n{LOG}", id="mail"),
        pytest.param(LOG.rstrip(), id="no-final-newline"),
        pytest.param(f"{XML_PROLOG}{LOG}</classads>\n", id="xml-prolog"),
    ],
)
def test_a_log_that_was_passed_around_reads_like_the_original(data):
    parsed = read(data)
    assert (parsed.events, parsed.damage) == (read(LOG).events, [])
    assert len(parsed.events) == len(RECORDS)


def test_offsets_count_raw_bytes():
    first = "🙂\n" + record(8, "🙂")
    parsed = read((first + "junk\n" + record(8, "b")).encode())
    assert parsed.first_event_offset == 5
    assert [(d.offset, d.length) for d in parsed.damage] == [(len(first.encode()), 5)]


@pytest.mark.parametrize("log", [record(8, "a?b"), as_json(ad(8, Info="a?b")), as_xml(ad(8, Info="a?b"))])
def test_stray_bytes_do_not_cost_an_event(log):
    assert only_event(log.encode().replace(b"?", b"\xff")).text == "aÿb"


def test_a_stray_byte_spoils_no_utf_8_beside_it():
    assert only_event(record(8, "café ? 🙂").encode().replace(b"?", b"\x80")).text == "café € 🙂"
