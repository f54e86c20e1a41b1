"""Having the daemon run a query command, for an account or a host that cannot open the database.

The command line goes to the daemon as it was typed, with the time zone and what the terminal is like, and
what comes back is printed. The daemon runs the very same command (web/commands.py, cli/remote_child.py), so
a command needs only `or_ask_daemon`, which is part of `query_options`.
"""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from condor_ledger import locations
from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.permissions import is_world_readable
from condor_ledger.web.command_protocol import Task

Command = Callable[..., None]

_MARK = "is_answerable"
# Each of these shows only the jobs that pass `only_owner`. Any other command is refused in that case.
_FOR_ONE_OWNER = ("summary", "show", "jobs", "attempts", "actions")


def url_options(command: Command) -> Command:
    command = click.option(
        "--token-file",
        type=click.Path(path_type=Path, readable=False),
        metavar="FILE",
        help="The token for --url. Default: the value of CONDOR_LEDGER_TOKEN.",
    )(command)
    return click.option(
        "--url", metavar="URL", help="Ask the daemon at this address. Default: CONDOR_LEDGER_URL."
    )(command)


def or_ask_daemon(command: Command) -> Command:
    """For a command that only reads the record, and that has `database_options`."""

    @functools.wraps(command)
    def here_or_there(url: str | None, token_file: Path | None, **given: Any) -> None:
        context = click.get_current_context()
        if (task := context.find_object(Task)) is not None:
            command(**given | _as_allowed(task, context))
            return
        names_a_file = any(given.get(name) for name in ("logs", "database_path", "config_path"))
        if url and names_a_file:
            raise UsageError("--url answers from the daemon's record, so it takes no --log, --db or --config")
        url = url or (None if names_a_file else os.environ.get("CONDOR_LEDGER_URL"))
        database = None if url else _closed_database(context)
        if not url and database is None:
            command(**given)
            return
        from condor_ledger.cli import client  # keeps a direct query quick

        daemon = client.at_url(url, token_file) if database is None else client.beside(database, token_file)
        context.exit(daemon.run(context.meta["typed"]))

    setattr(here_or_there, _MARK, True)
    return url_options(here_or_there)


def is_answerable(command: click.Command) -> bool:
    return hasattr(command.callback, _MARK)


def is_closed_to_caller(path: Path | None) -> bool:
    """Whether the daemon is answering for someone who may be unable to read this file."""
    is_for_another = click.get_current_context().find_object(Task) is not None
    try:
        return is_for_another and path is not None and not is_world_readable(path)
    except OSError:
        return False  # whoever needs the file reports that


def only_owner() -> str | None:
    """The one owner whose jobs this command may show, if the daemon has limited it."""
    task = click.get_current_context().find_object(Task)
    return None if task is None else task.only_owner


def _closed_database(context: click.Context) -> Path | None:
    """The database that is meant, if the daemon has to answer from it."""
    given, its_own = context.params, (None, locations.SYSTEM_CONFIG)
    if given.get("logs"):
        return None
    if _is_about_rules(context) and locations.find_config(given["config_path"]) not in its_own:
        return None  # the daemon would answer by its own rules
    if given.get("over_limit") and given["config_path"] not in its_own:
        return None
    try:
        database = locations.database_to_read(given["database_path"], given["config_path"])
    except LedgerError:
        return None  # the command reports that, or does without
    return database if locations.is_closed(database) else None


def _is_about_rules(context: click.Context) -> bool:
    return context.parent is not None and context.parent.command.name == "rules"


def _as_allowed(task: Task, context: click.Context) -> dict[str, Any]:
    allowed: dict[str, Any] = {}
    if _is_about_rules(context) and task.config is not None:
        allowed["config_path"] = Path(os.fsdecode(task.config))
    if task.only_owner is not None:
        owners = set(context.params.get("owners", ()))
        if context.command.name not in _FOR_ONE_OWNER or owners - {task.only_owner}:
            raise LedgerError(
                "the record holds logs that not everyone may read, so you can ask only for your own jobs, "
                f"with {', '.join(_FOR_ONE_OWNER)}. For more, ask the administrator for the token, and "
                "put it in CONDOR_LEDGER_TOKEN"
            )
        if "owners" in context.params:
            allowed["owners"] = (task.only_owner,)
    return allowed
