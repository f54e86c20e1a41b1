import random
from collections import Counter, defaultdict
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from condor_ledger.record.model import merged
from condor_ledger.reports import hourly
from condor_ledger.reports.backlog import WaitingJobs
from condor_ledger.reports.report import hours
from tests.reports.asking import ask, database_of, keyed
from tests.reports.samples import NOON, Sample
from tests.support.logtext import T0, JobLog
from tests.support.record import select

HOUR = 3600
CLAIM = "<192.0.2.7:9618>#1790000000#17#..."
WAITED = ("claims", "jobs", "owners_waiting", "others_waited_hours", "waited_job_hours")


def queued(job_id, owner, hour=0):
    return JobLog(job_id).submit(hour * HOUR).ad(hour * HOUR, 0, Owner=owner)


def on_one_claim(jobs, cluster=1, claim=CLAIM):
    """Each of alice's jobs runs for an hour."""
    return [
        queued(f"{cluster}.{n}", "alice")
        .execute(n * HOUR)
        .ad(n * HOUR, 1, PublicClaimId=claim)
        .terminated((n + 1) * HOUR)
        for n in range(jobs)
    ]


def test_waits_count_from_when_the_claim_could_have_been_handed_back(tmp_path):
    database = database_of(
        tmp_path,
        queued("2.0", "bob").execute(3 * HOUR).terminated(4 * HOUR),
        queued("2.1", "bob").aborted(2 * HOUR),
        queued("3.0", "carol", hour=5),
        queued("4.0", "dave").held(1),
        *on_one_claim(6),
    )
    report = ask("claims", database)
    assert keyed(report, *WAITED, "most_delayed_owner") == {"alice": (1, 6, 2, 2 + 1, 2 + 1 + 1, "bob")}
    assert "CLAIM_WORKLIFE" in report.notes[0]
    assert keyed(ask("claims", database, owners=["alice"]), *WAITED) == keyed(report, *WAITED)
    cut = ask("claims", database, until=T0 + 2.5 * HOUR)
    assert keyed(cut, *WAITED) == {"alice": (1, 3, 1, 1.5, 2.5)}


def test_two_claims_at_once_do_not_double_the_wait(tmp_path):
    logs = [queued("3.0", "bob"), *on_one_claim(3), *on_one_claim(3, 2, "another")]
    report = ask("claims", database_of(tmp_path, *logs))
    assert keyed(report, *WAITED, "reused_claim_hours") == {"alice": (2, 6, 1, 2, 2, 4)}


def test_a_claim_that_nobody_else_waited_for_is_not_listed(tmp_path):
    report = ask("claims", database_of(tmp_path, *on_one_claim(5)))
    assert (report.rows, report.notes) == ([], [])
    assert report.summary.startswith("No owner kept a claim")


def test_the_result_filter_chooses_the_claims_by_their_jobs(tmp_path):
    database = database_of(tmp_path, queued("2.0", "bob"), *on_one_claim(3))
    assert keyed(ask("claims", database, results=["succeeded"]), *WAITED) == {"alice": (1, 3, 1, 2, 2)}
    assert not ask("claims", database, results=["failed"]).rows


def test_a_claim_whose_end_is_in_no_log_is_a_lower_bound(tmp_path):
    last = queued("1.3", "alice").execute(3 * HOUR).ad(3 * HOUR, 1, PublicClaimId=CLAIM).image_size(4 * HOUR)
    last.execute(6 * HOUR, "wn2").terminated(7 * HOUR)
    database = database_of(tmp_path, queued("2.0", "bob"), *on_one_claim(3), last)
    assert keyed(ask("claims", database), "reused_claim_hours", "at_least") == {"alice": (3, True)}
    assert keyed(ask("claims", database, until=T0 + 3.5 * HOUR), "at_least") == {"alice": (False,)}


def test_two_jobs_are_not_many(tmp_path):
    assert not ask("claims", database_of(tmp_path, queued("2.0", "bob"), *on_one_claim(2))).rows


def test_missing_inputs_name_their_setting(tmp_path):
    claim, owner = ask("claims", database_of(tmp_path, JobLog().submit().execute(1).terminated(2))).notes
    assert "Add PublicClaimId to EVENT_LOG_JOB_AD_INFORMATION_ATTRS" in claim
    assert "Owner in EVENT_LOG_JOB_AD_INFORMATION_ATTRS" in owner


def test_only_a_hash_of_the_claim_id_is_stored(tmp_path):
    database = database_of(tmp_path, *on_one_claim(3))
    assert len(select(database, "SELECT DISTINCT claim FROM attempt_records WHERE claim IS NOT NULL")) == 1
    assert b"#1790000000#17#" not in b"".join(path.read_bytes() for path in tmp_path.glob("ledger.db*"))


STEP = 900  # the seeded records' times are in steps from noon


def a_pool(sample, rng):
    """Returns each attempt's owner, claim, job and times, and each step in which a job was idle."""
    runs, idle = [], []
    for job in range(50):
        owner, attempts = rng.choice(["alice", "bob", "carol", None]), []
        first = now = rng.randrange(40)
        for _ in range(rng.randrange(4)):
            opened = now + rng.choice([0, 0, 1, 4])
            waits = [(now, now + 1), (now + 3, opened)] if opened > now + 1 and job % 2 else [(now, opened)]
            now, claim = opened + rng.choice([0, 1, 6]), rng.choice([*"abcdef", None])
            outcome = rng.choice(["evicted", "vanished"])
            runs.append((owner, claim, job, opened, now, outcome))
            idle += [(owner, step) for wait in waits for step in range(*wait)]
            attempts.append(
                {"opened_at": NOON + opened * STEP, "ended_at": NOON + now * STEP}
                | {"claim": claim, "outcome": outcome, "waited_seconds": STEP * sum(b - a for a, b in waits)}
                | {"idle_spans": [[NOON + t * STEP for t in wait] for wait in waits] if waits[1:] else None}
            )
        end = now + rng.choice([0, 0, 3])
        idle += [(owner, step) for step in range(now, end)]
        last_wait = [[NOON + now * STEP, NOON + end * STEP]] if end > now else None
        times = {"at": NOON + first * STEP, "ended_at": NOON + end * STEP, "idle_spans": last_wait}
        sample.job(f"{job}.0", *attempts, owner=owner, **times)
    return runs, idle


def counted_plainly(runs, idle, since, until):
    claims, found = defaultdict(list), defaultdict(list)
    for owner, claim, job, opened, ended, outcome in runs:
        if owner and claim and opened < until and ended >= since:
            claims[owner, claim].append((job, opened, ended, outcome))
    for (owner, _), its in claims.items():
        jobs, opened, ended, outcomes = zip(*its, strict=True)
        end = min(max(ended), until)
        reused = range(min(ended), end)
        if len({*jobs}) >= 3 and any(who not in (owner, None) and step in reused for who, step in idle):
            lacks_end = end < until and (end, "vanished") in zip(ended, outcomes, strict=True)
            found[owner].append((len({*jobs}), end - max(min(opened), since), reused, lacks_end))
    for owner, its in found.items():
        jobs, lengths, reused, lacks_end = zip(*its, strict=True)
        waits = [(who, t) for who, t in idle if who not in (owner, None) and any(t in r for r in reused)]
        waited = len({who for who, _ in waits}), hours(STEP * len({t for _, t in waits}))
        lasted = STEP * max(lengths), hours(STEP * sum(map(len, reused))), any(lacks_end)
        yield owner, (len(its), sum(jobs), *waited, hours(STEP * len(waits)), *lasted)


@pytest.mark.parametrize("least_for_packing", [1, 10**9])
@pytest.mark.parametrize("seed", range(3))
def test_the_report_agrees_with_counting_step_by_step(tmp_path, monkeypatch, seed, least_for_packing):
    monkeypatch.setattr(hourly, "LEAST_ATTEMPTS", least_for_packing)
    rng, sample, rows = random.Random(seed), Sample(path := tmp_path / "ledger.db"), 0
    with closing(sample.connection) as db:
        db.execute("PRAGMA journal_mode = WAL")
        runs, idle = a_pool(sample, rng)
        for since in rng.sample(range(-3, 35), 10):
            until = since + rng.choice([7, 16, 30, 99])
            report = ask("claims", path, since=NOON + since * STEP, until=NOON + until * STEP)
            found = keyed(report, *WAITED, "longest_claim_seconds", "reused_claim_hours", "at_least")
            assert found == dict(counted_plainly(runs, idle, since, until))
            rows += len(found)
    assert rows


spans = st.tuples(st.integers(0, 20), st.integers(1, 10)).map(lambda pair: (pair[0], sum(pair)))


def backlog_of(waits):
    owners = {owner for owner, _ in waits}
    return WaitingJobs({owner: [span for its, span in waits if its == owner] for owner in owners})


@given(st.lists(st.tuples(st.sampled_from("abc"), spans)), st.lists(spans))
def test_the_backlog_agrees_with_counting_second_by_second(waits, claimed):
    seconds = {second for span in claimed for second in range(*span)}
    waiting = [(owner, t) for owner, span in waits for t in range(*span) if owner != "a" and t in seconds]
    backlog = backlog_of(waits)
    assert backlog.seconds_others_waited("a", merged(claimed)).sum() == len({t for _, t in waiting})
    assert backlog.others("a", merged(claimed))[:2] == (len({owner for owner, _ in waiting}), len(waiting))


@pytest.mark.parametrize("seed", range(4))
def test_among_many_owners_the_most_delayed_is_found_as_by_counting(seed):
    rng = random.Random(seed)
    waits, idle = [], []
    for _ in range(40 * 2**seed):
        owner, start = f"user{rng.randrange(60)}", rng.randrange(300)
        end = start + rng.choice([1, 3, 40])
        waits.append((owner, (start, end)))
        idle += [(second, owner) for second in range(start, end)]
    backlog = backlog_of(waits)
    for _ in range(60):
        starts = rng.sample(range(350), rng.randint(1, 3))
        claimed = merged((start, start + rng.choice([0, 1, 5, 30, 200])) for start in starts)
        seconds = {second for span in claimed for second in range(*span)}
        delays = Counter(owner for second, owner in idle if second in seconds and owner != "user0")
        most = next((owner for _, owner in sorted(idle) if 0 < delays[owner] == max(delays.values())), None)
        assert backlog.others("user0", claimed) == (len(delays), delays.total(), most)
