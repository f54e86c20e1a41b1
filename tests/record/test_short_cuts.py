"""Each short cut in folding gives what the plain way gives."""

import random

import pytest
from msgspec.structs import replace

from condor_ledger.events.model import AdKind, Guess, HistoryAd
from condor_ledger.record import history, identity, keys
from condor_ledger.record.history import history_of, history_with_identities
from condor_ledger.record.keys import inherit_keys, keyed
from condor_ledger.record.observations import Acted, Checked, LeftQueue, Observed
from condor_ledger.record.segments import Chain, EventChunk
from condor_ledger.record.time_index import TimeIndex
from tests.record.stories import life, soup
from tests.support.logtext import T0
from tests.support.record import events_of


def looks_at(chance, events, count):
    looks, began = [], events[0].time
    name = chance.choice([f"ap1#1.0#{began}"] * 3 + ["ap1#1.0", "ap2#1.0#5", None])
    for event in sorted(chance.choices(events, k=count), key=lambda event: event.time):
        head = 1, 0, 0, event.time + chance.choice((0, 0, 0, 1, 30, -1))
        queued_at = began - chance.choice([1] * 12 + [100, -5000])
        status = {"status": chance.choice((None, 1, 2, 5)), "status_since": event.time}
        seen = Observed(
            *head, queued_at=queued_at, attributes={"Owner": "alice", "GlobalJobId": name}, **status
        )
        others = [kind(*head, queued_at=queued_at) for kind in (Checked, Checked, LeftQueue, Acted)]
        looks.append(chance.choice([seen] * 12 + others))
    return looks


def dated(chance, events):
    dating = chance.choice([0, 0, Guess(0), Guess(0), Guess(0, year=True), Guess(0, or_later_by=3600), 3600])
    return [replace(event, dating=dating) if chance.random() < 0.9 else event for event in events]


def one_job(chance):
    story = soup(chance) if chance.random() < 0.3 else life(chance, ads=chance.random() < 0.5)
    events = dated(chance, events_of(story))
    events = events[chance.random() < 0.1 : chance.randint(2, len(events) + 2)] or events
    gaps = chance.choice([(), (), ((T0 + 5, T0 + 50),)])
    log = Chain("log", "alice", chance.random() < 0.9, is_global=True, gaps=gaps, first_at=T0)
    cut = chance.randrange(len(events))
    chunks = [EventChunk(log, 0, events[:cut]), EventChunk(log, chance.choice((0, 1, -1)), events[cut:])]
    looks = looks_at(chance, events, chance.randrange(4))
    chunks.insert(chance.randrange(3), EventChunk(Chain("queue:ap1", "condor", True), 0, looks))
    return [chunk for chunk in chunks if chunk.events], [log]


def test_the_usual_job_is_folded_as_any_other():
    taken = 0
    for seed in range(1000):
        chunks, global_logs = one_job(random.Random(seed))
        assert history_of(chunks, global_logs) == history_with_identities(chunks, global_logs)[0], seed
        taken += history._usual_history(chunks, global_logs) is not None
    assert 200 < taken < 800


def ad_of(chance, events, schedd):
    began, ended = events[0].time, events[-1].time
    created_at = began + chance.choice((0, 0, -1, 59, -61, 4000))
    name = chance.choice([f"{schedd}#1.0#{created_at}"] * 3 + [f"{schedd}#1.0", None])
    return HistoryAd(
        *(1, 0, 0, max(created_at, ended + chance.choice((0, 1, 70)))),
        kind=chance.choice(list(AdKind)),
        queued_at=chance.choice((created_at, began - 1, began - 9000)),
        created_at=created_at,
        attributes={"GlobalJobId": name},
        status=4,
    )


def jobs_of_one_id(chance, count):
    """Each is told by some of a trusted log, a copy, the queue and the history."""
    names = "log", "copy", "queue:ap1", "history"
    chains = [Chain(name, "alice", name != "copy" or chance.random() < 0.5) for name in names]
    chunks, start = [], T0
    for number in range(count):
        start += chance.choice((0, 1, 50, 900, 3600, 5000, 200_000))
        schedd = chance.choice(("ap1", "ap1", "ap2"))
        events = events_of(life(chance, "1.0", start, schedd, name=f"j{number}", ads=chance.random() < 0.5))
        told = (
            events,
            events[chance.random() < 0.2 :],
            looks_at(chance, events, 2),
            [ad_of(chance, events, schedd)],
        )
        chunks += [
            EventChunk(c, 0, own) for c, own in zip(chains, told, strict=True) if chance.random() < 0.6
        ]
    return [chunk for chunk in chunks if chunk.events]


def folded_twice(before, after):
    earlier, later = history_of(before).jobs, history_of(after).jobs
    inherit_keys(earlier, [])
    for attempt in (attempt for job in earlier for attempt in job.attempts[::2]):
        attempt.settled = True
    return earlier, later, inherit_keys(later, [*map(keyed, earlier)])


@pytest.mark.parametrize("count", [1, 12])
def test_jobs_of_one_id_are_told_apart_and_keep_their_keys_as_by_trying_every_pair(monkeypatch, count):
    for seed in range(120):
        chance = random.Random(seed)
        after, shift = jobs_of_one_id(chance, count), chance.choice((0, 0, 3600, -900))
        before = [
            EventChunk(chunk.chain, 0, [replace(event, time=event.time + shift) for event in chunk.events])
            if chunk.chain.log in ("log", "copy")
            else chunk
            for chunk in after
            if chance.random() < 0.8
        ]
        if not before:
            continue
        with monkeypatch.context() as plain:
            plain.setattr(identity, "FEW_JOBS", 1000)
            plain.setattr(keys, "FEW_JOBS", 1000)
            plain.setattr(keys, "_has_stayed", lambda old, job: False)
            expected = folded_twice(before, after)
        assert folded_twice(before, after) == expected, seed


def test_a_user_s_log_finds_its_jobs_among_many_that_no_trusted_log_has_as_by_trying_each(monkeypatch):
    for seed in range(60):
        chunks = [each for each in jobs_of_one_id(random.Random(seed), 20) if each.chain.log != "log"]
        for chunk in chunks:
            chunk.chain.trusted = chunk.chain.log != "copy"
        monkeypatch.setattr(identity, "FEW_JOBS", 1000)
        expected = history_of(chunks)
        monkeypatch.setattr(identity, "FEW_JOBS", 0)
        assert history_of(chunks) == expected, seed


def test_logs_that_hold_only_parts_of_jobs_are_placed_as_by_trying_each_job(monkeypatch):
    for seed in range(60):
        chance, chunks = random.Random(seed), []
        for number, chunk in enumerate(jobs_of_one_id(chance, 10)):
            if chunk.chain.log in ("log", "copy"):
                begins_at = chance.randrange(len(chunk.events))
                part = chunk.events[begins_at : begins_at + chance.choice((1, 3, 99))]
                chunks.append(EventChunk(Chain(f"log{number}", "alice", chance.random() < 0.7), 0, part))
            else:
                chunks.append(chunk)
        monkeypatch.setattr(identity, "FEW_JOBS", 1000)
        expected = history_of(chunks)
        monkeypatch.setattr(identity, "FEW_JOBS", 0)
        assert history_of(chunks) == expected, seed


def test_copies_of_many_jobs_are_dated_as_by_trying_every_pair(monkeypatch):
    moved = 0
    for seed in range(80):
        chance, start, events = random.Random(seed), T0, []
        for _ in range(6):
            start += chance.choice((7, 900, 3600, 200_000))
            events += events_of(life(chance, "1.0", start))
        chunks = []
        for name in ("log", "copy"):
            offset = chance.choice((0, 3600, -900))
            dating = chance.choice([Guess(offset)] * 3 + [0])
            read = [replace(e, time=e.time - offset * bool(dating), dating=dating) for e in events]
            begins_at = chance.choice((0, chance.randrange(12)))
            chunks.append(EventChunk(Chain(name, "alice", True), 0, read[begins_at:]))
        with monkeypatch.context() as plain:
            plain.setattr(history, "possible_copies", lambda segments: [segments])
            expected = history_of(chunks)
        assert history_of(chunks) == expected, seed
        moved += chunks[0].events[-1].time != chunks[1].events[-1].time and len(expected.jobs) == 6
    assert moved > 5


def test_the_index_finds_the_spans_that_touch_a_stretch():
    chance, index = random.Random(1), TimeIndex()

    def span():
        first = chance.randrange(-1000, 100_000)
        return first, first + chance.randrange(10 ** chance.randrange(6))

    spans = [span() for _ in range(300)]
    for number, each in enumerate(spans):
        index.add(number, *each)
    for since, until in [*spans, *((last, last) for _, last in spans)]:
        assert index.touching(since, until) == {
            n for n, (a, b) in enumerate(spans) if a <= until and since <= b
        }
