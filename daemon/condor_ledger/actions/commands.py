"""The `command` action. A job's text reaches the program on standard input alone, with no shell."""

import asyncio
import fcntl
import json
import subprocess
import sys
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from condor_ledger.actions.context import Context
from condor_ledger.actions.orders import Answer, Order, Result
from condor_ledger.rules.decisions import Action
from condor_ledger.rules.facts import LEDGER_FACTS

_POLL_SECONDS = 0.05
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


async def run_command(context: Context, order: Order) -> Answer:
    assert order.rule is not None
    receipt = _receipt_path(context, order.action)
    arguments = [str(receipt), str(order.rule.timeout_seconds), *order.rule.command]
    try:
        receipt.parent.mkdir(mode=0o700, exist_ok=True)
        # Not asyncio's subprocess, which would be killed when the daemon stops.
        supervisor = subprocess.Popen(
            [sys.executable, "-P", "-m", "condor_ledger.actions.supervisor", *arguments],
            stdin=subprocess.PIPE,
            start_new_session=True,
        )
        assert supervisor.stdin is not None
        with supervisor.stdin as stdin:
            await asyncio.to_thread(stdin.write, _as_json(context, order))
    except OSError as error:
        return Result.NO_EFFECT, f"cannot start the command: {error.strerror}"
    while supervisor.poll() is None:
        await asyncio.sleep(_POLL_SECONDS)
    return await earlier_run(context, order.action) or (Result.NO_EFFECT, "the command was not started")


async def earlier_run(context: Context, action: Action) -> Answer | None:
    """What came of the command if it was ever started, by this daemon or by one that was killed."""
    try:
        receipt = _receipt_path(context, action).open()
    except FileNotFoundError:
        return None
    except OSError as error:
        return Result.FAILED, f"cannot read the command's receipt {error.filename}: {error.strerror}"
    with receipt:
        while not _is_free(receipt.fileno()):
            await asyncio.sleep(_POLL_SECONDS)
        lines = receipt.read().split("\n")[:-1]
    if len(lines) == 1:
        return Result.FAILED, "the command was interrupted, and is not run again"
    if not lines:
        return None
    succeeded, detail = json.loads(lines[1])
    return Result.DONE if succeeded else Result.FAILED, detail


def discard_receipt(context: Context, action: Action) -> None:
    with suppress(OSError):
        _receipt_path(context, action).unlink()


def _is_free(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _receipt_path(context: Context, action: Action) -> Path:
    return Path(f"{context.pipeline.database.path}.commands", f"{action.action_id}-{int(action.decided_at)}")


def _as_json(context: Context, order: Order) -> bytes:
    action, job = order.action, order.job
    view = context.engine.view(job, context.clock())
    decision = {name: getattr(action, name) for name in _FIELDS} | {
        "explanation": action.explanation,
        "decided_at": datetime.fromtimestamp(int(action.decided_at), UTC).isoformat().replace("+00:00", "Z"),
        "host": job.running.host if job.running else None,
        "attributes": {name: value for name, value in job.attributes.items() if value is not None},
        "facts": {name: value_of(view) for name, value_of in LEDGER_FACTS.items()},
    }
    return json.dumps(decision).encode() + b"\n"
