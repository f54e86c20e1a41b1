"""A real DAG with planted delays, a retry, a hold, a sub-DAG and a rescue run."""

import os
import shutil
import sqlite3
from contextlib import closing
from importlib.resources import files

from condor_ledger.reports.dag import find_dags
from tests.support.record import import_into
from tests.support.waiting import wait_until

SETTINGS = files("condor_ledger.admin.setup").joinpath("templates/event-log.conf").read_text()
QUICK_DAGMAN = "DAGMAN_USER_LOG_SCAN_INTERVAL = 1\n"

# The planted path is prep, flaky twice, sub/long, gate, and after the rescue gate again and last. `quick`
# and sub/short run beside it. Each number is a sleep in seconds.
FILES = {
    "wf.dag": """
        JOB prep n.sub
        JOB quick n.sub
        JOB flaky n.sub
        SUBDAG EXTERNAL sub inner.dag
        JOB gate n.sub
        JOB last n.sub
        VARS prep seconds="2" extra="true"
        VARS flaky seconds="3" check="$(RETRY)"
        RETRY flaky 1
        SCRIPT POST gate /usr/bin/test -e fixed
        PARENT prep CHILD quick flaky
        PARENT quick flaky CHILD sub
        PARENT sub CHILD gate
        PARENT quick gate CHILD last
    """,
    "inner.dag": """
        JOB long n.sub
        JOB short n.sub
        VARS long seconds="5"
    """,
    "n.sub": """
        executable = {script}
        arguments = $(seconds:0) $(check:1)
        transfer_executable = false
        request_memory = 32
        request_disk = 1024
        # It waits until the test has held and released it.
        requirements = !$(extra:false) || MY.NumHolds > 0
        queue
    """,
}
HELD_SECONDS = 4
PATH = ["prep", "flaky", "flaky", "sub/long", "gate", "gate", "last"]


def write_workflow(pool):
    script = pool.script("node.sh", 'sleep "$1"\n[ "$2" != 0 ]')
    for name, text in FILES.items():
        path = pool.work_directory() / name
        path.write_text("\n".join(line.strip() for line in text.format(script=script).splitlines()))
        os.chown(path, pool.uid("alice"), -1)


def submit_dag(pool):
    return pool.run("condor_submit_dag", "wf.dag", user="alice").split("to cluster ")[1].split(".")[0] + ".0"


def dag_in(database, name):
    with closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as db:
        return next(iter(find_dags(db, name)), None)


def imported(folder, *logs):
    database = folder / f"{logs[0].name}-{len(logs)}.db"
    import_into(database, *(shutil.copy(log, folder) for log in logs))  # a copy is ours, and so trusted
    return dag_in(database, "wf.dag")


def run_workflow(pool):
    """Returns the ids of its two runs."""
    write_workflow(pool)
    first = submit_dag(pool)
    prep = f"{int(float(first)) + 1}.0"
    pool.wait_for_job(prep, "JobStatus == 1")
    pool.run("condor_hold", prep, user="alice")
    pool.wait_for_job(prep, f"time() - EnteredCurrentStatus >= {HELD_SECONDS}")
    pool.release(prep, user="alice")
    wait_until(lambda: not pool.job(first, "JobStatus"), "the first run to fail", 150, 1)
    shutil.copy(pool.work_directory() / "wf.dag.nodes.log", pool.directory / "first.nodes.log")
    (pool.work_directory() / "fixed").touch()
    rescue = submit_dag(pool)
    pool.wait_until_gone(rescue)
    return first, rescue


def test_the_planted_path_is_found(start_pool, tmp_path):
    pool = start_pool(SETTINGS + QUICK_DAGMAN)
    first, rescue = run_workflow(pool)
    began, ended = pool.history(first, "QDate")["QDate"], pool.history(rescue)["CompletionDate"]
    pause = pool.history(rescue, "QDate")["QDate"] - pool.history(first)["CompletionDate"]
    nodes_logs = pool.directory / "first.nodes.log", pool.work_directory() / "wf.dag.nodes.log"
    history = pool.directory / "spool" / "history"

    logged, remembered = imported(tmp_path, pool.event_log), imported(tmp_path, history)
    for dag in logged, remembered:
        assert [step.node for step in dag.path.steps if step.node] == PATH
        assert [(run.kind, run.inferred) for run in dag.runs] == [
            ("first", []),
            ("sub-dag", []),
            ("rescue", []),
        ]
        assert (dag.dag_job_ids[::2], dag.done, dag.result) == ([first, rescue], True, "succeeded")
        assert (dag.counts.total, dag.counts.succeeded) == (8, 8)
        parts = dag.path.parts
        assert sum(parts.values()) == dag.path.seconds
        # An event can be stamped a second after the date in the ad, and a busy machine runs slowly.
        assert abs(dag.path.seconds - (ended - began)) <= 2
        assert abs(parts["stopped"] - pause) <= 2
        assert 2 + 3 + 5 - 2 <= parts["running"] <= 2 + 3 + 5 + 8
        assert 3 - 1 <= parts["lost"] <= 3 + 3
    assert HELD_SECONDS - 1 <= logged.path.parts["held"] <= HELD_SECONDS + 5
    assert (logged.path.inferred, remembered.path.inferred) == ([], ["held"])

    whole = imported(tmp_path, pool.event_log, *nodes_logs)
    gate = next(node for node in whole.nodes if node.name == "gate")
    assert [(tried.exit_code, tried.post_script_exit_code) for tried in gate.tries] == [(0, 1), (0, 0)]

    alone = imported(tmp_path, nodes_logs[1])
    assert ([node.name for node in alone.nodes], alone.path, alone.done) == (["gate", "last"], None, None)


def test_the_queue_gives_the_edges_and_other_jobs_keep_nothing(start_pool, start_daemon):
    pool = start_pool(QUICK_DAGMAN)
    daemon = start_daemon(env=pool.environment)
    write_workflow(pool)
    first = submit_dag(pool)
    plain = pool.submit(hold=True)

    def with_edges():
        dag = dag_in(daemon.database, first)
        return dag and dag.path and dag

    dag = wait_until(with_edges, "the queue to be read")
    assert (dag.name, dag.done) == ("wf.dag", False)
    assert [(node.name, node.state, node.parents) for node in dag.nodes] == [("prep", "idle", [])]
    job = wait_until(lambda: [j for j in daemon.rows("jobs", plain) if j["owner"]], "the other job")[0]
    assert not [name for name in job["attributes"] if name.startswith(("DAG", "JobBatch"))]
