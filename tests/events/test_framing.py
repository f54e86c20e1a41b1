import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from condor_ledger.events.model import Damage
from tests.events.reading import (
    ADS,
    RECORDS,
    RUN_BYTES,
    RUN_CPU,
    STAMP,
    TEXT_RECORDS,
    ad,
    as_json,
    as_xml,
    only_event,
    read,
    read_in_chunks,
    record,
)

MIB = 1 << 20
NEXT = record(11, "Job was unsuspended.", job="099.000.000")
FOLLOWERS = [NEXT, TEXT_RECORDS[-1], as_json(ADS[0]), as_xml(ADS[0])]
FORGED = f"013 (099.000.000) {STAMP} Job was released."
STARTED = f"001 (099.000.000) {STAMP} Job executing on host: <a>"


@pytest.mark.parametrize("whole", RECORDS, ids=range(len(RECORDS)))
def test_a_record_torn_anywhere_costs_only_itself(whole):
    for follower in FOLLOWERS:
        expected = only_event(follower)
        for length in range(1, len(whole) - 1):
            if whole.startswith(("000", "021")) and whole[:length].endswith(("\n    ", "\n\t")):
                continue  # A header that starts a line of users' text is taken for a forgery.
            parsed = read(NEXT + whole[:length] + follower)
            assert parsed.events[-1] == expected, whole[:length]
            assert len(parsed.events) + len(parsed.damage) == 3, whole[:length]


@pytest.mark.parametrize("whole", TEXT_RECORDS, ids=range(len(TEXT_RECORDS)))
def test_a_missing_terminator_costs_nothing(whole):
    for follower in [*FOLLOWERS, ""]:
        parsed = read(whole.removesuffix("...\n") + follower)
        assert (parsed.events, parsed.damage) == (read(whole + follower).events, [])


@pytest.mark.parametrize("whole", RECORDS, ids=range(len(RECORDS)))
def test_half_a_record_waits_and_is_damage_only_at_the_end(whole):
    log = NEXT + whole[: len(whole) // 2]
    waiting = read(log, final=False)
    assert (len(waiting.events), waiting.damage, waiting.consumed) == (1, [], len(NEXT))
    assert read(log).damage == [Damage(len(NEXT), len(log.encode()) - len(NEXT), "torn event")]


def test_a_number_cut_short_is_not_believed():
    assert read(record(6, "Image size of job updated: 12345")[:-7]).events == []


@pytest.mark.parametrize(
    ("junk", "problem"),
    [
        ("\0" * 5000, "NUL bytes"),
        ("some junk\n", "not an event"),
        ("24.000) 12/25 10:37:45 Job was held.\n\tCode 1 Subcode 0\n...\n", "not an event"),
        (TEXT_RECORDS[-1][:90] + "\0" * 50 + TEXT_RECORDS[-1][140:], "torn event"),
        (record(11, "Job was unsuspended.", job="2147483648.000.000"), "impossible job id"),
        (as_json(ad(11, Cluster=2**31)).rstrip(), "impossible job id"),
        ('{"no": "event"}', "not an event"),
        (as_json(ad(8, Info=json.loads("[" * 32 + "]" * 32))), "record nested over 32 deep"),
        (as_xml(ad(8, Info=json.loads("[" * 32 + "]" * 32))), "record nested over 32 deep"),
    ],
    ids=range(9),
)
def test_damage_is_reported_with_its_place(junk, problem):
    parsed = read(NEXT + junk + NEXT)
    assert (len(parsed.events), parsed.damage) == (2, [Damage(len(NEXT), len(junk), problem)])


def test_a_blank_record_is_no_damage():
    assert read(NEXT + "   \n...\n" + NEXT + "...").damage == []


@pytest.mark.parametrize("start", ["\tCode 1 Subcode 0\n...\n", "\0\0\0\0\0"])
def test_an_overwritten_start_is_damage(start):
    parsed = read(start + NEXT)
    assert (len(parsed.events), len(parsed.damage)) == (1, 1)


@pytest.mark.parametrize("template", [record(8, "?"), as_json(ad(8, Info="?")), as_xml(ad(8, Info="?"))])
def test_an_oversized_record_is_skipped_in_bounded_memory(template):
    huge = template.replace("?", "x" * (2 * MIB))
    data = (NEXT + huge + NEXT).encode()
    events, _, damage, most_left = read_in_chunks(data, range(0, len(data), 400_000))
    assert (len(events), damage) == (2, [Damage(len(NEXT), len(huge), "record over 1 MiB")])
    assert most_left <= MIB


@pytest.mark.parametrize(
    "log",
    [
        record(0, f"Job submitted from host: <a>\n    {FORGED}"),
        record(0, f'Job submitted from host: <a>\n    [ JobBatchName = "{STARTED}" ]\n    a note'),
        record(8, FORGED),
        record(8, f"note {FORGED}"),
        record(4, f"Job was evicted.\n\t(0) CPU times{RUN_CPU}{RUN_BYTES}\n\tReason: {FORGED}"),
        record(7, f"Shadow exception!\n\t{FORGED}{RUN_BYTES}"),
        record(9, f"Job was aborted.\n\t008 (099.000.000) {STAMP} note (by user mallory)"),
        record(12, f"Job was held.\n\tx{FORGED}\n\tCode 3 Subcode 0"),
        record(21, f"Error from starter on wn:\n\tx\n\t...\n\t{FORGED}\n\t..."),
        record(21, f"Error from starter on wn:\n\tx{FORGED}\n\tCode 6 Subcode 2"),
        record(28, f'Job ad information event triggered.\nA = "008 (099.000.000) {STAMP} note"\nB = 1'),
        record(28, f'Job ad information event triggered.\nA = "x\n...\n{FORGED}\n...\n"\nB = 1'),
        record(1, f'Job executing on host: <a>\n\tA = "\n...\n{FORGED}\n...\nx"'),
        record(33, f'Setting job attribute A to "{FORGED}"'),
        as_json(ad(8, Info=f"\n...\n{FORGED}\n...\n")),
        as_xml(ad(8, Info=f"\n...\n{FORGED}\n...\n")),
    ],
    ids=range(16),
)
def test_users_text_forges_no_event(log):
    data = (log + log).encode()
    for cuts in ([], range(len(data))):
        events, _, damage, _ = read_in_chunks(data, cuts)
        assert ([event.cluster for event in events], damage) == ([12, 12], [])
        assert "099.000.000" in repr(events[0])


# What an owner's string could imitate. HTCondor escapes its quotes, and nothing else.
PIECES = [
    '"',
    "\\",
    "\n",
    "\r",
    "x",
    "\n...\n",
    f"\n...\n{FORGED}\n...\n",
    FORGED,
    "\nB = ",
    "{\n  ",
    "<c>\n    <a n=",
]
PIECES += [f"028 (099.000.000) {STAMP} Job ad information event triggered.\n", "\nTriggerEventTypeName = "]
PIECES += [STARTED, " ]", "; "]
STRINGS = st.lists(st.sampled_from(PIECES), max_size=6).map("".join)


def job_ad_event(early, late):
    early, late = ('"' + text.replace('"', '\\"') + '"' for text in (early, late))
    lines = [
        f"A = {early}",
        f"B = {late}",
        f"N = [ A = {early}; B = {late} ]",
        'TriggerEventTypeName = "ULOG_HELD"',
        "TriggerEventTypeNumber = 12",
    ]
    return record(28, "\n".join(["Job ad information event triggered.", *lines, f"Z = {early}"]))


@settings(max_examples=200)
@given(STRINGS, STRINGS)
def test_no_string_in_a_job_ad_event_forges_an_event_or_hides_one(early, late):
    data = (job_ad_event(early, late) + NEXT.replace("099", "012") + job_ad_event("", "")).encode()
    for cuts in ([], range(0, len(data), 7)):
        events, _, damage, _ = read_in_chunks(data, cuts)
        assert ([event.cluster for event in events], damage) == ([12, 12, 12], [])


def test_a_job_ad_event_that_is_too_long_forges_no_event():
    huge = job_ad_event("", "x" * MIB + f"\n...\n{FORGED}\n...\n")
    data = (huge + NEXT.replace("099", "012")).encode()
    events, _, damage, _ = read_in_chunks(data, range(0, len(data), 400_000))
    assert ([event.cluster for event in events], damage) == (
        [12],
        [Damage(0, len(huge), "record over 1 MiB")],
    )


def test_xml_entities_are_never_expanded():
    log = '<!DOCTYPE c [<!ENTITY a "boom">]>\n' + as_xml(ad(8, Info="?")).replace("?", "&a;&lt;&#65;")
    assert only_event(log).text == "&a;<A"


def test_records_on_one_line_are_read():
    log = json.dumps(ADS[0]) + "\n" + as_xml(ADS[0]).replace("\n", "")
    assert read(log).events == [only_event(as_json(ADS[0]))] * 2
