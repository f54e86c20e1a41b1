"""The examples of docs/recipes.md, loaded from that very text."""

import re
import shlex
from datetime import datetime
from pathlib import Path

from tests.support.waiting import wait_until

RECIPES = Path(__file__).parents[2] / "docs" / "recipes.md"
# Each look at the ledger starts a process.
POLL_SECONDS = 0.5

_BLOCK = re.compile(r"^```\w+\n((?:#!.*\n)?# ([\w.]+).*\n(?s:.*?))^```$", re.MULTILINE)
_AMOUNT = re.compile(r"\d+(?:\.\d+)?[wdhms]?\b")


def titles():
    return re.findall(r"^## (.*)$", RECIPES.read_text(), re.MULTILINE)


class Recipe:
    def __init__(self, title):
        self.title = title

    def file(self, name, shorter=None):
        """Return this file's blocks. `shorter` maps text that occurs once to the same with other amounts."""
        _, section = RECIPES.read_text().split(f"\n## {self.title}\n")
        blocks = _BLOCK.findall(section.partition("\n## ")[0])
        text = "\n".join(block for block, block_name in blocks if block_name == name)
        assert text, f"{self.title} has no {name}"
        for old, new in (shorter or {}).items():
            assert text.count(old) == 1, f"{old!r} is not in {name} exactly once"
            assert _AMOUNT.sub("N", old) == _AMOUNT.sub("N", new), f"{new!r} changes more than an amount"
            text = text.replace(old, new)
        return text

    def command(self, beginning):
        (line,) = (line for line in self.file("commands").splitlines() if line.startswith(beginning))
        return shlex.split(line)

    def submit_lines(self):
        """Return job.sub as arguments for `Pool.submit`."""
        lines = [line for line in self.file("job.sub").splitlines() if not line.startswith("#")]
        return dict(line.split(" = ", 1) for line in lines)

    def submit(self, pool, script, shorter, host):
        """Submit job.sub with its script. The job runs on `host` until `send_to` says otherwise."""
        path = pool.work_directory() / script
        path.write_text(self.file(script, shorter))
        path.chmod(0o755)
        placement = f'requirements = TARGET.Machine == MY.Wanted\nMY.Wanted = "{host}"\n'
        return pool.submit_text(placement + self.file("job.sub"))


def send_to(pool, job, host):
    """Choose the host of the job's next attempt."""
    pool.run("condor_qedit", job, "Wanted", f'"{host}"')


def wait_for_start(pool, job):
    """Wait until the job's process runs, and return its ad."""
    return pool.wait_for_job(job, "JobStatus == 2 && JobCurrentStartExecutingDate >= JobCurrentStartDate")


def wait_for_age(pool, job, seconds):
    wait_for_start(pool, job)
    return pool.wait_for_job(job, f"time() - JobCurrentStartExecutingDate >= {seconds}")


def wait_for_actions(daemon, count, *filters, timeout=120):
    """Wait until there are this many actions and none is pending, and return them all."""
    __tracebackhide__ = True

    def finished():
        actions = daemon.rows("actions", *filters)
        return len(actions) >= count and all(a["state"] != "pending" for a in actions) and actions

    return wait_until(
        finished, lambda: f"{count} actions: {daemon.rows('actions', *filters)}", timeout, POLL_SECONDS
    )


def seconds_between(earlier, later):
    return (datetime.fromisoformat(later) - datetime.fromisoformat(earlier)).total_seconds()


def age_when_decided(daemon, action):
    """Return how long the action's attempt had run."""
    attempts = daemon.rows("attempts", action["job_key"])
    (attempt,) = (attempt for attempt in attempts if attempt["attempt_key"] == action["attempt_key"])
    return seconds_between(attempt["started_at"], action["decided_at"])
