"""The summary's figures, against values that are worked out by hand."""

import time
from contextlib import closing

import pytest

from condor_ledger.reports.filters import Filters
from condor_ledger.reports.reasons import general_reason
from condor_ledger.reports.summary import summaries
from condor_ledger.store.reader import open_for_queries
from tests.summary.sweeps import finished, started, write
from tests.support.logtext import T0, JobLog
from tests.support.record import import_into

KILLED = "Job has gone over cgroup memory limit of 2048 megabytes. Last measured usage: 0 megabytes."


@pytest.fixture
def summed_up(tmp_path):
    def summarise(logs, *names):
        import_into(tmp_path / "db", write(tmp_path / "log", logs))
        with closing(open_for_queries(tmp_path / "db")) as db:
            return summaries(db, names, Filters(), time.time())

    return summarise


def advice_of(summary):
    return {each.command: each for each in summary.requests[0].advice}


def test_counts_spread_and_core_hours(summed_up):
    logs = [finished(f"7.{n}", 360 * (n + 1), 100 + 10 * n, cpus=2) for n in range(20)]
    logs += [finished("7.20", 1800, 5, exit_code=3, cpus=2), started("7.21", cpus=2).held(910)]
    (summary,) = summed_up([*logs, JobLog("7.22").submit().aborted(5)], "7")
    assert (summary.kind, summary.name, summary.jobs, summary.attempts) == ("cluster", "7", 23, 22)
    assert summary.states == {"completed": 21, "held": 1, "removed": 1}
    assert summary.results == {"succeeded": 20, "failed": 1}
    run, memory = summary.run_seconds, summary.peak_memory_mb
    assert (run.jobs, run.least, run.median, run.p95, run.most) == (20, 360, 3600, 6840, 7200)
    assert (memory.least, memory.median, memory.p95, memory.most) == (100, 190, 280, 290)
    # 2 cores for 0.1 + 0.2 + ... + 2 hours; and for half an hour and a quarter.
    assert (summary.kept_core_hours, summary.lost_core_hours, summary.at_least) == (42, 1.5, False)
    assert summary.stragglers == []


def test_done_is_unknown_where_the_log_fell_silent(summed_up):
    now = time.time()
    logs = [finished("1.0"), started("2.0"), started("3.0", start=now - 60)]
    assert [each.done for each in summed_up(logs, "1", "2", "3")] == [True, None, False]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (
            "Error from slot1_3@wn12.example.org: no such file",
            "Error from slot2@gpu-a.other.org: no such file",
        ),
        ("reading /data/a/x.root: not there", "reading /scratch/run/other.txt: not there"),
        ("reading 'osdf:///ns/a.tar' failed after 3.5s", "reading 'https://host/b' failed after 12s"),
        ("over the limit of 2048 megabytes", "over the limit of 512 megabytes"),
        ("failed to send file out.dat to <192.0.2.1:9618>", "failed to send file result.csv to <[::1]:40>"),
    ],
)
def test_reasons_that_differ_in_a_host_a_path_or_a_number_are_alike(one, other):
    assert general_reason(one) == general_reason(other)


def test_reasons_that_differ_in_their_words_are_not_alike():
    reasons = ["reading /a: Permission denied", "reading /a: No such file", "MY.Memory > 1", "MY.Disk > 1"]
    assert len(set(map(general_reason, reasons))) == 4


def test_failures_and_holds_are_grouped_with_their_hosts_and_stderr(summed_up):
    def held(proc, host, subcode=2):
        reason = (
            f"Transfer output files failure at execution point slot1_{proc}@{host} reading out/{proc}.dat"
        )
        return started(f"7.{proc}", host=host).held(50, 12, reason, subcode)

    logs = [held(9, "north"), held(10, "south"), held(11, "south"), held(3, "north", subcode=28)]
    logs += [finished(f"7.{n}", exit_code=1, Err=f"e.{n}", Iwd="/home/alice") for n in (0, 1)]
    logs += [finished("7.2", exit_code=2), started("7.4").requeued(20, 5), started("7.5").evicted(20)]
    (summary,) = summed_up(logs, "7")
    assert [(p.kind, p.job_ids, p.hosts, p.exit_code, p.stderr) for p in summary.problems] == [
        ("held", ["7.9", "7.10", "7.11"], {"south": 2, "north": 1}, None, None),
        ("failed", ["7.0", "7.1"], {"wn1": 2}, 1, "/home/alice/e.0"),
        ("held", ["7.3"], {"north": 1}, None, None),
        ("failed", ["7.2"], {"wn1": 1}, 2, None),
        ("retrying", ["7.4"], {"wn1": 1}, 5, None),
    ]


def test_a_job_that_was_removed_while_held_has_the_hold_s_reason(summed_up):
    logs = [started("7.0").held(20, 3, "first").released(30).execute(40).held(50, 12, "no file").aborted(60)]
    (summary,) = summed_up([*logs, started("7.1").held(20, 12, "no file").released(30).aborted(40)], "7")
    assert [(p.kind, p.was_held, p.reason, p.reason_code, p.hosts) for p in summary.problems] == [
        ("removed", True, "no file", 12, {"wn1": 1}),
        ("removed", False, "via condor_rm (by user alice)", None, {}),
    ]


def test_a_hold_while_idle_blames_no_host(summed_up):
    (summary,) = summed_up([started("7.0").evicted(20).held(900)], "7")
    assert [(p.kind, p.hosts) for p in summary.problems] == [("held", {})]


def test_a_straggler_is_judged_by_its_own_cluster(summed_up):
    short = [finished(f"1.{n}", 100 + n) for n in range(9)]
    long = [finished(f"2.{n}", 5000 + n) for n in range(9)]
    (summary,) = summed_up(
        [*short, finished("1.9", 2000), started("1.10", host="wn9"), started("2.9"), *long]
    )
    # The log's last event is 5,008 s after every start.
    assert [(s.job_id, s.state, s.host, s.run_seconds, s.sibling_seconds) for s in summary.stragglers] == [
        ("1.10", "running", "wn9", 5008, 104),
        ("1.9", "completed", "wn1", 2000, 104),
    ]


def test_a_second_peak_and_a_few_siblings_make_no_stragglers(summed_up):
    two_peaks = [finished(f"1.{n}", 100 if n < 14 else 3000 + n) for n in range(20)]
    few = [finished(f"2.{n}", 100 if n else 9000) for n in range(4)]
    assert summed_up(two_peaks + few)[0].stragglers == []


def test_the_advice_fits_all_but_one_in_a_hundred(summed_up):
    logs = [finished(f"7.{n}", 100, 600 + n, cpus=4, busy=1.9) for n in range(199)]
    (summary,) = summed_up([*logs, finished("7.199", 100, 2000, cpus=4, busy=3.5)])
    advice = advice_of(summary)
    # The 198th smallest is 797 MB. A fifth more is 957 MB, and the next step of 128 is 1,024.
    assert [(a.line, a.requested, a.jobs, a.would_not_fit) for a in advice.values()] == [
        ("request_cpus = 2", 4, 200, 1),
        ("request_memory = 1 GB", 2048, 200, 1),
        ("request_disk = 128 MB", 1000, 200, 0),
    ]


def test_a_request_that_was_enough_for_all_is_not_raised(summed_up):
    (summary,) = summed_up([finished(f"7.{n}", 100, 2000) for n in range(9)])
    assert advice_of(summary)["request_memory"].line == "request_memory = 2 GB"


def test_a_killed_job_s_peak_is_a_lower_bound(summed_up):
    killed = started("7.9").ad(10, 1, RequestMemory=2048).held(50, 34, KILLED, 102)
    (summary,) = summed_up([*(finished(f"7.{n}", 100, 1500) for n in range(9)), killed])
    memory = advice_of(summary)["request_memory"]
    assert (memory.line, memory.jobs, memory.would_not_fit, memory.killed) == (
        "request_memory = 3 GB",
        10,
        0,
        1,
    )


@pytest.mark.parametrize(
    ("subcode", "asked", "command", "line"),
    [
        (102, {"RequestMemory": 1000}, "request_memory", "request_memory = 1536 MB"),
        (104, {"RequestDisk": 1024000}, "request_disk", "request_disk = 1536 MB"),
        (102, {}, "request_memory", None),
    ],
)
def test_a_killed_job_needs_more_than_it_had_whatever_was_last_measured(
    summed_up, subcode, asked, command, line
):
    killed = (
        started("7.9").ad(10, 1, **asked).image_size(20, 20).held(50, 21, "usage exceeded request", subcode)
    )
    (summary,) = summed_up([*(finished(f"7.{n}", 100, 100) for n in range(5)), killed])
    assert {each.command: each.line for each in summary.requests[0].advice}.get(command) == line


def test_failed_starts_are_told_after_the_job_has_moved_on(summed_up):
    job = JobLog("7.0").submit()
    for at, host in [(10, "bad"), (100, "bad"), (200, "odd")]:
        job.input_started(at, host).shadow_exception(at + 1, f"Error from slot1@{host}: it broke")
    (summary,) = summed_up([job.execute(300).terminated(400)])
    assert (summary.problems, summary.errors_at) == ([], {"bad": 2, "odd": 1})


def test_jobs_that_crashed_early_give_no_advice(summed_up):
    assert summed_up([finished(f"7.{n}", 100, 3, exit_code=1) for n in range(9)])[0].requests == []


@pytest.mark.parametrize(("use", "is_advised"), [(0, True), (0.4, False)])
def test_an_idle_gpu_is_given_up(summed_up, use, is_advised):
    (summary,) = summed_up([finished(f"7.{n}", gpu=use) for n in range(3)])
    assert ("request_gpus" in advice_of(summary)) == is_advised


def test_each_use_of_a_cluster_s_id_has_its_own_summary(summed_up):
    first = [finished(f"7.{n}") for n in range(3)]
    elsewhere = [finished(f"7.{n}", start=T0 + 5, exit_code=1, schedd="other.org") for n in range(2)]
    again = [finished("7.0", start=T0 + 10**6)]
    assert [part.jobs for part in summed_up([*first, *elsewhere, finished("8.0")])[0].parts] == [2, 1, 3]
    found = summed_up(first + elsewhere + [finished("8.0")] + again, "7")
    assert [(each.schedds, each.results) for each in found] == [
        (["ap.example.org"], {"succeeded": 3}),
        (["other.org"], {"failed": 2}),
        (["ap.example.org"], {"succeeded": 1}),
    ]
