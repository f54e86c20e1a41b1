"""Who counts as a sibling, and for how much. Where all took equally long, that is also their 95% mark."""

import pytest
from msgspec.structs import replace

from condor_ledger.errors import UsageError
from condor_ledger.rules import sibling_group
from condor_ledger.rules.engine import Engine, interest_of
from condor_ledger.rules.kinship import kind_of_node
from condor_ledger.rules.rule import Rule
from condor_ledger.rules.settings import RuleSettings
from condor_ledger.rules.siblings import Siblings
from condor_ledger.rules.work import Speeds
from tests.support.logtext import T0, JobLog
from tests.support.record import job_from
from tests.support.sweeps import ran, sweep

HOUR = 3600
ENOUGH = 100


def jobs(logs, **fields):
    return [replace(job_from(log), key=f"{log.cluster}.{log.proc}-{id(log)}", **fields) for log in logs]


def engine_with(*known, at=HOUR, **keys):
    rules = [Rule(RuleSettings("straggler", **({"action": "hold", "limit": "LedgerPeerLimit"} | keys)))]
    engine = Engine(rules, Speeds(None), Siblings(interest_of(rules, None)))
    for job in known:
        engine.siblings.note(job, T0 + at - 2 * HOUR // 3)
    engine.siblings.refresh(T0 + at)
    return engine


def seen(job, others, at=HOUR):
    view = engine_with(job, *others, at=at).view(job, T0 + at)
    return view.my("LedgerPeers"), view.my("LedgerPeerSeconds")


def hung(job_id="1.0", **how):
    return jobs([ran(job_id, None, **how)])[0]


def test_the_limit_alone_makes_a_rule_that_explains_itself():
    job = hung(host="wn12")
    engine = engine_with(job, *jobs(sweep(412, 2 * HOUR)), at=3 * HOUR)
    limit = engine.view(job, T0).my("LedgerPeerLimit")
    assert 2 * HOUR < limit < 24 * HOUR
    assert engine.assess(job, T0 + limit - 1).due == []
    (decision,) = engine.assess(job, T0 + 24 * HOUR).due
    assert decision.explanation.startswith(
        "straggler: attempt 1 has run 24h 0m on wn12; 95% of its 412 finished siblings took under 2h, "
        "and the limit is "
    )


@pytest.mark.parametrize(
    ("keys", "limit"), [({}, 600), ({"least_limit": 45}, 45), ({"least_limit": 900}, 900)]
)
def test_the_limit_has_a_floor_that_the_rule_can_set(keys, limit):
    job = hung()
    engine = engine_with(job, *jobs(sweep(ENOUGH, 2)), **keys)
    assert [bool(engine.assess(job, T0 + at).due) for at in (limit - 1, limit)] == [False, True]


@pytest.mark.parametrize(("early", "held"), [(ENOUGH * 4, False), (ENOUGH, True)])
def test_slow_jobs_are_taken_for_hangs_only_if_others_succeed_beside_them(early, held):
    # All successes take 600 s. They end before the three slow jobs start, or 300 of them after.
    slow = jobs(sweep(3, None, first=1000, start=700))
    done = jobs([*sweep(early, 600), *sweep(ENOUGH * 4 - early, 600, first=500, start=700)])
    engine = engine_with(*slow, *done)
    assert [bool(engine.assess(job, T0 + HOUR).due) for job in slow] == [held] * 3


def test_a_long_limit_is_rounded_up_to_what_a_sentence_can_show():
    job = hung()
    view = engine_with(job, *jobs(sweep(ENOUGH, 1201))).view(job, T0)
    assert view.my("LedgerPeerLimit") == 61 * 60  # 3 times 1,201 s is 60m 3s


def test_a_floor_needs_a_learned_limit():
    with pytest.raises(UsageError, match="least_limit: it is the floor of LedgerPeerLimit"):
        Rule(RuleSettings("r", "hold", clock="attempt", limit="1h", least_limit=5))


def test_a_few_siblings_give_no_limit():
    assert seen(hung(), jobs(sweep(3, 60))) == (3, None)


def test_those_still_running_count():
    short, long = jobs(sweep(ENOUGH, 60)), jobs(sweep(ENOUGH, None, first=1000))
    assert seen(hung(), short) == (ENOUGH, 60)
    assert seen(hung(), short + long) == (ENOUGH, None)


def test_failures_and_jobs_that_never_ran_say_nothing():
    failed = jobs(sweep(ENOUGH, 1, first=1000, exit_code=1))
    skipped = jobs(JobLog(f"1.{proc}").submit().terminated(0) for proc in range(2000, 2100))
    assert seen(hung(), jobs(sweep(ENOUGH, 60)) + failed + skipped) == (ENOUGH, 60)


def test_a_sibling_needed_what_it_kept_less_its_suspensions():
    def resumed(proc):
        log = JobLog(f"1.{proc}").submit().execute(0).checkpointed(100).evicted(150)
        return log.execute(200).suspended(210).unsuspended(250).terminated(300)

    assert seen(hung(), jobs(map(resumed, range(1, ENOUGH + 1)))) == (ENOUGH, 100 + 60)


def test_a_post_script_can_take_a_success_back():
    job, others = hung(), jobs(sweep(ENOUGH, 60))
    (failed,) = jobs([ran("1.1", 60, exit_code=1)])
    assert seen(job, [*others, replace(failed, key=others[0].key)]) == (ENOUGH - 1, 60)


@pytest.mark.parametrize(
    "strangers",
    [
        lambda: jobs(sweep(ENOUGH, 60, cluster=2)),
        lambda: jobs(sweep(ENOUGH, 60), owner="bob"),
        lambda: jobs(sweep(ENOUGH, 60), owner="alice", trusted=False),
        lambda: jobs(sweep(ENOUGH, 60, schedd=("ap2.example.org", "192.0.2.2"))),
        lambda: jobs(
            JobLog(f"1.{n}", T0 - 9 * HOUR).submit().execute(0).terminated(60) for n in range(ENOUGH)
        ),
    ],
    ids=["cluster", "owner", "untrusted log", "schedd", "earlier use of the id"],
)
def test_strangers_are_no_siblings(strangers):
    assert seen(replace(hung(), owner="alice"), strangers()) == (0, None)


def test_a_job_that_left_before_its_owner_was_known_is_of_its_cluster_s_owner():
    assert seen(replace(hung(), owner="alice"), jobs(sweep(ENOUGH, 60))) == (ENOUGH, 60)


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("align_017", "align_9", True),
        ("sample12_align", "sample7_align", True),
        ("layer:0", "layer:31", True),
        ("inspiral-3f2a9c0b11", "inspiral-ab19c0de77", True),
        ("step1_7", "step2_7", False),
        ("align_1", "merge_1", False),
    ],
)
def test_a_kind_of_node_is_its_name_without_the_serial_number(one, other, alike):
    assert (kind_of_node(one) == kind_of_node(other)) is alike


def nodes(name, first, dag=5, owner="alice", seconds=60):
    ad = {"DAGManJobId": dag, "Owner": owner}
    return jobs(ran(f"{n}.0", seconds, node=f"{name}{n}", ad=ad) for n in range(first, first + ENOUGH))


def test_a_node_s_siblings_are_those_of_its_kind_its_dag_and_its_owner():
    job = hung("9.0", node="fit9", ad={"DAGManJobId": 5, "Owner": "alice"})
    others = nodes("plot", 200, seconds=1) + nodes("fit", 400, dag=6) + nodes("fit", 600, owner="bob")
    assert seen(job, others) == (0, None)
    assert seen(job, others + nodes("fit", 10)) == (ENOUGH, 60)


def test_a_node_with_many_jobs_is_measured_by_them_and_sets_no_limit_for_the_next_stage():
    ad = {"DAGManJobId": 5, "Owner": "alice"}
    first = jobs(sweep(ENOUGH, 60, cluster=8, node="stage1", ad=ad))
    assert seen(hung("8.0", node="stage1", ad=ad), first) == (ENOUGH, 60)
    assert seen(hung("9.0", node="stage2", ad=ad), first) == (0, None)


@pytest.mark.parametrize(("speed", "seconds"), [(1000, 400), (4000, 100), (8000, 100), (None, 100)])
def test_a_slow_host_gets_more_time_and_a_fast_one_no_less(speed, seconds):
    job = hung(**({"KFlops": speed} if speed else {}))
    assert seen(job, jobs(sweep(ENOUGH, 100, KFlops=4000))) == (ENOUGH, seconds)


def test_siblings_on_hosts_of_several_speeds_are_compared_by_their_work():
    others = jobs(sweep(ENOUGH, 100, KFlops=4000) + sweep(ENOUGH, 200, first=1000, KFlops=2000))
    job = hung(KFlops=1000)
    (decision,) = engine_with(job, *others).assess(job, T0 + 9 * HOUR).due
    assert "95% of its 200 finished siblings took under 6m 40s at this host's speed" in decision.explanation


def test_the_work_for_each_ending_does_not_grow_with_the_group(monkeypatch):
    looked_at = []
    real = sibling_group.estimate

    def counting(succeeded, unfinished, **floor):
        looked_at.append(len(succeeded) + len(unfinished))
        return real(succeeded, unfinished, **floor)

    monkeypatch.setattr(sibling_group, "estimate", counting)
    (running, done), size = jobs([ran("1.0", None), ran("1.0", 60)]), 10_000
    siblings, woken = engine_with().siblings, 0
    for proc in range(size):
        siblings.note(replace(running, key=str(proc)), T0)
    for proc in range(size):
        siblings.note(replace(done, key=str(proc)), T0 + 60)
        woken += len(siblings.refresh(T0 + 60))
    assert 0 < sum(looked_at) < 50 * size
    assert 0 < woken < 50 * size
