"""The six short recipes, in force together, each with a job that it is meant for."""

from tests.support.recipes import POLL_SECONDS, Recipe, seconds_between
from tests.support.waiting import wait_until

SHORTER = {
    "A restart loop": {},
    "A hold and release loop": {},
    "Held for a week": {'"7d"': '"15s"'},
    "No checkpoint for too long": {'"4h"': '"12s"'},
    "A stuck transfer": {'"2h"': '"10s"'},
    "Transient holds": {'"10m"': '"1s"'},
}
CHECKPOINTING = {"checkpoint_exit_code": 85, "should_transfer_files": "yes"}
STALLING_PLUGIN = """
    [ "$1" = -classad ] || exec sleep 600
    echo 'PluginType = "FileTransfer"'
    echo 'SupportedMethods = "stall"'
    echo 'MultipleFileSupport = true'
"""


def submit_with_missing_input(pool):
    path = pool.work_directory() / "missing"
    path.write_text("input")
    job = pool.submit(should_transfer_files="yes", transfer_input_files=path.name, hold=True)
    path.unlink()  # only now, as condor_submit checks for it
    pool.run("condor_release", job)
    return job


def submit_with_endless_input(pool):
    plugin = pool.script("stall", STALLING_PLUGIN)
    return pool.submit(
        should_transfer_files="yes", transfer_plugins=f"stall={plugin}", transfer_input_files="stall://input"
    )


def test_each_rule_deals_with_its_own_job_and_leaves_a_healthy_one(start_pool, start_daemon):
    pool = start_pool("PERIODIC_EXPR_INTERVAL = 1")
    config = "\n".join(Recipe(title).file("config.toml", shorter) for title, shorter in SHORTER.items())
    daemon = start_daemon(config=config, env=pool.environment)
    settled = "time() - EnteredCurrentStatus >= 1"
    restarting = pool.submit(arguments=2, on_exit_remove=False)
    bouncing = pool.submit(requirements=False, periodic_hold=settled, periodic_release=settled)
    forgotten = pool.submit(requirements=False)
    pool.run("condor_hold", forgotten)
    healthy = pool.submit(executable=pool.script("step", "sleep 2; date > state; exit 85"), **CHECKPOINTING)
    hung = pool.submit(**CHECKPOINTING)
    stuck = submit_with_endless_input(pool)
    unlucky = submit_with_missing_input(pool)

    def done():
        return daemon.rows("actions", "--state", "done")

    # The jobs that end up held are removed in the end, like the forgotten one.
    wanted = {(restarting, "hold"), (bouncing, "remove"), (forgotten, "remove"), (hung, "vacate")}
    wanted |= {(stuck, "hold"), (unlucky, "remove")}
    wait_until(
        lambda: wanted <= {(action["job_id"], action["action"]) for action in done()},
        lambda: f"{wanted}: {daemon.rows('actions')}",
        180,
        2 * POLL_SECONDS,
    )
    actions = done()

    def steps(job):
        return [(action["rule"], action["action"]) for action in actions if action["job_id"] == job]

    assert steps(restarting)[0] == ("restart-loop", "hold")
    assert daemon.rows("jobs", restarting)[0]["starts"] >= 6
    assert steps(bouncing) == [("hold-loop", "remove")]
    assert pool.wait_until_gone(bouncing)["NumHolds"] >= 6
    assert steps(forgotten) == [("forgotten", "warn"), ("forgotten", "remove")]
    assert pool.wait_until_gone(forgotten)["RemoveReason"].startswith("forgotten: the job has been held for")
    assert steps(hung)[0] == ("no-checkpoint", "vacate")
    first = daemon.rows("attempts", hung)[0]
    assert (first["outcome"], first["cause"]) == ("evicted", "ledger")
    assert seconds_between(first["started_at"], first["ended_at"]) >= 12
    assert steps(stuck)[0] == ("stuck-transfer", "hold")
    assert [step for step in steps(unlucky) if step[1] != "warn"] == [
        *[("transient", "release")] * 3,
        ("forgotten", "remove"),
    ]
    assert steps(healthy) == []
    assert [attempt["outcome"] for attempt in daemon.rows("attempts", healthy)] == ["running"]
