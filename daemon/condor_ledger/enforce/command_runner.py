"""Runs a site's command at most once, and leaves a receipt that outlasts the daemon.

Usage: RECEIPT TIMEOUT PROGRAM [ARGUMENT...], with the decision as JSON on standard input.
"""

import fcntl
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

STARTED = "started"
_OUTPUT_KEPT_BYTES = 300


def _run(command: list[str], decision: bytes, timeout: float) -> tuple[bool, str, str]:
    """Whether it succeeded, how it ended, and the last of its output."""
    with TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=output, stderr=output, start_new_session=True
            )
        except OSError as error:
            return False, f"cannot run {command[0]}: {error.strerror}", ""
        try:
            process.communicate(decision, timeout)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            return False, f"{command[0]} was killed after {timeout:g}s", ""
        output.seek(max(0, output.seek(0, os.SEEK_END) - _OUTPUT_KEPT_BYTES))
        said = " ".join(output.read().decode(errors="replace").split())
    return process.returncode == 0, f"{command[0]} exited with {process.returncode}", said


def main(receipt_path: str, timeout: str, *command: str) -> None:
    decision = sys.stdin.buffer.read()
    json.loads(decision)  # a daemon that was killed while writing it has started nothing
    with Path(receipt_path).open("a+") as receipt:
        fcntl.flock(receipt, fcntl.LOCK_EX)
        if os.fstat(receipt.fileno()).st_size:
            return

        def note(line: str) -> None:
            receipt.write(line + "\n")
            receipt.flush()
            os.fsync(receipt.fileno())

        note(STARTED)
        note(json.dumps(_run(list(command), decision, float(timeout))))


if __name__ == "__main__":
    main(*sys.argv[1:])
