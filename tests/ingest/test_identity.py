"""Which events are one job, and which keys and names it keeps."""

from collections import Counter

import pytest

from condor_ledger.ingest import rebuild
from condor_ledger.record import history
from condor_ledger.rules.decisions import Action
from condor_ledger.store import records
from condor_ledger.store.audit import save_actions
from tests.mirror.ledgers import commit
from tests.record.feeding import File, at_once, feed, keep_up
from tests.support.logtext import T0, JobLog
from tests.support.record import counted_endings, events_of, import_into, select, whole_record

DAY = 86400


@pytest.fixture
def read(tmp_path):
    """Import one more log, and return all jobs."""

    def read(name, *logs, **how):
        (tmp_path / name).write_text("".join(log.text for log in logs))
        import_into(tmp_path / "db", tmp_path / name, **how)
        return select(tmp_path / "db", "SELECT * FROM job_rows ORDER BY first_seen_at, schedd, dag_node")

    return read


def column(rows, name):
    return [row[name] for row in rows]


def test_one_id_on_two_schedds_by_alias(read):
    read("a", JobLog().submit(0, "ap1").execute(5, "wn1"))
    jobs = read("b", JobLog().submit(0, "ap2").execute(5, "wn2"))
    assert [(job["schedd"], job["hosts"]) for job in jobs] == [("ap1", '["wn1"]'), ("ap2", '["wn2"]')]


def test_one_id_on_two_schedds_by_address_whatever_the_port(read):
    for name, address in enumerate(["192.0.2.1:9618", "192.0.2.2:9618", "192.0.2.2:4000?sock=x"]):
        jobs = read(f"log{name}", JobLog().event(0, 0, f"Job submitted from host: <{address}>"))
    assert column(jobs, "schedd") == ["192.0.2.1", "192.0.2.2"]


def test_two_schedds_of_one_host_by_global_job_id(read):
    read("a", JobLog().submit().ad(0, 0, GlobalJobId="a@ap#1.0#5"))
    assert column(read("b", JobLog().submit().ad(0, 0, GlobalJobId="b@ap#1.0#5")), "schedd") == [
        "a@ap",
        "b@ap",
    ]


def test_two_schedds_by_configured_name(read):
    read("a", JobLog().execute(5, "wn1"), schedd="one")
    assert column(read("b", JobLog().execute(5, "wn2"), schedd="two"), "schedd") == ["one", "two"]


def test_an_id_after_a_wrap_is_another_job(read):
    read("a", JobLog().submit().execute(5).terminated(9), JobLog().submit(9 * DAY))
    jobs = read("b", JobLog().execute(9 * DAY + 5, "wn2"))
    assert column(jobs, "hosts") == ['["wn1"]', '["wn2"]']


def test_a_job_keeps_its_keys_when_its_000_turns_up(read, tmp_path):
    (before,) = read("late", JobLog().evicted(50).execute(60, "wn2"))
    keys = select(tmp_path / "db", "SELECT attempt_key FROM attempts")
    (after,) = read("early", JobLog().submit().execute(5))
    assert before["submitted_at"] is None
    assert (after["job_key"], after["submitted_at"]) == (before["job_key"], JobLog().start)
    assert select(tmp_path / "db", "SELECT attempt_key FROM attempts") == keys


def test_an_attempt_keeps_its_key_while_an_older_log_is_read_in_pieces(tmp_path):
    events = events_of(
        JobLog().submit().input_started(1).execute(2).evicted(9).execute(500, "wn2").terminated(600)
    )
    database, last = feed(tmp_path / "db", at_once([File("/end", events[4:])])), "WHERE host = 'wn2'"
    before = select(database, f"SELECT attempt_key FROM attempts {last}")
    feed(database, [[File("/whole", events).batch(at, at + 1)] for at in range(len(events))])
    assert select(database, f"SELECT attempt_key FROM attempts {last}") == before


def test_another_schedds_job_of_the_same_time_does_not_take_the_key(tmp_path):
    ours = events_of(JobLog().submit(3, "ap2").execute(10, "wn2").terminated(90))
    theirs = events_of(JobLog().submit(0, "ap1").execute(5).terminated(70))
    database = feed(tmp_path / "db", at_once([File("/end", ours[1:])]))
    (before,) = select(database, "SELECT job_key FROM jobs")
    feed(database, at_once([File("/ours", ours), File("/theirs", theirs)]))
    assert select(database, "SELECT job_key FROM jobs WHERE schedd = 'ap2'") == [before]


def test_a_name_learned_later_renames_earlier_jobs(read):
    (before,) = read("a", JobLog("1.0").submit())
    jobs = read("b", JobLog("2.0").submit(5).ad(5, 0, GlobalJobId="main@ap#2.0#5"))
    assert (before["schedd"], column(jobs, "schedd")) == ("ap.example.org", ["main@ap", "main@ap"])
    assert jobs[0]["job_key"] == before["job_key"]


def test_a_guessed_schedd_names_no_other_once_it_is_corrected(read):
    stray = JobLog("2.0").execute(9).ad(9, 1, GlobalJobId="second#2.0#5")
    read("shared", JobLog("1.0").submit(0, "ap1"), stray)
    jobs = read("own", JobLog("2.0").submit(5, "ap2", "192.0.2.2"), stray)
    assert column(jobs, "schedd") == ["ap1", "second"]


def test_a_source_that_is_named_later_renames_its_jobs(read):
    log = JobLog().submit().execute(5)
    seen = [read("a", log, schedd=name)[0] for name in (None, "first", "second", None)]
    assert column(seen, "schedd") == ["ap.example.org", "first", "second", "second"]
    assert len(set(column(seen, "job_key"))) == 1


def test_noop_stand_ins_of_two_dags_stay_apart(read):
    for node in "AB":
        log = JobLog("0.2147483647")
        log.event(0, 0, f"Job submitted from host: <dummy-submit-for-noop-job>\n    DAG Node: {node}", 1)
        jobs = read(node, log.event(5, 0, "Job terminated.\n\t(1) Normal termination (return value 0)", 1))
    assert [(job["dag_node"], job["state"], job["starts"]) for job in jobs] == [
        ("A", "completed", 0),
        ("B", "completed", 0),
    ]


def test_a_post_script_names_the_node_and_is_no_attempt(read):
    post = "POST Script terminated.\n\t(1) Normal termination (return value 1)\n    DAG Node: A"
    read("global", JobLog().submit().execute(5).terminated(9))
    (job,) = read("nodes", JobLog().submit().execute(5).terminated(9).event(16, 20, post))
    assert (job["dag_node"], job["state"], job["attempts"], job["exit_code"]) == ("A", "completed", 1, 0)


def test_late_materialization_makes_jobs_of_procs_only(read):
    factory = JobLog("7.-1").event(35, 0, "Cluster submitted from host: <192.0.2.1:9618>")
    jobs = read("a", factory, JobLog("7.0").submit(1), JobLog("7.1").submit(3 * DAY))
    assert [(job["job_id"], job["submitted_at"] - factory.start) for job in jobs] == [
        ("7.0", 1),
        ("7.1", 3 * DAY),
    ]


def test_endings_are_not_counted_again_when_two_jobs_prove_to_be_one(tmp_path):
    events = events_of(JobLog().submit().execute(5).terminated(9).execute(3 * DAY).terminated(3 * DAY + 5))
    parts = [File("/a", events[:3]), File("/b", events[3:])]
    database = feed(tmp_path / "db", at_once(parts), daemon=True)
    assert len(select(database, "SELECT 1 FROM jobs")) == 2
    feed(database, at_once([File("/whole", events)]), daemon=True)
    assert len(select(database, "SELECT 1 FROM merged_jobs")) == 1
    assert counted_endings(database).total() == 2


def test_the_actions_on_a_job_that_is_merged_move_to_the_one_that_absorbs_it(tmp_path):
    events = events_of(JobLog().submit().execute(5).terminated(9).execute(3 * DAY).terminated(3 * DAY + 5))
    database = feed(tmp_path / "db", at_once([File("/a", events[:3]), File("/b", events[3:])]))
    (old,) = select(database, "SELECT * FROM attempt_records ORDER BY opened_at DESC LIMIT 1")
    names = (old["job_key"], f"{old['job_key']}-{old['tag']}", None, "1.0", None, None, "r", old["tag"])
    commit(database, [save_actions([Action(1, *names, "hold", "done", "why", T0 + 3 * DAY + 1)])])
    feed(database, at_once([File("/whole", events)]))
    (new,) = select(database, "SELECT * FROM attempt_records WHERE attempt = 2")
    assert new["job_key"] != old["job_key"]
    (action,) = select(database, "SELECT job_key, attempt_key, episode, state FROM action_records")
    assert [*action.values()] == [new["job_key"], f"{new['job_key']}-{new['tag']}", new["tag"], "done"]


def test_an_ending_is_counted_when_a_second_log_tells_of_the_next_start(tmp_path):
    events = events_of(JobLog().submit().execute(5).requeued(9).execute(20))
    steps = at_once([File("/a", events[:3])]) + at_once([File("/b", events)])
    assert counted_endings(feed(tmp_path / "db", steps, daemon=True)) == {("requeued", "job"): 1}


def test_a_rebuild_leaves_an_unsettled_ending_for_the_daemon_to_count(tmp_path):
    file = File("/a", events_of(JobLog().submit().execute(5).evicted(9)))
    database = feed(tmp_path / "db", at_once([file]), daemon=True, settle=False)
    keep_up(database, rebuild.rebuild)
    assert counted_endings(database) == {}
    assert counted_endings(feed(database, [], daemon=True)) == {("evicted", "pool"): 1}


@pytest.mark.slow
@pytest.mark.parametrize("copy", [None, "trusted", "untrusted"])
def test_thousands_of_starts_in_small_batches_are_each_folded_and_written_once(tmp_path, monkeypatch, copy):
    log, work = JobLog().submit(), Counter()
    for start in range(1, 20_000, 10):
        log.execute(start).evicted(start + 5)
    events = events_of(log)
    files = [File("/EventLog", events, is_global=True)]
    files += [File("/job.log", events, trusted=copy == "trusted")] if copy else []
    expected = whole_record(feed(tmp_path / "once", at_once(files), daemon=True))
    fold, save = history.fold, records.RecordChanges.save

    def counted_fold(job, sequence, **how):
        sequence = list(sequence)
        work["events"] += len(sequence)
        return fold(job, sequence, **how)

    def counted_save(changes, number, job, first_changed):
        work["rows"] += len(job.attempts) - first_changed
        save(changes, number, job, first_changed)

    monkeypatch.setattr(history, "fold", counted_fold)
    monkeypatch.setattr(records.RecordChanges, "save", counted_save)
    steps = [[file.batch(at, at + 20)] for at in range(0, len(events), 20) for file in files]
    assert whole_record(feed(tmp_path / "pieces", steps, daemon=True)) == expected
    assert len(events) <= work["events"] < 1.1 * len(events)
    assert 2000 <= work["rows"] < 2500
