"""A DAG as one object: its runs, its nodes and the path that decided its length."""

import io
import sqlite3

import msgspec
import pytest

from condor_ledger.cli.output.dag import write_dag
from condor_ledger.cli.output.screen import Screen
from condor_ledger.reports.dag import find_dags, jobs_of
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.lists import list_jobs
from tests.support.dags import DagLog, planted, post_script
from tests.support.logtext import JobLog
from tests.support.paths import SHARED_LOGS, needs_shared_logs
from tests.support.record import import_into

RECORDING = SHARED_LOGS / "pool25" / "sweep-and-dags"


@pytest.fixture
def record(tmp_path):
    """Opens a record of hand-written logs, or of files."""
    opened = []

    def of(*logs, files=(), name="jobs.log"):
        folder = tmp_path / str(len(opened))
        folder.mkdir()
        (folder / name).write_text("".join(log.text for log in logs))
        import_into(folder / "ledger.db", *(files or [folder / name]), timezone="UTC")
        opened.append(sqlite3.connect(folder / "ledger.db"))
        return opened[-1]

    yield of
    for db in opened:
        db.close()


def only(db, name="wf.dag"):
    (dag,) = find_dags(db, name)
    return dag


def runs(db, name="wf.dag", owner=None):
    return [dag.dag_job_ids for dag in find_dags(db, name, owner)]


def route(dag):
    return [step.node + "?" * len(step.inferred) for step in dag.path.steps if step.node]


def parts(dag):
    assert sum(dag.path.parts.values()) == sum(step.seconds for step in dag.path.steps) == dag.path.seconds
    assert sum(span.seconds for step in dag.path.steps for span in step.spans) == dag.path.seconds
    return {part: seconds for part, seconds in dag.path.parts.items() if seconds}


def clusters(db, filters):
    return [int(float(job.job_id)) for job in list_jobs(db, filters)]


def written(dag, **how):
    write_dag(Screen(stream := io.StringIO()), dag, **how)
    return stream.getvalue()


def failing(cluster, at, **how):
    """a succeeds and b fails."""
    run = DagLog(cluster, at, **how).node(cluster + 1, "a", at + 1, at + 5)
    return run.node(cluster + 2, "b", at + 6, at + 9, "a", exit_code=1).end(at + 10, 1)


def rescuing(cluster, at, exit_code=0, **how):
    run = DagLog(cluster, at, **how).node(cluster + 1, "b", at + 1, at + 5, "a", exit_code)
    return run.end(at + 10, exit_code)


def test_the_planted_path_and_its_parts(record):
    dag = only(record(*planted()))
    assert route(dag) == ["a", "b", "b", "inner/slow", "c", "c", "d"]
    assert parts(dag) == {
        "running": 20 + 10 + 30 + 5 + 10,
        "waiting": 2 + 2 + 1 + 5,
        "held": 10,
        "lost": 7 + 4 + 5,
        "dagman": 1 + 1 + 2 + 2 + 2 + 1 + 3 + 2 + 1 + 1 + 1 + 2,
        "stopped": 100,
    }
    assert (dag.path.seconds, dag.path.inferred) == (230, [])


def test_a_node_has_its_tries_in_every_run_and_their_cost(record):
    dag = only(record(*planted()))
    nodes = {node.name: node for node in dag.nodes}
    assert (dag.name, dag.done, dag.result, dag.counts.total, dag.counts.succeeded) == (
        *("wf.dag", True, "succeeded"),
        *(8, 8),
    )
    assert [(run.kind, run.node, run.inferred) for run in dag.runs] == [
        *(("first", None, []), ("sub-dag", "inner", []), ("rescue", None, [])),
    ]
    assert [(t.dag_job_id, t.job_id, t.result, t.post_script_exit_code) for t in nodes["c"].tries] == [
        ("1.0", "9.0", "failed", 1),
        ("10.0", "11.0", "succeeded", 0),
    ]
    assert (nodes["b"].kept_seconds, nodes["b"].lost_seconds, nodes["d"].parents) == (10, 11, ["side", "c"])
    assert nodes["a"].kept_core_hours == pytest.approx(2 * 20 / 3600, abs=1e-6)
    assert (nodes["inner"].is_sub_dag, nodes["inner"].kept_core_hours) == (True, 0)
    assert msgspec.to_builtins(dag)["path"]["parts"]["held"] == 10


@pytest.mark.parametrize("name", ["1", "1.0", "6", "10.0", "wf.dag", "wf.dag+1", "wf.dag+10", " 01 "])
def test_each_name_means_the_whole_dag_also_as_a_filter(record, name):
    db = record(*planted(), failing(20, 5, file="wf.dag2"))
    assert runs(db, name) == [["1.0", "6.0", "10.0"]]
    expected = [2, 3, 4, 5, 6, 7, 8, 9, 11, 12]
    assert clusters(db, Filters(dags=[name])) == clusters(db, jobs_of(only(db, name))) == expected


@pytest.mark.parametrize("name", ["2", "1.1", "99", "", "wf", "a", "%", "wf.dag+2", "9" * 30, "'"])
def test_other_names_are_no_dags(record, name):
    db = record(*planted())
    assert find_dags(db, name) == clusters(db, Filters(dags=[name])) == []


def test_a_dag_without_nodes_selects_no_job(record):
    db = record(DagLog(1).end(1, 1), failing(2, 10))
    assert runs(db) == [["1.0"], ["2.0"]]
    assert clusters(db, jobs_of(only(db, "1"))) == []


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ([rescuing(10, 100)], [[1, 10]]),
        ([rescuing(10, 100, 1), rescuing(20, 200)], [[1, 10, 20]]),
        ([DagLog(10, 100).end(101, 1), rescuing(20, 200)], [[1, 10, 20]]),
        ([DagLog(10, 100)], [[1, 10]]),
        ([failing(10, 100)], [[1], [10]]),
        ([failing(10, 100), rescuing(20, 200)], [[1], [10, 20]]),
        ([rescuing(10, 100, 1), failing(20, 200)], [[1, 10], [20]]),
        ([rescuing(10, 100), rescuing(20, 200)], [[1, 10], [20]]),
        ([rescuing(10, 100, owner="bob")], [[1], [10]]),
        ([rescuing(10, 100, schedd="other.example.org", ip="192.0.2.2")], [[1], [10]]),
        ([failing(10, 2, folder="/other"), rescuing(20, 200)], [[1, 20], [10]]),
        ([rescuing(10, 3)], [[1], [10]]),
    ],
)
def test_a_rescue_run_continues_a_dag_and_a_new_start_does_not(record, later, expected):
    assert runs(record(failing(1, 0), *later)) == [[f"{n}.0" for n in each] for each in expected]


def test_a_rescue_run_that_skips_nothing_is_a_guess(record):
    first = DagLog(1).node(2, "a", 1, 5, exit_code=1).end(6, 1)
    dag = only(record(first, DagLog(3, 50).node(4, "a", 51, 55).end(56)))
    assert dag.runs[1].inferred == ["kind"]
    assert "3.0 is a rescue run is a guess" in dag.notes[0]


def test_a_batch_name_of_its_own_names_it_and_its_rescue_run(record):
    db = record(failing(1, 0, batch="night 7"), rescuing(10, 100, batch="night 7"))
    assert runs(db, "night 7") == runs(db, "10") == [["1.0", "10.0"]]


def test_an_id_that_was_used_twice_names_two_dags(record):
    db = record(failing(1, 0), failing(1, 900_000, file="new.dag"))
    assert [(dag.name, len(dag.nodes[0].tries)) for dag in find_dags(db, "1")] == [
        ("wf.dag", 1),
        ("new.dag", 1),
    ]


def test_another_owner_s_job_does_not_join_and_is_not_seen(record):
    intruder = DagLog(1, owner="bob").submit(7, "mine", 3).execute(3).terminated(4)
    db = record(failing(1, 0), intruder)
    for owner, names in ("alice", ["a", "b"]), ("bob", ["mine"]):
        assert [[node.name for node in dag.nodes] for dag in find_dags(db, "1", owner)] == [names]
    assert [len(dag.nodes) for dag in find_dags(db, "1")] == [2, 1]
    assert find_dags(db, "1", "bob")[0].runs[0].job_key is None
    assert runs(db, owner="carol") == []


def test_a_sub_dag_is_found_without_the_dagman_jobs(record):
    outer = DagLog(1).node(2, "a", 1, 5)
    inner = outer.sub_dag(3, "inner", 6, "a").node(4, "a", 7, 9)
    dag = only(record(outer.logs[1], inner.logs[1]), "3")
    assert ([node.name for node in dag.nodes], dag.done) == (["a", "3.0/a"], None)


def test_a_sub_dag_that_is_retried_keeps_its_nodes(record):
    outer = DagLog(1)
    outer.sub_dag(2, "inner", 1).node(3, "x", 2, 4).node(4, "y", 5, 8, "x", exit_code=1).end(9, 1)
    outer.sub_dag(5, "inner", 10).node(6, "y", 11, 15, "x").end(16)
    dag = only(record(outer.end(17)))
    assert [(node.name, len(node.tries)) for node in dag.nodes] == [
        ("inner", 2),
        ("inner/x", 1),
        ("inner/y", 2),
    ]
    assert (route(dag), parts(dag)) == (
        ["inner/x", "inner/y", "inner/y"],
        {"running": 6, "lost": 3, "dagman": 8},
    )


def test_the_job_that_failed_stands_for_a_node_of_several(record):
    run = DagLog(1).node("2.0", "a", 1, 4).node("2.1", "a", 1, 5, exit_code=7)
    run.submit("2.2", "a", 1).execute(1).aborted(6)
    (node,) = only(record(run.end(7, 1))).nodes
    assert [(t.job_id, t.exit_code, t.result, len(t.job_keys)) for t in node.tries] == [
        ("2.1", 7, "failed", 3)
    ]


def test_a_post_script_can_rescue_a_failed_job_seen_or_not(record):
    run = DagLog(1).node(2, "unseen", 1, 5, exit_code=1)
    post_script(run.submit(3, "seen", 6, "unseen").execute(6).terminated(8, 1), 9, "seen", 0)
    tries = [node.tries[0] for node in only(record(run.end(10))).nodes]
    assert [(t.result, t.inferred) for t in tries] == [("succeeded", ("result",)), ("succeeded", ())]


def test_an_unfinished_dag_has_its_path_so_far(record):
    run = DagLog(1).node(2, "a", 1, 5).node(3, "done", 6, 30, "a")
    run.submit(4, "stuck", 6, "a").held(10, reason="no input").ad(40, 12)
    run.dagman.ad(6, 1, DAG_NodesTotal=4, DAG_NodesDone=1, DAG_NodesFailed=0)
    dag = only(record(run))
    assert (dag.done, dag.result, route(dag)) == (False, None, ["a", "stuck"])
    assert "4 nodes: 2 succeeded, 1 held, 1 not submitted yet" in written(dag)
    assert "Held      stuck: held (4.0): no input" in written(dag)


def test_the_time_that_dagman_itself_is_held_is_held_time(record):
    run = DagLog(1).node(2, "a", 1, 5).node(3, "b", 60, 70, "a")
    run.dagman.evicted(7).held(7).released(57).event(1, 59, "Job executing on host: <192.0.2.1:9618>")
    assert parts(only(record(run.end(71)))) == {"running": 14, "held": 50, "waiting": 2, "dagman": 5}


@pytest.mark.parametrize("parents", ["noop", None, ",".join(["early"] * 400), ""], ids=lambda p: str(p)[:5])
def test_timing_places_a_node_whose_parents_are_not_all_known(record, parents):
    """A NOOP node has no job, DAGMan cuts a long list short, and a FINAL node has no parents."""
    run = DagLog(1).node(2, "early", 1, 5).node(3, "late", 1, 50).node(4, "z", 52, 60, parents)
    dag = only(record(run.end(61)))
    assert (route(dag), dag.path.inferred) == (["late", "z?"], ["edge"])


def test_a_service_node_is_not_waited_for(record):
    run = DagLog(1).node(3, "a", 1, 20)
    run.submit(2, "service", 1).execute(1).aborted(21)
    assert route(only(record(run.end(22)))) == ["a"]


def test_an_old_nodes_log_is_named_by_its_file(record):
    log = JobLog("2.0").event(0, 0, "Job submitted from host: <192.0.2.1:9618>\n    DAG Node: a")
    db = record(log.execute(1).terminated(5, 2), name="wf.dag.nodes.log")
    dag = only(db)
    assert (dag.dag_job_ids, dag.path, [(n.name, n.state) for n in dag.nodes]) == (
        [],
        None,
        [("a", "failed")],
    )
    assert clusters(db, Filters(dags=["wf.dag"])) == clusters(db, jobs_of(dag)) == [2]
    assert find_dags(db, "f.dag") == []


def chain(length, exit_code=0):
    run = DagLog(1)
    for n in range(length):
        run.node(
            n + 2,
            f"node-{n:05}-{'x' * 40}",
            3 * n,
            3 * n + 2,
            f"node-{n - 1:05}-{'x' * 40}" * (n > 0),
            exit_code,
        )
    return run


def test_the_text_is_short_whatever_the_size(record):
    failures = DagLog(1)
    for n in range(300):
        failures.node(n + 2, f"n{n}", 1, 2 + n, exit_code=1)
    for run in chain(300), failures:
        dag = only(record(run.end(900, 1), DagLog(400, 1000).end(1001, 1)))
        lines = written(dag).splitlines()
        assert len(lines) <= 15
        assert max(map(len, lines)) <= 80
    assert "and 297 more failed" in written(dag)
    assert all(f"\nn{n} " in written(dag, in_full=True) for n in range(300))


def test_the_work_grows_no_faster_than_the_dag(record):
    def steps_of_sqlite(length):
        db, steps = record(chain(length).end(3 * length, 1), rescuing(length + 5, 4 * length)), []
        db.set_progress_handler(lambda: steps.append(1), 100)
        assert len(route(only(db))) == length + 1
        assert len(clusters(db, Filters(dags=["1"]))) == length + 1
        return len(steps)

    assert steps_of_sqlite(1200) < 4.4 * steps_of_sqlite(300)


@needs_shared_logs
class TestTheRecording:
    def tries(self, dag):
        return {node.name: [(t.job_id, t.result) for t in node.tries] for node in dag.nodes}

    @pytest.mark.parametrize("log", ["EventLog", "history"])
    def test_the_tries_are_the_true_ones(self, record, log):
        dag = only(record(files=[RECORDING / log]), "20")
        assert (dag.dag_job_ids, dag.result) == (["11.0", "20.0"], "succeeded")
        assert self.tries(dag) == {
            "prep": [("12.0", "succeeded")],
            "flaky": [("13.0", "failed"), ("17.0", "failed"), ("19.0", "succeeded")],
            "bad": [("14.0", "failed"), ("18.0", "failed"), ("21.0", "succeeded")],
            "slow": [("15.0", "succeeded")],
            "postfail": [("16.0", "failed"), ("22.0", "succeeded")],
            "merge": [("23.0", "succeeded")],
        }
        assert (dag.path is None) == (log == "EventLog")

    def test_the_history_and_the_nodes_log_give_the_path(self, record):
        dag = only(record(files=[RECORDING / "history", RECORDING / "userlogs/dag/wf.dag.nodes.log"]), "11")
        assert route(dag) == ["prep", "slow", "postfail", "merge"]
        # From 10:30:29 to 10:32:39, with no DAGMan from 10:31:20 to 10:32:18.
        assert (dag.path.seconds, parts(dag)["stopped"], parts(dag)["running"]) == (130, 58, 3 + 35 + 3 + 4)

    def test_a_failed_pre_script_is_counted_but_has_no_name(self, record):
        dag = only(record(files=[RECORDING / "history"]), "p.dag")
        assert (dag.counts.failed, self.tries(dag)) == (2, {"postfail": [("25.0", "failed")]})
        assert "1 failed node that these logs cannot name" in dag.notes[0]

    def test_the_nodes_log_alone_has_the_post_script_but_not_the_end(self, record):
        dag = only(record(files=[RECORDING / "userlogs/dag2/p.dag.nodes.log"]), "24")
        assert (dag.done, dag.result, dag.nodes[0].tries[0].post_script_exit_code) == (None, None, 1)

    def test_a_failure_that_the_event_log_does_not_explain_is_said_first(self, record):
        assert (
            only(record(files=[RECORDING / "EventLog"]), "24").notes[0].startswith("DAGMan failed although")
        )
