"""An administrator edits a rule, and every page, route and command tells what will then be done."""

import json

from tests.support.ledger import ledger
from tests.support.rules import rule
from tests.support.waiting import wait_until


def test_after_a_reload_all_show_the_new_limit_and_action_and_it_is_taken(pool, start_daemon):
    daemon = start_daemon(config=rule(limit="1s", enforce=False), env=pool.environment)
    job = pool.submit()

    def run(*words):
        return ledger(*words, "--db", daemon.database).stdout

    def wait_for(*expected):
        def shown():
            return [
                (r["limit_seconds"], r["action"], r["mode"])
                for r in json.loads(daemon.get("/api/v1/over-limit")[1])
            ]

        wait_until(lambda: shown() == [expected], lambda: f"{expected}, not {shown()}")

    wait_for(1, "hold", "observes")
    run("rules", "pause")
    daemon.reload(rule(limit="2s", action="remove"))
    wait_for(2, "remove", "blocked")

    pages = [daemon.get(path)[1] for path in ("/", "/over-limit", "/owners/alice", f"/jobs/{job}")]
    for text in (*pages, " ".join(run("show", job).split())):
        assert "blocked, would remove the job" in text
        assert "the limit is 2s" in text
    table = run("jobs", "--over-limit").splitlines()
    assert table[0].split()[-3:] == ["LIMIT", "ACTION", "MODE"]
    assert table[1].split()[-3:] == ["2s", "remove", "blocked"]
    assert "rules are paused" in table[-1]
    assert max(map(len, table)) <= 80

    run("rules", "resume")
    wait_until(lambda: daemon.rows("jobs", job)[0]["state"] == "removed", "the removal")
    wait_until(lambda: not daemon.rows("jobs", "--over-limit"), "the list to be empty")
