"""The names that `summary` and `show` take, which can also be those of logs."""

import functools
import os
from typing import Any

import click

from condor_ledger import locations
from condor_ledger.cli.remote import Command
from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.reports.job_names import JobName, parse_job_name
from condor_ledger.web.command_protocol import Task


def taking_logs_as_names(command: Command) -> Command:
    """`job.log` means `--log job.log`. The daemon is never asked about files, so it must not look for one."""

    @functools.wraps(command)
    def sorted_out(**given: Any) -> None:
        context = click.get_current_context()
        if context.find_object(Task) is None:
            found = {name: _logs_meant_by(name, given) for name in given["names"]}
            given["names"] = tuple(name for name, logs in found.items() if not logs)
            given["logs"] += tuple(log for logs in found.values() for log in logs)
            context.params.update(given)
        command(**given)

    return sorted_out


def _logs_meant_by(name: str, given: dict[str, Any]) -> list[str]:
    if name.endswith(".dag"):
        beside = [log for log in (f"{name}.nodes.log", f"{name}.dagman.log") if os.path.isfile(log)]  # noqa: PTH113
        return beside if beside and not _has_record(given) else []
    is_file = os.path.isfile(name) and not os.access(name, os.X_OK)  # noqa: PTH113 - a name can be too long for Path
    return [name] if name == "-" or name.endswith(".log") or (is_file and not as_job_name(name)) else []


def _has_record(given: dict[str, Any]) -> bool:
    if given["logs"] or given["url"] or given["database_path"] or os.environ.get("CONDOR_LEDGER_URL"):
        return True
    try:
        database = locations.database_to_read(None, given["config_path"])
    except LedgerError:
        return False
    return locations.is_closed(database) or database.exists()


def as_job_name(text: str) -> JobName | None:
    try:
        return parse_job_name(text)
    except UsageError:
        return None
