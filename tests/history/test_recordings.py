"""The history files of real pools, against the event logs of the same jobs."""

import itertools
import random
from collections import defaultdict
from datetime import UTC

import pytest
from msgspec.structs import replace

from condor_ledger.events.model import HistoryAd
from condor_ledger.events.parse import ParserState, parse
from condor_ledger.record.history import history_of, history_with_identities
from condor_ledger.record.segments import Chain, EventChunk, job_number
from condor_ledger.record.single_runs import job_of_single_run
from condor_ledger.record.witness import Witness
from tests.events.history_text import read
from tests.support.ledger import ledger
from tests.support.paths import RECORDINGS, SHARED_LOGS, needs_shared_logs
from tests.support.record import import_into, select, whole_record

ENDINGS, LATE = RECORDINGS / "history" / "endings-23.9", RECORDINGS / "history" / "late-event-log"
FOLDERS = [
    pytest.param(ENDINGS, id=ENDINGS.name),
    pytest.param(LATE, id=LATE.name),
    *(
        pytest.param(SHARED_LOGS / "pool25" / name, id=name, marks=[needs_shared_logs, pytest.mark.slow])
        for name in ("faults", "sweep-and-dags")
    ),
]
FILES = ("EventLog", "history", "epoch_history")
TOLD = ("host", "slot", "executed", "outcome", "cause", "result", "exit_signal")


def imported(database, folder, *names):
    for name in names:
        import_into(database, folder / name, year=2026)
    return database


def attempts_in(database):
    found = defaultdict(list)
    for row in select(database, "SELECT * FROM attempt_rows ORDER BY attempt"):
        found[row["job_id"]].append(row)
    return found


def told(attempts):
    return [[attempt[name] for name in TOLD] for attempt in attempts]


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_history_alone_gives_the_event_log_s_attempts(tmp_path, folder):
    logged = attempts_in(imported(tmp_path / "log", folder, "EventLog"))
    from_ads = attempts_in(imported(tmp_path / "ads", folder, "history", "epoch_history"))
    ended = {job: attempts for job, attempts in logged.items() if attempts[-1]["ended_at"]}
    assert ended
    for job, attempts in ended.items():
        assert told(from_ads[job]) == told(attempts), job
        for by_log, by_ad in zip(attempts, from_ads[job], strict=True):
            assert abs((by_ad["started_at"] or 0) - (by_log["started_at"] or 0)) <= 1


@pytest.mark.parametrize("folder", FOLDERS)
def test_merging_in_any_order_doubles_nothing_and_the_log_s_word_wins(tmp_path, folder):
    orders = list(itertools.permutations(FILES))
    databases = [imported(tmp_path / str(n), folder, *order) for n, order in enumerate(orders)]
    record = whole_record(databases[0])
    assert all(whole_record(database) == record for database in databases[1:])
    merged, logged = attempts_in(databases[0]), attempts_in(imported(tmp_path / "log", folder, "EventLog"))
    from_ads = attempts_in(imported(tmp_path / "ads", folder, "history", "epoch_history"))
    assert {job: len(each) for job, each in merged.items()} == {
        job: len(each) for job, each in (from_ads | logged).items()
    }
    for job, attempts in logged.items():
        for by_log, both in zip(attempts, merged[job], strict=True):
            same = (
                *TOLD,
                "reason_code",
                "opened_at",
                "started_at",
                "ended_at",
                "reason",
                "cpu_seconds",
                "waited_seconds",
            )
            assert all(both[name] == by_log[name] for name in same if by_log[name] is not None), job
    ids = [row["job_id"] for row in select(databases[0], "SELECT job_id FROM jobs")]
    assert len(ids) == len(set(ids))


def test_a_job_that_was_running_when_the_event_log_was_set_has_lost_nothing(tmp_path):
    database = imported(tmp_path / "db", LATE, *FILES)
    (job,) = select(database, "SELECT * FROM jobs WHERE job_id = '1.0'")
    assert (job["result"], job["ended_at"], job["lost_seconds"]) == ("succeeded", "2026-12-29T10:38:13Z", 0)


def test_history_alone_gives_the_last_attempt_and_the_totals(tmp_path):
    database = imported(tmp_path / "db", ENDINGS, "history")
    columns = "job_id, state, attempts, missing_attempts, starts, wall_seconds, checkpoints"
    assert [tuple(row.values()) for row in select(database, f"SELECT {columns} FROM jobs ORDER BY 1")] == [
        ("1.0", "completed", 1, 1, 2, 20 + 8, 5),
        ("2.0", "completed", 1, 1, 2, 4 + 2, 0),
        ("3.0", "removed", 1, 0, 1, 19, 0),
        ("3.1", "removed", 1, 0, 1, 19, 0),
        ("4.0", "removed", 1, 0, 1, 5, 0),
        ("5.0", "removed", 1, 0, 0, 0, 0),
        ("6.0", "removed", 1, 0, 1, 7, 0),
    ]
    last = {job: told(attempts[-1:]) for job, attempts in attempts_in(database).items()}
    logged = attempts_in(imported(tmp_path / "log", ENDINGS, "EventLog"))
    assert last == {job: told(attempts[-1:]) for job, attempts in logged.items()}
    story = " ".join(ledger("show", "1.0", "--db", database).stdout.split())
    assert "HTCondor counts 1 more attempt, of which it has kept no details; 1 started" in story
    assert "more attempts for some of these jobs" in ledger("report", "waste", "--db", database).stdout


def test_reading_again_rebuilding_and_forgetting(tmp_path):
    database = imported(tmp_path / "db", ENDINGS, "EventLog")
    by_log = whole_record(database, keys=True)
    merged = whole_record(imported(database, ENDINGS, *FILES), keys=True)
    keys = [row.get("attempt_key", row["job_key"]) for row in by_log]
    assert [row.get("attempt_key", row["job_key"]) for row in merged] == keys
    assert import_into(database, ENDINGS / "history").events == 0
    ledger("rebuild", "--db", database)
    assert whole_record(database, keys=True) == merged != by_log
    for name in FILES[1:]:
        ledger("forget", ENDINGS / name, "--db", database)
    assert whole_record(database, keys=True) == by_log


def test_keys_that_the_history_gave_stay_when_the_log_is_read(tmp_path):
    database = imported(tmp_path / "db", ENDINGS, "history", "epoch_history")
    keys = select(database, "SELECT attempt_key FROM attempts ORDER BY 1")
    assert (
        select(imported(database, ENDINGS, "EventLog"), "SELECT attempt_key FROM attempts ORDER BY 1") == keys
    )


def events_by_job(folder):
    """For each job that the event log has, its events and the ads of each history."""
    log = parse((folder / "EventLog").read_bytes(), offset=0, state=ParserState(2026), zone=UTC, final=True)
    jobs = defaultdict(lambda: ([], [], []))
    for index, events in enumerate(
        [log.events, *(read((folder / f).read_bytes()).events for f in FILES[1:])]
    ):
        for event in events:
            jobs[job_number(event)][index].append(event)
    return [own for number, own in sorted(jobs.items()) if number > 0 and own[0] and own[1] + own[2]]


def executed(job):
    """A log that has lost a starter's error, and not the eviction after it, calls the ending an eviction."""
    ran = (attempt for attempt in job.attempts if attempt.executed)
    return [(attempt.host, attempt.outcome.replace("error", "evicted"), attempt.result) for attempt in ran]


@pytest.mark.parametrize("folder", FOLDERS)
def test_whatever_part_of_the_log_is_lost_the_history_restores_each_start(folder):
    chance, cuts = random.Random(1), 0
    for events, *ads in events_by_job(folder):
        chunks = [
            EventChunk(Chain(f"history {n}", "condor", True), 0, own) for n, own in enumerate(ads) if own
        ]
        (whole,) = history_of([EventChunk(Chain("log", "condor", True), 0, events), *chunks]).jobs
        for _ in range(30 if whole.running is None else 0):
            first, last = sorted(chance.sample(range(len(events) + 1), 2))
            if not (kept := events[:first] + events[last:]):
                continue
            gaps = ((events[first - 1].time, events[last].time),) if first and last < len(events) else ()
            chain = Chain("log", "condor", True, gaps=gaps, first_at=kept[0].time, last_at=kept[-1].time)
            (job,) = history_of([EventChunk(chain, 0, kept), *chunks]).jobs
            assert executed(job) == executed(whole), (job.job_id, first, last)
            # At each edge of the gap, a start that failed can pass for its neighbour.
            assert abs(len(job.attempts) - len(whole.attempts)) <= 2, (job.job_id, first, last)
            assert job.state is whole.state or not ads[0]
            cuts += 1
    assert cuts > 20


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_quick_way_for_ads_alone_gives_what_matching_them_with_no_events_does(folder, monkeypatch):
    chance, chain = random.Random(1), Chain("history", "condor", True)
    cases = [
        [EventChunk(chain, 0, chance.sample(ads, chance.randint(1, len(ads))))]
        for _, finals, epochs in events_by_job(folder)
        for ads in [finals + epochs] * 10
    ]
    quick = [history_with_identities(chunks, ())[0].jobs for chunks in cases]
    monkeypatch.setattr(Witness, "steps", Witness._steps_among)
    assert quick == [history_with_identities(chunks, ())[0].jobs for chunks in cases]


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_quick_way_for_a_single_run_gives_what_the_fold_does(folder):
    chance, quick = random.Random(1), 0
    finals = read((folder / "history").read_bytes()).events
    donors = finals + [
        ad for each in (ENDINGS, LATE) for name in FILES[1:] for ad in read((each / name).read_bytes()).events
    ]
    fields = [name for name in HistoryAd.__struct_fields__ if name not in ("cluster", "proc", "dating")]
    for _ in range(3000):
        ad = replace(chance.choice(finals), status=4, starts=1, matches=1)
        for name in chance.sample(fields, chance.randrange(6)):
            value = getattr(chance.choice(donors), name)
            ad = replace(ad, **{name: value + chance.randint(-2, 2) if type(value) is int else value})
        chain = Chain(
            "history", "condor", chance.random() < 0.9, configured_schedd=chance.choice([None, "named"])
        )
        chunks = [EventChunk(chain, 0, [ad])]
        assert history_of(chunks) == history_with_identities(chunks, ())[0], ad
        quick += job_of_single_run(ad, chain) is not None
    assert quick > 1000


@pytest.mark.parametrize("delay", [-0.5, 0.5, 3])
@pytest.mark.parametrize("folder", FOLDERS)
def test_taking_ads_as_they_come_gives_what_folding_anew_does(folder, delay):
    log = Chain("log", "condor", True, is_global=True, first_at=1, followed_since=1)
    chains, short_cuts = [log, Chain("history", "condor", True), Chain("epochs", "condor", True)], 0
    for sources in events_by_job(folder):
        arrivals = [(chain, event) for chain, own in zip(chains, sources, strict=True) for event in own]
        arrivals.sort(key=lambda arrival: arrival[1].time + (arrival[0] is not log) * delay)
        chunks, history = [], None
        for chain, event in arrivals[:120]:
            chunks.append(EventChunk(chain, 0, [event]))
            anew = history_of(chunks, [log])
            if history is None or history.extend(chunks[-1], [log]) is None:
                history = anew
            else:
                short_cuts += 1
                for job in (*history.jobs, *anew.jobs):
                    assert (job.state, job.attributes) == (anew.jobs[0].state, anew.jobs[0].attributes)
                    assert job.attempts == anew.jobs[0].attempts, job.job_id
    assert short_cuts > 10
