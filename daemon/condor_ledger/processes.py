"""The settings of a whole process, and ending a child."""

import gc
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # a query does without asyncio
    from asyncio.subprocess import Process


def collect_garbage_rarely() -> None:
    """Events and records hold no cycles, and by default the collector would walk them again and again."""
    gc.set_threshold(200_000, 20, 20)


@contextmanager
def making_lasting_objects() -> Iterator[None]:
    """There is nothing to collect meanwhile, and the collector passes these objects over from then on."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def switch_threads_quickly() -> None:
    """SQLite gives up the GIL for each row. Beside a busy query thread, each would wait the default 5 ms."""
    sys.setswitchinterval(0.0002)


def start_no_blas_threads() -> None:
    """On import, numpy would start one for each core, for linear algebra that nothing here does."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def lower_priority() -> None:
    with suppress(OSError):
        os.nice(10)


def kill(child: "Process") -> None:
    """`Process.kill` can reap a child that has just ended, and asyncio then warns of an unknown one."""
    if child.returncode is None:
        with suppress(ProcessLookupError):
            os.kill(child.pid, signal.SIGKILL)
