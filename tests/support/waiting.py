"""Waiting on a condition instead of on a guess at how long it takes."""

import time

POLL_SECONDS = 0.05
LONGEST_REST_SECONDS = 1


def wait_until(condition, what, timeout=60, interval=POLL_SECONDS):
    """Return the first truthy value of `condition()`, or fail naming `what` was awaited.

    `what` may be a function, so that the message can show the state at the time of the failure.
    A costly condition, such as one that starts a process, is tried less often, or the waiting tests
    would starve what they wait for.
    """
    __tracebackhide__ = True
    tried_at = time.monotonic()
    deadline = tried_at + timeout
    while not (value := condition()):
        if (now := time.monotonic()) > deadline:
            raise AssertionError(f"Waited {timeout} s in vain for {what() if callable(what) else what}")
        time.sleep(max(interval, min(3 * (now - tried_at), LONGEST_REST_SECONDS)))
        tried_at = time.monotonic()
    return value
