from collections import Counter

import pytest

from condor_ledger.errors import UsageError
from tests.reports.asking import ask, case, keyed, runs_in
from tests.reports.samples import NOON, Sample
from tests.support.paths import RECORDINGS
from tests.support.record import import_into


def good(host, **others):
    return {
        "host": host,
        "outcome": "completed",
        "cause": "job",
        "exit_code": 0,
        "result": "succeeded",
    } | others


def exits(host, **others):
    return good(host, outcome="requeued", exit_code=1, result="failed") | others


def breaks(host, **others):
    return {"host": host, "outcome": "error", "cause": "host", "reason": "no starter"} | others


@pytest.fixture
def sample():
    return Sample()


def cluster(sample, number, *attempts, jobs=3, first=0, **fields):
    for proc in range(first, first + jobs):
        sample.job(f"{number}.{proc}", *attempts, **fields)


def verdicts(sample, **filters):
    return {host: row["verdict"] for host, row in keyed(ask("hosts", sample.connection, **filters)).items()}


@pytest.mark.parametrize("fails", [breaks, exits])
def test_jobs_that_fail_fast_and_succeed_elsewhere_show_a_black_hole(sample, fails):
    cluster(sample, 1, fails("bad"), fails("bad"), good("fine"))
    cluster(sample, 2, good("bad"), jobs=2, at=NOON - 1000)
    report = ask("hosts", sample.connection)
    assert keyed(report, "attempts", "failures", "failure_rate", "owners_hit", "verdict") == {
        "bad": (8, 6, 0.75, 1, "black_hole"),
        "fine": (3, 0, 0, 0, "ok"),
    }
    assert report.summary == "2 hosts: 1 black hole, 1 ok."
    assert verdicts(sample, hosts=["BAD.example.org"]) == {"bad": "black_hole"}
    assert verdicts(sample, until=NOON - 1000) == {}


def test_without_retries_a_few_failures_take_two_owners(sample):
    cluster(sample, 1, exits("bad"), jobs=5)
    cluster(sample, 1, good("fine"), first=5, jobs=5)
    assert verdicts(sample)["bad"] == "suspect"
    sample.job("2.0", exits("bad"), owner="bob", dag_node="A")
    sample.job("3.0", good("fine"), owner="bob", dag_node="B")
    assert verdicts(sample)["bad"] == "black_hole"


def test_two_black_holes_do_not_excuse_each_other(sample):
    for proc in range(10):
        sample.job(f"1.{proc}", *[exits("bad1"), exits("bad2")] * 5, good("fine"), at=NOON + 150 * proc)
    assert verdicts(sample) == {"bad1": "black_hole", "bad2": "black_hole", "fine": "ok"}


def test_slow_failures_make_a_suspect(sample):
    cluster(sample, 1, breaks("bad", wall_seconds=301), good("fine"), jobs=5)
    assert verdicts(sample)["bad"] == "suspect"


@pytest.mark.parametrize(
    ("fails", "hosts", "verdict"),
    [(exits, ["a", "b"], "ok"), (exits, ["a"], None), (breaks, ["a", "b"], None), (breaks, ["a"], None)],
)
def test_one_users_broken_jobs_condemn_no_host(sample, fails, verdict, hosts):
    cluster(sample, 1, *map(fails, hosts * 5), jobs=10, owner="bob")
    cluster(sample, 2, good("a"))
    cluster(sample, 3, good("b"), owner="bob")
    assert verdicts(sample)["a"] == verdict


def test_one_broken_job_of_a_sound_cluster_condemns_no_host(sample):
    sample.job("1.0", *[exits("a")] * 20)
    cluster(sample, 1, good("b"), first=1)
    assert verdicts(sample) == {"a": None, "b": "ok"}


def test_what_users_and_policy_did_is_left_out_and_an_eviction_is_no_failure(sample):
    ended = [{"host": "a", "outcome": "held", "cause": cause} for cause in ("user", "policy", "ledger")]
    cluster(sample, 1, *ended, {"host": "a"}, good("b"))
    assert keyed(ask("hosts", sample.connection), "attempts", "failures", "left_out")["a"] == (3, 0, 9)


def test_a_users_own_log_neither_accuses_nor_vouches(sample):
    cluster(sample, 1, breaks("a", trusted=0), good("b"))
    cluster(sample, 2, breaks("c"), good("b", trusted=0))
    assert verdicts(sample) == {"b": "ok", "c": None}
    assert "6 attempts known only from users' own logs" in ask("hosts", sample.connection).notes[0]


def test_a_parallel_job_credits_every_node_and_blames_none(sample):
    nodes = {"node_hosts": ["a", "b", "b"]}
    cluster(sample, 1, breaks("a", **nodes), good("a", **nodes))
    report = ask("hosts", sample.connection)
    assert keyed(report, "attempts", "failures", "left_out") == {"a": (3, 0, 3), "b": (3, 0, 3)}


def test_an_address_is_joined_to_its_name(sample):
    cluster(sample, 1, breaks("wn1", address="192.0.2.1"), good("192.0.2.2"))
    cluster(sample, 2, good("192.0.2.1"), jobs=30)
    assert keyed(ask("hosts", sample.connection), "attempts", "verdict")["wn1"] == (33, "ok")
    assert verdicts(sample, hosts=["192.0.2.1"]) == {"wn1": "ok"}


def test_a_name_that_may_be_one_of_the_addresses_gets_no_verdict(sample):
    cluster(sample, 1, breaks("wn1"), good("192.0.2.2"), jobs=6)
    cluster(sample, 2, good("192.0.2.1"), jobs=30, at=NOON + 500)
    row = keyed(ask("hosts", sample.connection))["wn1"]
    assert (row["verdict"], row["verdict_since"]) == (None, None)
    assert "only by address may be its own too" in row["explanation"]


def test_an_address_that_hosts_share_gets_no_verdict(sample):
    cluster(sample, 1, good("a", address="192.0.2.9"), jobs=8, at=NOON - 1000)
    cluster(sample, 1, good("b", address="192.0.2.9"), jobs=8, first=8, at=NOON - 1000)
    cluster(sample, 1, breaks("192.0.2.9"), good("c"), jobs=8, first=16)
    assert verdicts(sample) == {"192.0.2.9": None, "a": None, "b": None, "c": "ok"}


def test_a_recording_agrees_with_a_second_reading(tmp_path):
    log = RECORDINGS / "rotation-text" / "jobs.log"
    import_into(tmp_path / "ledger.db", log)
    runs = runs_in(log)
    # Cluster 2 exits 3 everywhere. Of cluster 1, jobs 11 to 22 were held or removed by command.
    judged = Counter(r.host for r in runs if r.exit_code == 0 or (r.job[0] == 1 and r.job[1] <= 10))
    everything = Counter(run.host for run in runs)
    assert keyed(ask("hosts", tmp_path / "ledger.db"), "attempts", "failures", "left_out", "verdict") == {
        host: (judged[host], 0, everything[host] - judged[host], "ok") for host in everything
    }


def test_failures_with_nothing_to_compare_them_with_are_shown_but_not_judged(tmp_path):
    log = RECORDINGS / "black-hole" / "job.log"
    import_into(tmp_path / "ledger.db", log)
    assert keyed(ask("hosts", tmp_path / "ledger.db"), "fast_failures", "verdict") == {
        "127.0.0.1": (log.read_text().count("Shadow exception!"), None)
    }


def test_the_result_decides_and_not_the_exit_code(sample):
    cluster(sample, 1, exits("bad", exit_code=0), good("fine", exit_code=3), jobs=5)
    report = ask("hosts", sample.connection)
    assert keyed(report, "failures", "verdict") == {"bad": (5, "black_hole"), "fine": (0, "ok")}


def test_a_post_scripts_verdict_is_given_as_the_reason(sample):
    cluster(sample, 1, good("bad", result="failed"), dag_node="A", post_script_exit_code=2)
    cluster(sample, 2, good("fine"), dag_node="B")
    assert keyed(ask("hosts", sample.connection), "last_reason")["bad"] == ("the POST script returned 2",)


def test_an_exit_with_no_known_result_neither_accuses_nor_vouches(sample):
    cluster(sample, 1, good("a", result=None, exit_code=None))
    cluster(sample, 1, good("b"), first=3)
    assert keyed(ask("hosts", sample.connection), "attempts", "left_out")["a"] == (0, 3)


def test_a_result_filter_picks_rows_and_changes_no_verdict(sample):
    cluster(sample, 1, exits("bad"), good("fine"), jobs=5)
    assert verdicts(sample, results=["failed"]) == {"bad": "black_hole"}
    assert verdicts(sample, results=["succeeded"]) == {"fine": "ok"}


def test_a_rescheduling_is_no_failure(tmp_path):
    report = ask("hosts", case(tmp_path, "rescheduled"))
    assert keyed(report, "attempts", "failures", "left_out") == {
        "wn1.example.org": (1, 0, 12),
        "wn2.example.org": (2, 0, 12),
    }


@pytest.mark.parametrize("checkpoints", [1, 40])
def test_a_job_that_is_rescheduled_often_does_not_hide_a_hosts_failures(sample, checkpoints):
    cluster(sample, 1, breaks("bad"), good("fine"), jobs=6)
    cluster(sample, 2, *[{"host": "bad", "outcome": "rescheduled"}] * checkpoints, jobs=2)
    rows = keyed(ask("hosts", sample.connection), "attempts", "failures", "verdict")
    assert rows["bad"] == (8, 6, "black_hole")


@pytest.mark.parametrize(
    ("name", "host", "failures", "verdict"),
    [
        ("plugin-broken-on-host", "wn1.example.org", 4, "black_hole"),
        ("host-out-of-memory", "wn1.example.org", 2, None),
        ("on-exit-hold-bad-host", "bad.example.org", 18, "black_hole"),
    ],
)
def test_a_hosts_faults_count_against_it_and_no_other(tmp_path, name, host, failures, verdict):
    rows = keyed(ask("hosts", case(tmp_path, name)), "failures", "verdict")
    assert rows.pop(host) == (failures, verdict)
    assert set(rows.values()) <= {(0, "ok")}


def test_it_takes_no_other_grouping_and_no_filter_that_would_skew_the_rate(sample):
    for by in (["owner"], ["host", "site"], ["job", "episode"]):
        with pytest.raises(UsageError, match="cannot be grouped"):
            ask("hosts", sample.connection, *by)
    with pytest.raises(UsageError, match="no outcome or cause"):
        ask("hosts", sample.connection, outcomes=["error"])
