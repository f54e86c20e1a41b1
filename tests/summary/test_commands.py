"""`summary` and `show`, as people type them."""

import getpass
import json
import time

import pytest

from tests.summary.sweeps import finished, started, write
from tests.support.ledger import Daemon, ledger, rows
from tests.support.logtext import T0, JobLog
from tests.support.paths import CHECKOUT, RECORDINGS, SHARED_LOGS, needs_shared_logs
from tests.support.record import import_into
from tests.support.waiting import wait_until

SWEEP = SHARED_LOGS / "pool25" / "sweep-and-dags"
LIFECYCLE = RECORDINGS / "lifecycle"


def said(*arguments, **how):
    return " ".join(ledger(*arguments, **how).stdout.split())


@pytest.fixture
def sweep(tmp_path):
    start = time.time() - 7210
    logs = [finished(f"7.{n}", start=start, JobBatchName="fits") for n in range(8)]
    logs += [finished("7.8", start=start, exit_code=1), started("7.9", start=start)]
    logs += [started(f"7.{n}", start=start).held(50, 12, f"no file out.{n}") for n in (10, 11)]
    return write(tmp_path / "sweep.log", [*logs, started("7.12", start=start).held(50, 3, "too slow")])


@needs_shared_logs
def test_the_recorded_sweep_s_true_story():
    (summary,) = rows(
        "summary", "sweep", "--log", SWEEP / "EventLog", "--log", SWEEP / "history", "--year", 2026
    )
    assert (summary["states"], summary["results"]) == (
        {"running": 1, "held": 2, "completed": 37},
        {"succeeded": 34, "failed": 3},
    )
    told = {p["job_ids"][0]: (p["kind"], p["exit_code"], p["exit_signal"]) for p in summary["problems"]}
    assert told == {
        "9.7": ("failed", 1, None),
        "9.19": ("failed", 2, None),
        "9.23": ("failed", None, 11),
        "9.11": ("held", None, None),
        "9.30": ("held", None, None),
    }
    assert summary["problems"][2]["stderr"].endswith("/sim.7.err")
    assert (summary["peak_memory_mb"]["least"], summary["peak_memory_mb"]["most"]) == (27, 66)
    assert [job["job_id"] for job in summary["stragglers"]] == ["9.35"]


def test_the_readme_s_summary_is_that_of_its_recording():
    command, _, shown = (
        (CHECKOUT / "README.md").read_text().partition("$ condor-ledger summary ")[2].partition("\n")
    )
    log, *options = command.split()
    assert ledger("summary", CHECKOUT / log, *options, env={"TZ": "UTC"}).stdout == shown.partition("```")[0]
    (summary,) = rows("summary", CHECKOUT / log)
    assert [each["job_ids"] for each in summary["problems"]] == [["1.3", "1.14"], ["1.6", "1.20"], ["1.9"]]
    assert [job["job_id"] for job in summary["stragglers"]] == ["1.17"]


def test_a_live_log_shows_the_job_that_has_hung_since_its_last_event(sweep):
    text = said("summary", sweep)
    assert "Cluster 7 (fits) of alice on ap.example.org: not done" in text
    assert "13 jobs: 8 succeeded, 1 failed, 1 running, 3 held." in text
    assert "7.9 has run 2h 0m on wn1; half of its 8 siblings took 1m 40s or less" in text
    assert text.endswith("request_disk = 128 MB")


@pytest.mark.parametrize(
    ("which", "ids"),
    [
        ("held", "7.10 7.11 7.12"),
        ("failed", "7.8"),
        ("stragglers", "7.9"),
        ("7.11", "7.10 7.11"),
        ("removed", ""),
    ],
)
def test_ids_to_pipe(sweep, which, ids):
    assert ledger("summary", sweep, "--ids", which).stdout == "".join(f"{each}\n" for each in ids.split())


def test_ids_are_refused_where_they_could_mean_other_jobs(tmp_path):
    log = write(tmp_path / "a.log", [started("7.0").held(20), started("8.0", schedd="other.org").held(20)])
    refused = ledger("summary", log, "--ids", "held", check=False)
    assert (refused.returncode, refused.stdout) == (2, "")
    assert "several schedds" in refused.stderr


@pytest.mark.parametrize("how", [(), ("7",), ("--state", "held"), ("7", "--until", "2026-09-22")])
def test_an_id_that_a_later_job_has_is_left_out(tmp_path, how):
    logs = [started("7.0").held(20), started("7.1").held(20), started("7.0", start=T0 + 10**6)]
    assert ledger("summary", write(tmp_path / "a.log", logs), *how, "--ids", "held").stdout == "7.1\n"


def test_ids_of_several_owners_need_an_owner(tmp_path):
    logs = [started(f"{n}.0", owner=owner, JobBatchName="work").held(20) for n, owner in enumerate("ab", 1)]
    arguments = "summary", "work", write(tmp_path / "a.log", logs), "--ids", "held"
    assert "several owners" in ledger(*arguments, check=False).stderr
    assert ledger(*arguments, "--owner", "b").stdout == "2.0\n"


def test_a_filter_gives_no_verdict_on_the_whole(sweep):
    assert ": only the jobs that pass the filters 8 jobs" in said(
        "summary", "7", sweep, "--result", "succeeded"
    )
    assert ": not done 13 jobs" in said("summary", "7", sweep, "--host", "wn1")


def dag_run(dagman, node, start):
    own = JobLog(f"{dagman}.0", start).submit().ad(0, 0, Owner="alice", JobUniverse=7).execute(1, "ap")
    attributes = {"DAGNodeName": "fit", "DAGManJobId": dagman, "JobBatchName": f"wf.dag+{dagman}"}
    return own, finished(f"{node}.0", start=start + 5, **attributes)


def test_a_held_dagman_is_why_its_dag_is_stuck(tmp_path):
    dagman, node = dag_run(10, 11, time.time() - 900)
    log = write(tmp_path / "a.log", [dagman.held(200), node])
    assert "not done, and DAGMan's own job is held" in said("summary", log)
    assert ledger("summary", "10", log, "--ids", "held").stdout == "10.0\n"


def test_a_dag_whose_jobs_all_succeeded_is_listed_with_what_became_of_dagman(tmp_path):
    runs = [dag_run(dagman, dagman + 1, T0 + dagman) for dagman in (10, 20, 30, 40)]
    runs[0][0].terminated(200, 1)  # as after a POST script that failed, which no global log holds
    runs[1][0].terminated(200)
    runs[2][0].held(200)
    earlier = finished("20.0", start=T0 - 10**6, exit_code=1)  # another job of that id
    log = write(tmp_path / "a.log", [earlier, *(job for run in runs for job in run)])
    listed = [line.partition("  ")[0] for line in ledger("summary", log).stdout.splitlines()]
    expected = ["DAG 40 running", "DAG 30 held", "DAG 20", "DAG 10 failed"]
    assert [label for label in listed if label.startswith("DAG ")] == expected


def test_a_dag_s_file_means_the_logs_beside_it_also_after_a_rescue_run(tmp_path):
    (first, _), (rescue, node) = dag_run(10, 11, T0), dag_run(20, 21, T0 + 1000)
    write(tmp_path / "wf.dag.dagman.log", [first.terminated(200, 1), rescue.terminated(200)])
    write(tmp_path / "wf.dag.nodes.log", [node])
    text = said("summary", tmp_path / "wf.dag")
    assert text.startswith("DAG wf.dag of alice on ap.example.org: done, and succeeded")
    assert "each run overwrites the nodes log" in text


@pytest.mark.parametrize("command", ["summary", "show"])
def test_a_dag_s_file_means_its_dag_where_the_nodes_log_does_not_name_it(command):
    """As HTCondor 23.9 wrote it: DAGMan 18.0 exited with 1 after A had succeeded and B had failed thrice."""
    text = said(command, LIFECYCLE / "d.dag")
    assert text.startswith("DAG d.dag on ap.pool.test: done, and failed")
    assert "B: exit 1 (20.0, 21.0, 22.0)" in text
    assert "4 jobs: 1 succeeded, 3 failed." in text


def test_the_dagman_of_such_a_log_is_the_one_that_ran_its_nodes(tmp_path):
    first = JobLog("10.0").submit().execute(1, "ap").terminated(200, 1)
    rescue = JobLog("20.0", T0 + 1000).submit().execute(1, "ap").terminated(200)
    node = JobLog("21.0", T0 + 1005).submit().execute(1).terminated(9)
    nodes_log = tmp_path / "wf.dag.nodes.log"
    nodes_log.write_text(node.text.replace("\n...\n", "\n    DAG Node: fit\n...\n", 1))
    assert rows("summary", nodes_log)[0]["dag"]["result"] is None
    write(tmp_path / "wf.dag.dagman.log", [first, rescue])
    (summary,) = rows("summary", tmp_path / "wf.dag")
    assert (summary["dag"]["dag_job_ids"], summary["dag"]["result"]) == (["20.0"], "succeeded")
    write(tmp_path / "wf.dag.dagman.log", [first])
    assert rows("summary", tmp_path / "wf.dag")[0]["dag"]["result"] is None


def test_one_screen_whatever_the_size(tmp_path):
    words = [f"{a}{b}{c}" * 90 for a in "abcdefgh" for b in "abcdefgh" for c in "abcdefgh"]
    logs = [
        started(f"7.{n}", host=f"wn{n}").held(50, 3, f"\x1b[2J {word} 界") for n, word in enumerate(words)
    ]
    logs += [finished(f"7.{1000 + n}", 9000 if n < 9 else 100) for n in range(400)]
    text = ledger("summary", write(tmp_path / "a.log", logs)).stdout
    assert len(text.splitlines()) <= 40
    assert max(map(len, text.splitlines())) <= 80
    assert "... and 507 jobs for 507 other reasons" in text
    assert "\x1b" not in text


def recent_work(directory):
    now, me = time.time(), getpass.getuser()
    logs = [
        finished("1.0", start=now - 30 * 86400, owner=me),
        finished("4.0", start=now - 900, owner="other"),
    ]
    return write(
        directory / "a.log", logs + [finished(f"{n}.0", start=now - 900 + n, owner=me) for n in (2, 3)]
    )


def test_with_no_argument_it_covers_the_caller_s_recent_work(tmp_path):
    import_into(tmp_path / "db", recent_work(tmp_path))
    (summary,) = rows("summary", "--db", tmp_path / "db")
    assert [part["name"] for part in summary["parts"]] == ["3", "2"]
    assert rows("summary", "--db", tmp_path / "db", "--host", "wn1")[0]["jobs"] == 2
    assert rows("summary", "--db", tmp_path / "db", "--since", "60d")[0]["jobs"] == 3
    assert rows("summary", "--db", tmp_path / "db", "--owner", "other")[0]["name"] == "4"


def test_a_daemon_answers_for_the_caller_and_opens_no_file_for_a_name(tmp_path, sweep):
    daemon = Daemon(tmp_path, recent_work(tmp_path), "--timezone", "UTC")
    try:
        daemon.start()
        wait_until(lambda: len(rows("jobs", "--url", daemon.url)) == 4, "the log to be read")
        assert rows("summary", "--url", daemon.url)[0]["jobs"] == 2
        assert json.loads(daemon.get("/api/v1/summary?name=4")[1])[0]["owners"] == ["other"]
        assert daemon.get(f"/api/v1/summary?name={sweep}")[0] == 404
    finally:
        daemon.close()


def test_a_name_that_means_nothing_is_named(sweep):
    assert "no DAG, batch or DAG node 'fitz'" in ledger("summary", "fitz", sweep, check=False).stderr
    assert "passes these filters" in ledger("summary", "7", sweep, "--state", "gone", check=False).stderr
    assert "typo.log" in ledger("show", "typo.log", check=False).stderr


@pytest.mark.parametrize("flag", [(), ("--log",)])
def test_show_takes_a_log_of_one_job_for_that_job(flag):
    log = LIFECYCLE / "ckpt.log"
    assert ledger("show", *flag, log).stdout == ledger("show", "2.0", "--log", log).stdout


def test_show_leads_with_the_summary_of_a_cluster_and_keeps_its_json(sweep):
    assert said("show", "7", "--log", sweep).startswith("Cluster 7 (fits) of alice")
    assert said("show", sweep).startswith("Cluster 7 (fits) of alice")
    assert [story["job_id"] for story in rows("show", "7.", "--log", sweep)] == [f"7.{n}" for n in range(13)]


def test_show_takes_a_dag_node_for_its_tries(tmp_path):
    tries = [finished(f"{n}.0", exit_code=9 - n, DAGNodeName="fit") for n in (8, 9)]
    log = write(tmp_path / "a.log", [*tries, finished("10.0", DAGNodeName="merge")])
    text = said("show", "fit", "--log", log)
    assert text.index("DAG node fit") < text.index("Job 8.0 of alice") < text.index("Job 9.0 of alice")
    assert "10.0" not in text
