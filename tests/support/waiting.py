"""Waiting on a condition instead of on a guess at how long it takes."""

import time

POLL_SECONDS = 0.05


def wait_until(condition, what, timeout=60, interval=POLL_SECONDS):
    """Return the first truthy value of `condition()`, or fail naming `what` was awaited.

    `what` may be a function, so that the message can show the state at the time of the failure.
    """
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout} s in vain for {what() if callable(what) else what}")
        time.sleep(interval)
    return value
