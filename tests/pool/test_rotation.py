"""A real schedd and its shadows rotate the global log under the daemon."""

from collections import Counter

from tests.support.record import import_into, select
from tests.support.waiting import wait_until

ROTATING = """
    NUM_CPUS = 12
    EVENT_LOG_MAX_SIZE = {size}
    EVENT_LOG_MAX_ROTATIONS = {kept}
    EVENT_LOG_JOB_AD_INFORMATION_ATTRS = GlobalJobId Owner
"""
STORY = "SELECT job_id, attempt, slot, started_at, ended_at, outcome, cause FROM attempts ORDER BY 1, 2"


def wait_for_empty_queue(pool):
    def queue():
        return pool.run("condor_q", "-allusers", "-af:j", "JobStatus", "RemoteHost", "HoldReason")

    wait_until(lambda: not queue(), lambda: f"these jobs to leave:\n{queue()}", 180, 0.5)


def test_the_ledger_matches_the_epoch_history_through_rotations_and_restarts(
    start_pool, start_daemon, tmp_path
):
    pool = start_pool(ROTATING.format(size=30_000, kept=50))
    daemon = start_daemon(env=pool.environment)
    go = pool.work_directory() / "go"
    retry_forever = pool.script("patient", f"until [ -e {go} ]; do sleep 1; done")
    pool.submit(count=9, executable=retry_forever)

    def count(condition):
        return len(select(daemon.database, f"SELECT 1 FROM attempts WHERE {condition}"))

    wait_until(lambda: count("executed") == 9, "the first starts")
    pool.submit(count=6, executable=pool.script("failing", "exit 3"), max_retries=2)
    pool.submit(count=30, arguments=1)
    daemon.kill()
    pool.run("condor_vacate_job", "1.0", "1.1", "1.2", "1.3")
    daemon.start()
    pool.run("condor_hold", "1.4", "1.5", "1.6")
    wait_until(lambda: count("outcome = 'held'") == 3, "the holds")
    assert daemon.stop() == 0
    pool.release("1.4", "1.5", "1.6")
    pool.run("condor_rm", "1.7")
    daemon.start()
    wait_until(lambda: count("outcome = 'removed'") == 1, "the removal")
    go.touch()
    for completed in (10, 20, 30):
        wait_until(lambda at_least=completed: count("outcome = 'completed'") >= at_least, "completions", 120)
        daemon.kill()
        daemon.start()
    wait_for_empty_queue(pool)
    wait_until(lambda: count("outcome = 'completed'") == 44, "the last completion")

    attempts = daemon.rows("attempts")
    ours = Counter((a["global_job_id"], a["slot"]) for a in attempts if a["executed"])
    epochs = pool.epochs(None, "GlobalJobId", "RemoteHost", "JobCurrentStartExecutingDate")
    # A shadow that never got its slot writes a record with no start, or with the one before.
    runs = {(e["GlobalJobId"], e["JobCurrentStartExecutingDate"]): e["RemoteHost"] for e in reversed(epochs)}
    theirs = Counter((job, slot) for (job, started), slot in runs.items() if started)
    assert theirs <= ours <= Counter((e["GlobalJobId"], e["RemoteHost"]) for e in epochs)
    outcomes = Counter(a["outcome"] for a in attempts if a["executed"])
    assert outcomes == {"completed": 44, "requeued": 12, "evicted": 4, "held": 3, "removed": 1}
    assert daemon.metric("condor_ledger_attempts_total") == len(attempts)
    assert not daemon.metric("condor_ledger_log_gaps_total")
    summary = import_into(tmp_path / "clean.db", pool.event_log)
    print(f"{len(attempts)} attempts, {len(epochs)} epoch records, {summary.files} files")
    assert summary.files >= 4
    assert select(daemon.database, STORY) == select(tmp_path / "clean.db", STORY)


def test_a_rotation_lost_while_the_daemon_is_down_is_reported(start_pool, start_daemon):
    pool = start_pool(ROTATING.format(size=3000, kept=1))
    daemon = start_daemon(env=pool.environment)
    pool.submit(hold=True)
    wait_until(lambda: daemon.metric("condor_ledger_events_total"), "the first event")
    assert daemon.stop() == 0
    pool.submit(count=60, hold=True)
    wait_until(
        lambda: "(002.059." in "".join(map(_text, pool.event_log.parent.glob("EventLog*"))), "the 000s"
    )
    daemon.start()

    assert daemon.metric("condor_ledger_log_gaps_total") == 1
    (source,) = [row for row in daemon.rows("status") if row["source"] == str(pool.event_log)]
    (gap,) = source["gap_list"]
    assert gap["certain"]
    assert "raise EVENT_LOG_MAX_ROTATIONS" in gap["explanation"]
    assert gap["explanation"] in daemon.output()


def _text(path):
    try:
        return path.read_text()
    except FileNotFoundError:  # rotated meanwhile
        return ""
