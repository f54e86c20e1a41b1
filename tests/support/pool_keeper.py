"""Run a pool until standard input ends, then kill all of it and delete its directory.

Usage: python -m tests.support.pool_keeper DIRECTORY COMMAND...

pytest holds the other end of standard input, and the kernel closes it however pytest dies.
"""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import sys

from tests.support.processes import descendants

PR_SET_CHILD_SUBREAPER = 36


def kill_descendants():
    while family := descendants(os.getpid()):
        for member in family:
            member.send_signal(signal.SIGKILL)
        with contextlib.suppress(ChildProcessError):
            os.wait()


def main(directory, *command):
    # HTCondor's daemons and jobs start their own sessions; adopting orphans keeps them in reach.
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        subprocess.Popen(command, stdin=subprocess.DEVNULL)
        sys.stdin.read()
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        kill_descendants()
        shutil.rmtree(directory)


if __name__ == "__main__":
    main(*sys.argv[1:])
