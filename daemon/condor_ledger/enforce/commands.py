"""The site's commands. A job's text reaches the program on standard input alone, with no shell."""

import asyncio
import fcntl
import json
import logging
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile

from condor_ledger.enforce.next_move import Answer, CallResult, Order
from condor_ledger.rules.decisions import Action
from condor_ledger.rules.facts import LEDGER_FACTS, JobView
from condor_ledger.text import timestamp

log = logging.getLogger(__name__)

_RUNNER = (sys.executable, "-P", "-m", "condor_ledger.enforce.command_runner")
_FIELDS = (
    "action_id",
    "job_key",
    "attempt_key",
    "schedd",
    "job_id",
    "global_job_id",
    "owner",
    "rule",
    "action",
)


class SiteCommands:
    """Each runs under a `command_runner` of its own, and is known by the receipt that this leaves."""

    def __init__(self, database: Path) -> None:
        self._receipts = Path(f"{database}.commands")
        self._runners: dict[int, subprocess.Popen[bytes]] = {}  # by action id

    async def start(self, order: Order, view: JobView) -> Answer:
        assert order.rule is not None
        arguments = [str(self._receipt(order.action)), str(order.rule.timeout_seconds), *order.rule.command]
        try:
            self._receipts.mkdir(mode=0o700, exist_ok=True)
            # Not asyncio's subprocess, which would be killed when the daemon stops.
            runner = subprocess.Popen(
                [*_RUNNER, *arguments],
                stdin=subprocess.PIPE,
                start_new_session=True,
            )
            assert runner.stdin is not None
            with runner.stdin as stdin:
                await asyncio.to_thread(stdin.write, _as_json(order.action, view))
        except OSError as error:
            return Answer(CallResult.NO_EFFECT, f"cannot start the command: {error.strerror}")
        self._runners[order.action.action_id] = runner
        return Answer(CallResult.RUNNING)

    def outcome(self, action: Action) -> Answer | None:
        """What has come of the command if it was ever started, by this daemon or by one that was killed."""
        runner = self._runners.get(action.action_id)
        if runner is not None and runner.poll() is None:
            return Answer(CallResult.RUNNING)
        self._runners.pop(action.action_id, None)
        try:
            with self._receipt(action).open() as receipt:
                if not _is_free(receipt.fileno()):
                    return Answer(CallResult.RUNNING)
                lines = receipt.read().split("\n")[:-1]
        except FileNotFoundError:
            lines = []
        except OSError as error:
            detail = f"cannot read the command's receipt {error.filename}: {error.strerror}"
            return Answer(CallResult.FAILED, detail)
        if not lines:
            return Answer(CallResult.NO_EFFECT, "the command was not started") if runner else None
        if len(lines) == 1:
            return Answer(CallResult.FAILED, "the command was interrupted, and is not run again")
        succeeded, detail, *said = json.loads(lines[1])  # version 0.1.0 left only two
        if any(said):
            # Not in `detail`, which every account can read: an error often quotes a URL or a token.
            log.info("job %s, the command of rule %s printed: %s", action.job_id, action.rule, *said)
        return Answer(CallResult.DONE if succeeded else CallResult.FAILED, detail)

    def discard_receipt(self, action: Action) -> None:
        with suppress(OSError):
            self._receipt(action).unlink()

    def _receipt(self, action: Action) -> Path:
        return self._receipts / f"{action.action_id}-{int(action.decided_at)}"


async def run_to_its_end(
    command: Sequence[str], timeout: float, decision: Mapping[str, object]
) -> tuple[bool, str, str]:
    """Whether it succeeded, how it ended, and the last of its output. No receipt outlasts the daemon."""
    try:
        with NamedTemporaryFile() as receipt:
            runner = await asyncio.create_subprocess_exec(
                *_RUNNER, receipt.name, str(float(timeout)), *command, stdin=subprocess.PIPE
            )
            await runner.communicate(json.dumps(decision).encode())
            _, result = receipt.readlines()
    except (OSError, ValueError):
        return False, "the command could not be run to its end", ""
    succeeded, detail, said = json.loads(result)
    return succeeded, detail, said


def _is_free(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _as_json(action: Action, view: JobView) -> bytes:
    job = view.job
    decision = {name: getattr(action, name) for name in _FIELDS} | {
        "explanation": action.explanation,
        "decided_at": timestamp(action.decided_at),
        "host": job.running.host if job.running else None,
        "attributes": {name: value for name, value in job.attributes.items() if value is not None},
        "facts": {name: view.my(name) for name in LEDGER_FACTS},
    }
    return json.dumps(decision).encode() + b"\n"
