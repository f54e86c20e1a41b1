"""Cutting a history into ads: its formats, damage, and jobs' own text."""

import random

import msgspec
import pytest

from condor_ledger.events.framing import Layout
from condor_ledger.events.history_parse import parse_history, start_of_history
from condor_ledger.events.history_signs import Signs, signs_of_history
from condor_ledger.events.model import AdKind, Damage
from fuzz.invariants import check_history
from tests.events.history_text import (
    QUEUED,
    SECRET,
    SMALL_SAMPLES,
    banner,
    body,
    epoch_ad,
    final_ad,
    history,
    json_ad,
    json_output,
    long_output,
    quoted,
    read,
)
from tests.events.reading import RECORDS
from tests.support.paths import RECORDINGS

MIB = 1 << 20


def outline(parsed):
    return [event.cluster for event in parsed.events], [each.problem for each in parsed.damage]


def checked(text, step=97):
    data = text.encode() if isinstance(text, str) else text
    return check_history(data, list(range(0, len(data), step)))


@pytest.mark.parametrize(
    "text",
    [
        history(1, 2).decode(),
        history(1, 2).decode().rstrip(),
        long_output(1, 2),
        json_output(1, 2),
        f"{json_ad(1, None)}\n{json_ad(2, None)}\n",
    ],
    ids=["history", "no last line end", "long", "json", "jsonl"],
)
@pytest.mark.parametrize("start", ["", "\ufeff"], ids=["plain", "bom"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_every_format_gives_the_same_ads(text, start, line_end):
    parsed = checked(start + text.replace("\n", line_end), step=1)
    assert (parsed.events, parsed.damage) == (checked(history(1, 2)).events, [])
    assert [(ad.time, ad.attributes["Args"]) for ad in parsed.events] == [
        (QUEUED + 101, "-n 3"),
        (QUEUED + 102, "-n 3"),
    ]


def test_json_tells_expressions_from_strings():
    (ad,) = read(
        json_ad(1, OnExitRemove="ExitCode =?= 0", RemoveReason="Why", Tier='{ "a" }'), named=["Tier"]
    ).events
    assert (ad.may_requeue, ad.remove_reason, ad.attributes["Tier"]) == (True, None, '{ "a" }')


def test_the_banner_gives_the_kind():
    untyped = epoch_ad(2, EpochWriteDate=None).replace("*** EPOCH ", "*** ")
    saved = read(body(4, JobStatus=2, EpochWriteDate=QUEUED + 7) + "\n").events
    ads = read(final_ad(1, EpochWriteDate=QUEUED) + untyped + epoch_ad(3, JobStatus=4)).events + saved
    assert [(ad.kind, ad.time - QUEUED) for ad in ads] == [
        (AdKind.FINAL, 101),
        (AdKind.EPOCH, 50),
        (AdKind.EPOCH, 50),
        (AdKind.EPOCH, 7),
    ]


def test_a_job_s_own_write_date_gives_way_to_the_shadow_s():
    (ad,) = read(f"EpochWriteDate = {QUEUED}\n" + epoch_ad(1)).events
    assert ad.time == QUEUED + 50


def test_a_torn_last_ad_waits_for_its_banner():
    first, second = history(1), history(2)
    for length in range(1, second.index(b'"alice" Completion')):
        waiting = read(first + second[:length], final=False)
        assert (outline(waiting), waiting.consumed) == (([1], []), len(first))
        assert read(first + second[:length]).damage == [
            Damage(len(first), length, "ad with no banner or blank line after it")
        ]


def test_the_file_of_one_job_needs_no_banner_but_must_be_whole():
    assert outline(read(body(1), layout=Layout.ONE_AD)) == ([1], [])
    for torn in (body(1)[:-3], body(1, Requirements=None)):
        assert outline(read(torn, layout=Layout.ONE_AD)) == ([], ["ad with no banner or blank line after it"])
    assert read(body(1)).events == []


@pytest.mark.parametrize("folder", ["endings-23.9", "late-event-log"])
def test_an_ad_that_is_torn_anywhere_costs_only_itself(folder):
    data = (RECORDINGS / "history" / folder / "history").read_bytes()
    second = data.index(b"\n", data.index(b"\n***") + 1) + 1
    expected = read(data[second:]).events
    for length in range(100, data.index(b"\n***"), 7):
        parsed = read(data[:length] + data[second:])
        assert (parsed.events, [each.offset for each in parsed.damage]) == (expected, [0]), length


@pytest.mark.parametrize(
    "damaged",
    [
        final_ad(2).replace("JobPrio = 0", "\0\0\0\0"),
        final_ad(2).replace('"/home/alice"', '"/home/alice'),
        final_ad(2).replace("*** Offset", "*x* Offset"),
        final_ad(2)[100:],
        body(2),
        "some words\n",
        "\0" * 300,
        banner(2),
    ],
    ids=["nuls", "open string", "bad banner", "no start", "no banner", "junk", "hole", "banner alone"],
)
def test_damage_is_reported_and_spares_its_neighbours(damaged):
    parsed = checked(final_ad(1) + damaged + final_ad(3))
    assert outline(parsed) == ([1, 3], ["damaged ad"])
    assert parsed.damage[0].offset == len(final_ad(1))


def test_a_torn_json_ad_spares_its_neighbours():
    text = f"[\n{json_ad(1)}\n,\n{json_ad(2)[:150]}\n,\n{json_ad(3)}\n]\n"
    assert outline(checked(text)) == ([1, 3], ["torn ad"])


def test_the_banner_must_agree_with_the_ad():
    assert outline(read(body(1) + banner(2))) == ([], ["ad whose banner names another job"])


@pytest.mark.parametrize(
    ("before", "large", "after"),
    [
        (final_ad(1), final_ad(2, Environment=quoted("x" * 3 * MIB)), final_ad(3)),
        (
            final_ad(1),
            final_ad(2, Args=quoted("x" * 3 * MIB), Chirp=f"'\n{history(8, 9).decode()}'"),
            final_ad(3),
        ),
        (long_output(1), body(2, Environment=quoted("x" * 3 * MIB)) + "\n", long_output(3)),
        (f"[\n{json_ad(1)}\n,\n", json_ad(2, Environment=quoted("x" * 3 * MIB)) + "\n,\n", json_ad(3)),
    ],
    ids=["history", "with a quoted name", "long", "json"],
)
def test_an_ad_over_1_mib_is_skipped_in_bounded_memory(before, large, after):
    data = (before + large + after).encode()
    whole = checked(data, step=300_001)
    assert outline(whole)[0] == [1, 3]
    assert [(each.offset, each.length, each.problem[-10:]) for each in whole.damage] == [
        (len(before), len(large), "over 1 MiB")
    ]
    offset, state = 0, start_of_history()
    for end in range(0, len(data), 100_000):
        parsed = parse_history(data[offset:end], offset=offset, state=state, final=False)
        offset, state = offset + parsed.consumed, parsed.state
        assert end - offset < 1.1 * MIB


@pytest.mark.parametrize(
    "text",
    [
        "a\nExitSignal = 9\nb",
        'a"\nExitSignal = 9\nb = "',
        "a\n\n" + long_output(9),
        "a\n" + banner(1) + final_ad(9),
        "a\n***\n" + body(9) + "*** ClusterId = 9 ProcId = 0 Owner = ",
        "a\n" + RECORDS[0],
        "C:\\dir\\",
        "a\nExitSignal = 9\nC:\\",
        "sh -c 'echo '",
    ],
    ids=range(9),
)
def test_a_string_is_only_a_string(text):
    data = (final_ad(1, Args=quoted(text), HoldReason=quoted(text)) + final_ad(2)).encode()
    parsed = checked(data, step=13)
    assert outline(parsed) == ([1, 2], [])
    assert (parsed.events[0].hold_reason, parsed.events[0].exit_signal) == (text, None)
    assert signs_of_history(data) is Signs.HISTORY


@pytest.mark.parametrize("before", ["1", '"one\ntwo\\"'])
@pytest.mark.parametrize(
    "name", ['a"b\nExitSignal = 9\nc', 'a"\n' + banner(1) + final_ad(9), "\n" + body(1)], ids=range(3)
)
def test_a_quoted_name_with_line_breaks_costs_the_job_its_own_ad(before, name):
    """HTCondor 23.9 writes these for `condor_chirp set_job_attr_delayed`."""
    text = final_ad(1, ChirpA=before, ChirpB=f"'{name}'") + final_ad(2)
    assert outline(checked(text, step=13)) == ([2], ["damaged ad"])


@pytest.mark.parametrize(
    ("text", "signs"),
    [
        (epoch_ad(1, "SPAWN"), Signs.HISTORY),
        (final_ad(1, Environment=quoted("x" * 99_000))[: 64 << 10], Signs.HISTORY),
        (final_ad(1, StarterExitStatus=0) + final_ad(2), Signs.HISTORY),
        (long_output(1), Signs.SAVED_OUTPUT),
        (json_output(1), Signs.SAVED_OUTPUT),
        (long_output(1, 2) + body(3, JobStatus=1) + "\n", Signs.SAVED_OUTPUT),
        (body(1), Signs.FIRST_AD),
        ("[\n]\n", Signs.FIRST_AD),
        ("executable = /bin/true\n\nqueue\n", None),
        ('{"Owner": "alice", "EventTypeNumber": 28}\n', None),
        ('Owner = "alice"\n...\n' + RECORDS[0], None),
    ],
    ids=range(11),
)
def test_a_history_is_known_by_its_content(text, signs):
    assert signs_of_history(text.encode()) is signs


NOISE = [
    "\n",
    "\r\n",
    "\0",
    '"',
    "'",
    '\\"',
    " = ",
    "***",
    "{",
    "[",
    "\ufeff",
    "é",
    "1e999",
    "\\ud800",
    banner(1),
]


@pytest.mark.parametrize("seed", range(8))
def test_any_bytes_in_any_chunks_give_one_result_and_never_the_environment(seed):
    chance = random.Random(seed)
    for _ in range(150):
        data = "".join(chance.choices(SMALL_SAMPLES, k=chance.randint(1, 3))).encode()
        data = data.replace(b"Err = ", chance.choice([b"Err = ", b"Tier = "]))
        for _ in range(chance.randrange(4)):  # writes that were cut short
            at = chance.randrange(len(data))
            data = data[:at] + chance.choice(SMALL_SAMPLES).encode()
        layout, cuts = chance.choice([*Layout]), chance.choices(range(len(data)), k=6)
        assert SECRET.encode() not in msgspec.msgpack.encode(check_history(data, cuts, layout))
        for _ in range(chance.randint(1, 6)):
            at = chance.randrange(len(data) + 1)
            data = data[:at] + chance.choice(NOISE).encode() + data[at + chance.choice([0, 1, 30]) :]
        check_history(data, chance.choices(range(len(data)), k=6), layout)
