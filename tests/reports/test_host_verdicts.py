"""Verdicts as they stand at a moment: on small samples, on real logs, and in a simulated pool."""

import random
import re
from collections import Counter
from datetime import UTC, datetime

import pytest

from condor_ledger.reports.filters import Filters
from condor_ledger.reports.host_verdicts import judge_hosts
from condor_ledger.text import timestamp
from tests.reports.asking import ask, case, keyed
from tests.reports.samples import NOON, Sample
from tests.reports.simulated_pool import DAEMONS_WINDOW, HOUR, Fault, SimulatedPool
from tests.reports.test_hosts import breaks, exits, good
from tests.support.ledger import ledger, rows
from tests.support.paths import RECORDINGS, SHARED_LOGS, needs_shared_logs
from tests.support.record import import_into


def refuses(host, **others):
    return breaks(host, executed=0, started_at=None, wall_seconds=None) | others


def runs(host):
    return {"host": host, "outcome": "running", "cause": None, "ended_at": None}


class Timeline(Sample):
    """One cluster's jobs, in rounds 100 s apart. A round's attempts open after 40 s, and end with it."""

    def __init__(self, *path):
        super().__init__(*path)
        self.now, self.jobs = NOON, 0

    def rounds(self, number, *jobs, **fields):
        """Each job is an attempt or a list of them. Returns when the first round began."""
        began = self.now
        for _ in range(number):
            for job in jobs:
                attempts = job if isinstance(job, list) else [job]
                self.job(f"1.{self.jobs}", *attempts, at=self.now, **fields)
                self.jobs += 1
            self.now += 100
        return began

    def judged(self):
        return judge_hosts(self.connection, Filters())

    def verdicts(self):
        return {host: each.verdict for host, each in self.judged().items()}


@pytest.fixture
def pool():
    return Timeline()


def test_a_good_week_does_not_hide_a_broken_host(pool):
    pool.rounds(2000, good("a"), good("b"))
    broke = pool.rounds(150, exits("a"), good("b"))
    judged = pool.judged()["a"]
    assert (judged.verdict, judged.since) == ("black_hole", broke + 100)
    assert judged.explanation == (
        "150 of its last 150 attempts failed, all within 5 minutes (150 jobs of 1 owner), "
        "while the same work succeeds elsewhere."
    )
    assert keyed(ask("hosts", pool.connection, until=broke), "verdict")["a"] == ("ok",)


def test_a_repaired_host_is_ok_and_its_episode_is_listed_apart(pool):
    broke = pool.rounds(50, refuses("a"), good("b"))
    repaired = pool.rounds(4, good("a"))
    assert pool.verdicts()["a"] == "black_hole"
    pool.rounds(1, good("a"))
    report = ask("hosts", pool.connection)
    assert keyed(report, "verdict", "verdict_since", "past_episodes", "failures") == {
        "a": ("ok", timestamp(repaired + 40), 1, 50),
        "b": ("ok", None, 0, 0),
    }
    episodes = ask("hosts", pool.connection, "episode")
    assert keyed(episodes, "verdict", "began_at", "ended_at", "failures") == {
        "a": ("black_hole", timestamp(broke + 100), timestamp(repaired + 40), 50)
    }
    assert [(aside.section.title, aside.rows) for aside in report.asides] == [
        ("Past episodes", episodes.rows)
    ]


def test_long_jobs_need_not_end_to_show_a_repair(pool):
    pool.rounds(20, exits("a"), good("b"))
    began = pool.rounds(1, *[runs("a")] * 5) + 40
    for seconds, verdict in ((300, "black_hole"), (301, "ok")):
        assert keyed(ask("hosts", pool.connection, until=began + seconds), "verdict")["a"] == (verdict,)


def test_the_quick_failures_of_a_large_batch_are_weighed_against_the_jobs_that_run_on(pool):
    pool.rounds(30, good("b"))
    began = pool.rounds(1, *([exits("big")] + [runs("big")] * 15) * 16)
    assert not ask("hosts", pool.connection, "episode", until=began + 110).rows


def test_a_failure_to_start_is_confirmed_by_a_start_whatever_follows(pool):
    pool.rounds(10, [refuses("a"), exits("b")], exits("c"))
    assert pool.verdicts()["a"] == "black_hole"


def test_a_host_that_is_handed_one_job_again_and_again_and_cannot_start_it(pool):
    pool.rounds(10, good("b"))
    pool.rounds(1, [refuses("a")] * 9, good("b"))
    assert pool.verdicts()["a"] == "black_hole"


def test_a_job_that_starts_nowhere_condemns_no_host(pool):
    pool.rounds(10, good("a"), good("b"), good("c"), good("d"))
    pool.rounds(1, [refuses("b"), *[refuses("a")] * 30])
    assert not ask("hosts", pool.connection, "episode").rows


@pytest.mark.parametrize("fails", [exits, refuses])
@pytest.mark.parametrize("hosts", ["ab", "abcd"])
def test_a_fault_of_a_small_pool_condemns_no_host(pool, fails, hosts):
    pool.rounds(20, *map(good, hosts))
    pool.rounds(40, *map(fails, hosts))
    assert not ask("hosts", pool.connection, "episode").rows
    pool.rounds(2, *map(good, hosts))
    assert not ask("hosts", pool.connection, "episode").rows


def test_nor_does_one_that_only_two_of_many_hosts_were_free_to_meet(pool):
    pool.rounds(20, *map(good, "abcdefgh"))
    pool.rounds(20, exits("a"), exits("b"))
    assert Counter(pool.verdicts().values()) == {None: 2, "ok": 6}
    pool.rounds(8, exits("a"), exits("b"), good("c"))  # so it is those two
    assert Counter(pool.verdicts().values()) == {"black_hole": 2, "ok": 6}


@pytest.mark.parametrize("fails", [exits, refuses])
@pytest.mark.parametrize("others", ["b", "bcd"])
@pytest.mark.parametrize("tries", [1, 2])
def test_in_a_small_pool_ten_failures_of_one_cluster_are_enough(pool, fails, others, tries):
    pool.rounds(4, *map(good, others))
    pool.rounds(1, good("b"), [fails("a")] * tries)
    pool.rounds(10 // tries - 1, [fails("a")] * tries)
    assert pool.verdicts() == {"a": "black_hole"} | dict.fromkeys(others, "ok")


@pytest.mark.parametrize(("refusals", "which"), [(0, "them"), (1, "3 of them")])
def test_the_words_say_which_last_failures_are_not_counted(pool, refusals, which):
    pool.rounds(5, *map(good, "ab"))
    for cluster, fails in enumerate([exits] * 3 + [refuses] * refusals, 2):  # none is tried elsewhere
        pool.job(f"{cluster}.0", fails("a"), at=pool.now + 100 * cluster)
    judged = pool.judged()["a"]
    assert len(judged.failures) == refusals
    assert judged.explanation.startswith(f"Its last {3 + refusals} attempts failed, but ")
    assert judged.explanation.endswith(f". Its count of failures leaves {which} out.")


@pytest.mark.parametrize("fails", [exits, refuses])
def test_the_first_host_to_meet_a_fault_is_named_only_if_the_work_still_runs_elsewhere(pool, fails):
    pool.rounds(20, *map(good, "abcd"))
    pool.rounds(20, fails("a"))
    judged = pool.judged()["a"]
    assert (judged.verdict, list(judged.episodes)) == (None, [])
    assert judged.explanation.startswith(
        "Its last 20 attempts failed, but that work was not seen to run well elsewhere meanwhile, "
        "so the jobs or the pool may be at fault."
    )
    pool.job("2.0", good("b"), at=pool.now, owner="bob")  # says nothing of alice's cluster
    assert pool.verdicts()["a"] is None
    pool.rounds(1, good("b"))
    assert pool.verdicts()["a"] == "black_hole"


@pytest.mark.parametrize(("sound", "black_holes"), [(300, 100), (0, 0)])
def test_a_hundred_hosts_that_break_together_are_held_against_a_sample_of_the_others(
    pool, sound, black_holes
):
    broken = [f"b{n}" for n in range(100)]
    pool.rounds(3, *(good(f"g{n}") for n in range(300)), *map(good, broken))
    for turn in range(30):
        pool.rounds(1, *map(exits, broken), *(good(f"g{n}") for n in range(turn, sound, 30)))
    assert Counter(pool.verdicts().values())["black_hole"] == black_holes


def test_two_owners_failures_are_confirmed_by_any_work(pool):
    for proc in range(12):
        pool.job(f"2.{proc}", (good("b") if proc < 6 else exits("a")), at=NOON + 200 * proc, owner="bob")
    pool.rounds(12, *map(good, "abcd"))
    pool.rounds(12, exits("a"))
    assert pool.verdicts()["a"] is None
    pool.job("3.0", good("b"), at=pool.now, owner="carol")
    assert pool.verdicts()["a"] == "black_hole"


def test_a_job_that_has_only_just_started_elsewhere_confirms_no_exit(pool):
    pool.rounds(20, *map(good, "abcd"))
    pool.rounds(20, exits("a"))
    began = pool.rounds(1, runs("b")) + 40
    for seconds, verdict in ((60, None), (140, "black_hole")):  # the failures took 60 s
        assert keyed(ask("hosts", pool.connection, until=began + seconds), "verdict")["a"] == (verdict,)


@pytest.mark.parametrize(("idle_rounds", "episodes"), [(0, 0), (10, 1)])
def test_a_fault_that_ended_everywhere_at_once_leaves_no_episode(pool, idle_rounds, episodes):
    pool.rounds(20, *map(good, "abcd"))
    pool.rounds(20, exits("a"))
    pool.rounds(idle_rounds, good("b"))
    pool.rounds(10, *map(good, "abcd"))
    assert len(ask("hosts", pool.connection, "episode").rows) == episodes


def test_a_host_that_alone_takes_work_and_kills_fifty_jobs_is_suspect(pool):
    pool.rounds(20, *map(good, "abcd"))
    pool.rounds(49, exits("a"))
    assert pool.verdicts()["a"] is None
    pool.rounds(1, exits("a"))
    judged = pool.judged()["a"]
    assert judged.verdict == "suspect"
    assert judged.explanation.endswith("so the jobs or the pool may be at fault.")
    assert len(ask("hosts", pool.connection, "job").rows) == 50


def test_jobs_that_were_tried_nowhere_else_are_among_an_episodes_victims(pool):
    pool.job("2.0", exits("a", exit_code=2), at=NOON - 200, owner="carol")
    for proc in range(14):
        pool.job(f"3.{proc}", exits("a"), at=NOON - 100, owner="bob")
    pool.rounds(7, exits("a"), good("b"))
    assert keyed(ask("hosts", pool.connection), "verdict", "failures", "owners_hit", "verdict_since")[
        "a"
    ] == (
        *("black_hole", 21, 2),
        timestamp(NOON),
    )


def test_each_killed_job_says_what_it_needs(pool):
    pool.rounds(10, good("b"))
    pool.rounds(4, [exits("a"), good("b")], state="completed", result="succeeded")
    pool.rounds(1, exits("a"), state="completed", result="failed")
    pool.rounds(1, exits("a"), state="held")
    pool.rounds(1, [exits("a")] * 2, state="idle")
    pool.rounds(1, [exits("a"), good("b", outcome="removed", cause="user", result=None)])
    pool.job("2.0", exits("a"), at=pool.now, state="completed", result="failed", dag_node="A")
    report = ask("hosts", pool.connection, "job", hosts=["a"])
    assert [(row["job_id"], row["state"], row["needs"], row["failures"]) for row in report.rows] == [
        ("1.14", "failed", "resubmit", 1),
        ("1.15", "held", "release", 1),
        ("2.0", "failed", "dag", 1),
        *((f"1.{proc}", "completed", None, 1) for proc in range(10, 14)),
        ("1.16", "idle", None, 2),
        ("1.17", "removed", None, 1),
    ]
    assert not ask("hosts", pool.connection, "job", hosts=["b"]).rows


def test_a_killed_job_that_someone_then_held_by_hand_needs_no_release(pool):
    pool.rounds(10, refuses("a"), good("b"), state="idle")
    pool.rounds(1, refuses("a"), state="held", reason_code=1, reason="via condor_hold (by user alice)")
    pool.rounds(1, refuses("a"), state="held", reason_code=26, reason="SYSTEM_PERIODIC_HOLD")
    needs = keyed(ask("hosts", pool.connection, "job"), "needs")
    assert (needs["1.20"], needs["1.21"]) == ((None,), ("release",))


def test_a_site_is_judged_though_none_of_its_hosts_can_be(tmp_path):
    database = case(tmp_path, "bad-site")
    assert keyed(ask("hosts", database, "site"), "verdict", "attempts", "failures") == {
        "Site-Bad": ("black_hole", 12, 12),
        "Site-Good": ("ok", 30, 0),
    }
    assert keyed(ask("hosts", database, "site", sites=["Site-Bad"]), "verdict") == {
        "Site-Bad": ("black_hole",)
    }
    assert len(ask("hosts", database, "site", "job").rows) == 12


def test_the_command_names_a_failing_site_beside_the_hosts():
    log = RECORDINGS / "cases" / "bad-site.log"
    printed = ledger("report", "hosts", "--log", log).stdout
    assert (
        printed.partition("Sites that fail")[2].splitlines()[2].startswith("Site-Bad  black hole  2026-03-02")
    )
    killed = rows("report", "hosts", "--by", "site,job", "--log", log)
    assert {row["site"] for row in killed} == {"Site-Bad"}


def test_one_broken_host_does_not_condemn_its_site(pool):
    sound = [good(host, site="Near") for host in "bcd"] + [good("e", site="Far")]
    pool.rounds(10, *sound)
    pool.rounds(10, *[exits("a", site="Near")] * 20, *sound)
    assert pool.verdicts()["a"] == "black_hole"
    assert keyed(ask("hosts", pool.connection, "site"), "verdict", "left_out") == {
        "Near": ("ok", 200),
        "Far": ("ok", 0),
    }


@needs_shared_logs
def test_windows_hosts_that_start_nothing(tmp_path):
    log = SHARED_LOGS / "public" / "usgs-windows-crlf.log"
    import_into(tmp_path / "ledger.db", log)
    report = ask("hosts", tmp_path / "ledger.db")
    refusals = re.findall(r"Error from (?:\w+@)?(\S+): Failed to create a user nobody", log.read_text())
    expected = Counter(map(str.lower, refusals))
    assert {row["host"]: row["failures"] for row in report.rows if row["failures"]} == expected
    named = {row["host"] for row in report.rows if row["verdict"] == "black_hole"}
    assert named == {host for host, failures in expected.items() if failures > 3}
    assert len(named) == 18


@needs_shared_logs
def test_the_recorded_wrapper_killed_21_jobs_of_two_owners(tmp_path):
    import_into(tmp_path / "ledger.db", SHARED_LOGS / "pool25" / "faults" / "EventLog", year=2026)
    before_the_next_fault = datetime(2026, 12, 29, 10, 29, tzinfo=UTC).timestamp()
    report = ask("hosts", tmp_path / "ledger.db", until=before_the_next_fault)
    assert keyed(report, "verdict", "failures", "owners_hit") == {
        "node-b.pool.test": ("black_hole", 21, 2),
        "node-a.pool.test": ("ok", 0, 0),
    }
    killed = ask("hosts", tmp_path / "ledger.db", "job", until=before_the_next_fault).rows
    assert Counter(row["job_id"].partition(".")[0] for row in killed) == {"12": 7, "13": 14}


def condemned(pool, *moments):
    looks = [pool.judged(), *(pool.judged(at, DAEMONS_WINDOW) for at in moments)]
    return {host for look in looks for host, judged in look.items() if judged.episodes}


def test_alike_hosts_get_no_false_verdict():
    assert not condemned(SimulatedPool(1, 800, 24 * HOUR), 6 * HOUR, 12 * HOUR, 18 * HOUR)


@pytest.mark.parametrize("ending", ["exit", "no start"])
def test_a_black_hole_among_them_is_named_within_ten_failures(ending):
    fault = Fault(ending, 3 * HOUR, host="wn7")
    pool = SimulatedPool(2, 400, 6 * HOUR, [fault])
    assert pool.failures_until_named(fault) <= 10
    assert condemned(pool) == {"wn7"}


def test_a_host_that_loses_half_its_jobs_late_is_suspect():
    pool = SimulatedPool(3, 50, 24 * HOUR, [Fault("lost", host="wn7", share=0.5)], slots=4)
    assert {host: j.verdict for host, j in pool.judged().items() if j.episodes} == {"wn7": "suspect"}


@pytest.mark.parametrize(
    "fault",
    [
        Fault("exit", owner="user0"),
        Fault("exit", owner="user0", share=0.5),
        Fault("no start", 3 * HOUR, owner="user0"),
        Fault("no start", 3 * HOUR, 3 * HOUR + 300),
        Fault("exit", 3 * HOUR, 3 * HOUR + 600, share=0.7),
        Fault("lost", 2 * HOUR, 4 * HOUR),
    ],
    ids=lambda fault: f"{fault.owner or 'pool'}-{fault.ending}-{fault.share}",
)
def test_an_owners_or_the_pools_fault_condemns_no_host(fault):
    pool = SimulatedPool(4, 100, 5 * HOUR, [fault], slots=4)
    assert len(fault.struck_at) > 50
    assert not condemned(pool, *sorted(fault.struck_at)[4:40:5], 3 * HOUR + 300, 3 * HOUR + 600, 4 * HOUR)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("ending", ["exit", "no start"])
@pytest.mark.parametrize("whose", [{"until": 3 * HOUR + 300}, {"owner": "user0"}], ids=["pool", "owner"])
def test_nor_the_first_host_to_meet_it_where_slots_seldom_come_free(seed, ending, whose):
    fault = Fault(ending, 3 * HOUR, **whose)
    pool = SimulatedPool(seed, 20, 4 * HOUR, [fault], owners=4)
    assert not condemned(pool, *sorted(fault.struck_at)[4:40:3])


@pytest.mark.parametrize("seed", range(10))
def test_every_ending_is_counted_once_whatever_the_mix(pool, seed):
    rolls = random.Random(seed)
    others = [{"cause": "user"}, {"cause": "pool"}, {"outcome": "rescheduled"}, {"wall_seconds": 900}]
    ended = Counter()
    for cluster in range(2, 40):
        favoured = {host: rolls.choice([good, good, exits, breaks, refuses]) for host in "abcd"}
        for proc in range(rolls.randint(1, 12)):
            attempts = [
                favoured[host](host, site="Near" if host < "c" else "Far", **rolls.choice([{}] * 20 + others))
                for host in rolls.choices("abcd", k=rolls.randint(1, 4))
            ]
            at = NOON + 600 * cluster + rolls.randrange(300)
            pool.job(f"{cluster}.{proc}", *attempts, at=at, owner=f"user{cluster % 3}")
            ended.update(place for attempt in attempts for place in (attempt["host"], attempt["site"]))
    for kind in ("host", "site"):
        episodes = ask("hosts", pool.connection, kind, "episode").rows
        for row in ask("hosts", pool.connection, kind).rows:
            assert row["attempts"] + row["left_out"] == ended[row[kind]]
            own = [episode for episode in episodes if episode[kind] == row[kind]]
            assert sum(episode["failures"] for episode in own) <= row["failures"] <= row["attempts"]
            lasting = [episode["verdict"] for episode in own if not episode["ended_at"]]
            assert lasting == [row["verdict"]] * (row["verdict"] in ("black_hole", "suspect"))
