"""The command line. Each command's module is imported only when it is used, to keep queries quick."""

import atexit
import gc
import os
import sqlite3
import sys
from importlib import import_module

import click

from condor_ledger import __version__
from condor_ledger.cli.messages import start_logging, tell
from condor_ledger.errors import LedgerError
from condor_ledger.processes import collect_garbage_rarely, start_no_blas_threads
from condor_ledger.store.schema import malformed, shows_damage

_COMMANDS = {
    "run": "run:run",
    "import": "database:import_",
    "summary": "summary:summary",
    "show": "show:show",
    "jobs": "queries:jobs",
    "attempts": "queries:attempts",
    "actions": "queries:actions",
    "report": "report:report",
    "rules": "rules:rules",
    "quarantine": "quarantine:quarantine",
    "status": "status:status",
    "link": "status:link",
    "doctor": "admin:doctor",
    "setup": "admin:setup",
    "backup": "database:backup",
    "rebuild": "database:rebuild_",
    "forget": "database:forget",
}


class _LazyGroup(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["typed"] = list(args)  # for a command that asks the daemon
        return super().parse_args(ctx, args)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module, _, name = _COMMANDS[cmd_name].partition(":")
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), name)
        return command


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="condor-ledger", message="%(prog)s %(version)s")
def cli() -> None:
    """A durable record of every attempt of every HTCondor job.

    To see what happened to your jobs, with no set-up: condor-ledger summary job.log
    """
    start_logging()


def main(arguments: list[str] | None = None, task: object = None) -> None:
    collect_garbage_rarely()  # before the command's modules are imported
    start_no_blas_threads()
    atexit.register(gc.freeze)  # which spares a last search of them for garbage
    try:
        try:
            cli(arguments, prog_name="condor-ledger", obj=task)
        finally:
            sys.stdout.flush()
    except LedgerError as error:
        tell(f"condor-ledger: {error}")
        sys.exit(error.exit_status)
    except sqlite3.Error as error:
        problem = malformed(None, error) if shows_damage(error) else f"cannot read the database: {error}"
        tell(f"condor-ledger: {problem}")
        sys.exit(1)
    except OSError as error:
        if task is None:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush fails too
        if not isinstance(error, BrokenPipeError):
            tell(f"condor-ledger: {error}")
        sys.exit(1)
