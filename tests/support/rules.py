"""Rules as configuration text, and waiting for what they do."""

import json

from tests.support.waiting import wait_until

STARTED = "JobStatus == 2 && JobCurrentStartExecutingDate >= JobCurrentStartDate"


def rule(name="runaway", action="hold", clock="attempt", limit="2s", enforce=True, **others):
    keys = {"name": name, "action": action, "clock": clock, "limit": limit, "enforce": enforce, **others}
    return "[[rule]]\n" + "".join(f"{key} = {json.dumps(v)}\n" for key, v in keys.items() if v is not None)


def states(daemon, job_id=None):
    return [action["state"] for action in daemon.rows("actions") if job_id in (None, action["job_id"])]


def wait_for_states(daemon, expected, job_id=None):
    __tracebackhide__ = True
    wait_until(
        lambda: states(daemon, job_id) == expected, lambda: f"{expected}, not {daemon.rows('actions')}"
    )


def wait_for_detail(daemon, text):
    __tracebackhide__ = True
    return wait_until(
        lambda: [action for action in daemon.rows("actions") if text in (action["detail"] or "")],
        lambda: f"an action with {text!r}, not {daemon.rows('actions')}",
    )[0]


def wait_until_running_and_fetched(daemon, job_id):
    __tracebackhide__ = True
    wait_until(
        lambda: any(
            job["job_id"] == job_id and job["starts"] and job["global_job_id"] for job in daemon.rows("jobs")
        ),
        f"the ledger to see job {job_id} run",
    )
