"""The daemon's child that runs one query command for another account.

The arguments are the caller's and the rights are the daemon's. So only a command that is marked with
`or_ask_daemon` runs, and whatever the caller gave for an option that names a file is dropped unread.
The command prints as always, to streams that pose as the caller's and pack what they get into frames.
"""

import io
import os
import sys
import time
import traceback
from pathlib import Path
from typing import Any

import click
import msgspec

from condor_ledger.cli import cli, main
from condor_ledger.cli.messages import tell
from condor_ledger.cli.output.screen import DistantStream
from condor_ledger.cli.remote import is_answerable
from condor_ledger.errors import UsageError
from condor_ledger.processes import lower_priority
from condor_ledger.web.command_protocol import Kind, Stream, Task, frame

_FRAME_BYTES = 1 << 16


class _Framing(io.RawIOBase):
    def __init__(self, kind: Kind) -> None:
        self._kind = kind

    def writable(self) -> bool:
        return True

    def write(self, content: Any) -> int:
        part = bytes(content[:_FRAME_BYTES])
        _send(self._kind, part)
        return len(part)


def _send(kind: Kind, content: bytes) -> None:
    rest = frame(kind, content)
    try:
        while rest:
            rest = rest[os.write(1, rest) :]
    except OSError:
        os._exit(1)  # the daemon is gone


def _posing_as(stream: Stream, kind: Kind) -> DistantStream:
    def wrapped(encoding: str, errors: str) -> DistantStream:
        buffer = io.BufferedWriter(_Framing(kind), _FRAME_BYTES)
        by_line = stream.is_terminal or kind is Kind.STDERR
        return DistantStream(buffer, encoding, errors, line_buffering=by_line)

    try:
        posing = wrapped(stream.encoding, stream.errors)
    except (LookupError, ValueError):
        posing = wrapped("utf-8", "replace")
    posing.real = stream
    return posing


def _confine(arguments: list[str], task: Task) -> None:
    command: click.Command | None = cli
    words = iter(arguments)
    while isinstance(command, click.Group):
        command = command.get_command(click.Context(command), next(words, ""))
    if command is None or not is_answerable(command):
        raise UsageError("the daemon answers only the commands that query the record")
    for parameter in command.params:
        parameter.envvar = None
        if isinstance(parameter.type, click.Path | click.File):
            ours = Path(os.fsdecode(task.database)) if parameter.name == "database_path" else None
            parameter.type = click.UNPROCESSED
            parameter.callback = _giving(() if parameter.multiple else ours)


def _giving(value: object) -> Any:
    return lambda context, parameter, given: value


def answer(task: Task) -> int:
    lower_priority()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # the daemon's log, which no caller may fill
    os.environ["TZ"] = task.invocation.zone
    time.tzset()
    sys.stdout = _posing_as(task.invocation.stdout, Kind.STDOUT)
    sys.stderr = _posing_as(task.invocation.stderr, Kind.STDERR)
    arguments = [os.fsdecode(argument) for argument in task.invocation.arguments]
    try:
        _confine(arguments, task)
        main(arguments, task)
    except UsageError as error:
        tell(f"condor-ledger: {error}")
        return error.exit_status
    except SystemExit as ending:
        return ending.code if isinstance(ending.code, int) else 1
    except Exception:
        traceback.print_exc()
        return 1
    finally:
        sys.stderr.flush()
    return 0


if __name__ == "__main__":
    _send(Kind.EXIT, bytes([answer(msgspec.json.decode(sys.stdin.buffer.read(), type=Task))]))
