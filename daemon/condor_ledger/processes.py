"""Ending a child that asyncio watches."""

import os
import signal
from asyncio.subprocess import Process
from contextlib import suppress


def kill(child: Process) -> None:
    """`Process.kill` can reap a child that has just ended, and asyncio then warns of an unknown one."""
    if child.returncode is None:
        with suppress(ProcessLookupError):
            os.kill(child.pid, signal.SIGKILL)
