"""The record is a function of what the logs hold, and of nothing else.

CONDOR_LEDGER_TEST_EXAMPLES sets how many examples each property gets.
"""

import asyncio
import os
import random
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from condor_ledger.ingest import rebuild
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.record.observations import Acted, LeftQueue, Observed
from condor_ledger.store.database import open_database
from condor_ledger.tail.model import Gap, Source
from condor_ledger.tail.read_all import read_to_end
from condor_ledger.tail.trust import Trust
from tests.record.feeding import File, at_once, feed, in_pieces, keep_up
from tests.record.stories import life, soup
from tests.support.logtext import T0
from tests.support.paths import RECORDINGS
from tests.support.record import counted_endings, events_of, import_into, select, whole_record

pytestmark = pytest.mark.slow

EXAMPLES = int(os.environ.get("CONDOR_LEDGER_TEST_EXAMPLES", "30"))
IN_NODES_LOG = {0, 1, 2, 4, 5, 7, 9, 10, 11, 12, 13, 16, 24}


def seeded(examples=EXAMPLES):
    """A smaller seed makes no smaller example, so nothing is shrunk."""
    chosen = settings(max_examples=max(2, examples), phases=[Phase.generate])
    return lambda test: chosen(given(seed=st.integers(0, 2**32))(test))


@contextmanager
def scene(seed):
    with TemporaryDirectory() as directory:
        yield random.Random(seed), Path(directory)


def record_of(database, keys=False):
    """In an order of its own, as two jobs of one id can first be seen in the same second."""
    return sorted(whole_record(database, keys), key=repr)


def pool_logs(chance, wraps=True):
    """One log for each of two schedds. Both use the same ids at about the same time, and again days later."""
    logs = []
    for number in range(1, chance.randint(1, 2) + 1):
        events, ads = [], chance.random() < 0.5
        for day in range(0, chance.choice((1, 1, 4)) if wraps else 1, 3):
            for job_id in ("1.0", "2.0")[: chance.randint(1, 2)]:
                start, name = T0 + day * 86400 + chance.randrange(60), f"s{number}d{day}"
                story = life(chance, job_id, start, f"ap{number}", f"192.0.2.{number}", name, ads=ads)
                events += events_of(story)
        logs.append(File(f"/ap{number}/EventLog", sorted(events, key=lambda e: e.time), is_global=True))
    return logs


def copy_of(chance, file, name):
    """All of a log, its beginning, its end from some second on, or what a DAG's nodes log gets of it."""
    events, cut = file.events, chance.choice(file.events).time
    parts = [
        events,
        [event for event in events if event.number != 28],
        [event for event in events if event.number in IN_NODES_LOG],
        events[: chance.randint(1, len(events))],
        [event for event in events if event.time >= cut],
    ]
    return File(f"/home/{name}", chance.choice(parts) or events)


def rotated(chance, file, lose=False):
    cuts = sorted({0, len(file.events), *(chance.randrange(len(file.events)) for _ in range(3))})
    files = [
        File(file.log, file.events[start:end], rank, is_global=True)
        for rank, (start, end) in enumerate(pairwise(cuts))
    ]
    if lose and len(files) > 2:
        del files[1]
        files[1].gaps = (Gap(files[0].events[-1].time, files[1].events[0].time, True, "lost"),)
    return files


def queue_of(chance, file):
    events = []
    for seen in sorted(chance.choices(file.events, k=3), key=lambda event: event.time):
        head, queued_at = (seen.cluster, seen.proc, 0, seen.time + chance.randrange(30)), file.events[0].time
        status = {"status": chance.choice((None, 1, 2, 5)), "status_since": seen.time}
        observed = Observed(*head, queued_at=queued_at, attributes={"Owner": "alice"}, **status)
        others = LeftQueue(*head, queued_at=queued_at), Acted(*head, queued_at=queued_at, explanation="rule")
        events.append(chance.choice([observed, observed, *others]))
    return File("queue:ap1", events, owner="condor", schedd="ap1")


def any_files(chance):
    if chance.random() < 0.5:
        originals = pool_logs(chance)
    else:
        originals = [File(f"/soup{n}", events_of(soup(chance))) for n in range(chance.randint(1, 3))]
    files = []
    for original in originals:
        files += rotated(chance, original, chance.random() < 0.3) if chance.random() < 0.4 else [original]
    for number in range(chance.randint(0, 2)):
        files.append(copy_of(chance, chance.choice(originals), f"copy{number}"))
        if chance.random() < 0.4:
            files[-1].trusted, files[-1].owner = False, chance.choice(("alice", "alice", "bob"))
    return [*files, queue_of(chance, originals[0])] if chance.random() < 0.3 else files


@seeded(2 * EXAMPLES)
def test_batches_their_order_restarts_and_a_rebuild_change_nothing(seed):
    """Pieces go through `History.extend` where they can; the expected record is folded from the start."""
    with scene(seed) as (chance, folder):
        files, daemon = any_files(chance), chance.random() < 0.5
        expected = record_of(feed(folder / "once", at_once(files), daemon))
        pieces = feed(folder / "pieces", in_pieces(chance, files), daemon)
        assert record_of(pieces) == expected
        before = record_of(pieces, keys=True), counted_endings(pieces)
        keep_up(pieces, rebuild.rebuild)
        assert (record_of(pieces, keys=True), counted_endings(pieces)) == before


@seeded()
def test_rotation_and_copies_add_nothing(seed):
    with scene(seed) as (chance, folder):
        originals = pool_logs(chance)[:1]
        files = rotated(chance, originals[0])
        files += [copy_of(chance, originals[0], number) for number in range(chance.randint(1, 3))]
        expected = record_of(feed(folder / "alone", at_once(originals)))
        assert record_of(feed(folder / "copied", in_pieces(chance, files))) == expected


@seeded()
def test_forgetting_a_source_equals_never_having_read_it(seed):
    with scene(seed) as (chance, folder):
        files = any_files(chance)
        for file in files:  # forget also drops the queue's word that a forgotten job has left
            file.events = [event for event in file.events if not isinstance(event, LeftQueue)]
        files = [file for file in files if file.events]
        unwanted = chance.choice(files).log
        keep_up(feed(folder / "all", in_pieces(chance, files)), rebuild.forget, unwanted)
        rest = feed(folder / "rest", at_once([file for file in files if file.log != unwanted]))
        assert record_of(folder / "all") == record_of(rest)


@seeded()
def test_a_key_stays_with_its_job_and_its_attempt(seed):
    """Without wraps: while the end of a job is unread, a later job of its id can pass for more of it."""
    given_out = {}

    async def note_keys(pipeline):
        sql = "SELECT attempt_key, job_key, schedd, opened_at, started_at FROM attempt_rows"
        for attempt_key, *first_sight in await pipeline.database.query(sql):
            given_out.setdefault(attempt_key, first_sight)

    with scene(seed) as (chance, folder):
        files = pool_logs(chance, wraps=False)
        for file in files[:]:  # its second half alone, from a schedd that is known by its configured name
            file.schedd = file.log.split("/")[1]
            half = file.events[len(file.events) // 2].time
            end = [event for event in file.events if event.time >= half]
            files.append(File(f"{file.log}.end", end, schedd=file.schedd))
        database = feed(folder / "db", in_pieces(chance, files), after_each=note_keys)
        merged = {row["job_key"]: row["merged_into"] for row in select(database, "SELECT * FROM merged_jobs")}
        jobs = {row["job_key"]: row for row in select(database, "SELECT * FROM jobs")}
        attempts = {row["attempt_key"]: row for row in select(database, "SELECT * FROM attempt_rows")}
        for attempt_key, (job_key, schedd, opened_at, started_at) in given_out.items():
            assert jobs[merged.get(job_key, job_key)]["schedd"] == schedd
            # Without its 001, what passed for an attempt can prove to be a trailing event of another.
            if not started_at or job_key in merged:
                continue
            if attempt := attempts.get(attempt_key):
                assert attempt["opened_at"] <= opened_at <= attempt["last_seen_at"]
            else:  # two attempts proved to be one, which keeps the key of its earlier part
                (heir,) = (
                    key
                    for key, row in attempts.items()
                    if (row["job_key"], row["started_at"]) == (job_key, started_at)
                )
                assert given_out[heir][2] < opened_at


@seeded()
def test_the_daemon_counts_each_ending_once(seed):
    with scene(seed) as (chance, folder):
        files = pool_logs(chance)
        files += [File(f"{file.log}.copy", file.events) for file in files if chance.random() < 0.7]

        async def sometimes_settle(pipeline):
            await pipeline.settle(lambda history: history.jobs[-1].last_seen_at + chance.choice((0, 99)))

        database = feed(folder / "db", in_pieces(chance, files), daemon=True, after_each=sometimes_settle)
        assert counted_endings(database).total() == len(select(database, "SELECT 1 FROM attempts"))


@pytest.mark.parametrize("recording", ["lifecycle", "scenarios", "parallel", "black-hole"])
@seeded(EXAMPLES // 15)
def test_recordings_read_as_they_grow_by_any_bytes(recording, seed):
    async def read_on(path, source, batch_bytes):
        async with open_database(path, "import", scratch=True) as database:
            pipeline = await Pipeline.open(database)
            known = pipeline.catalog.positions()
            for batch in read_to_end([source], known, Trust(), batch_bytes=batch_bytes):
                await pipeline.ingest([batch])
            await pipeline.fold_stale()

    with scene(seed) as (chance, folder):
        logs = sorted(path for path in (RECORDINGS / recording).iterdir() if path.suffix != ".tsv")
        contents = {folder / path.name: path.read_bytes() for path in logs}
        for path in chance.sample(list(contents) * 2, 2 * len(contents)):
            data = contents[path]
            if not path.exists():  # an import takes the file's end for the end of its last record
                ends = [at + 5 for at in range(len(data)) if data.startswith(b"\n...\n", at)]
                data = data[: chance.choice(ends or [len(data)])]
            path.write_bytes(data)
            source = Source(str(path), trusted=True)
            asyncio.run(read_on(folder / "pieces.db", source, chance.randint(100, 5000)))
        import_into(folder / "once.db", *contents)
        assert record_of(folder / "pieces.db") == record_of(folder / "once.db")
