"""Answers that the command line gets for us, which is how a daemon is asked.

Unlike the JSON routes, a command is also answered on the daemon's socket, counts days in the caller's time
zone, and is neither paged nor held to `query_timeout`.
"""

import csv
from collections.abc import Mapping, Sequence
from typing import Any, Self

import msgspec

from condor_ledger.api.children import messages, run_module, warnings_in
from condor_ledger.api.question import Listing, Question
from condor_ledger.api.rows import ReportRows, Rows, with_times
from condor_ledger.errors import LedgerError


class CommandReader:
    def __init__(self, options: Sequence[str], settings: Mapping[str, str]) -> None:
        """`options` lead a command to the record, and `settings` add to its environment."""
        self._options, self._settings = options, settings
        self.warnings: list[str] = []

    def check(self) -> Self:
        """Ask for no rows, so that a wrong address or token shows at once."""
        self.warnings = warnings_in(self._run(["jobs"], ["--limit=0"])[1])
        return self

    def close(self) -> None:
        pass

    def rows(self, listing: Listing, question: Question) -> Rows:
        printed, _ = self._run([listing.command], question.arguments())
        return Rows(with_times(_parsed(printed)), listing.row_type.__struct_fields__)

    def story(self, name: str) -> Any:
        printed, _ = self._run(["show"], ["--", name])
        return with_times(_parsed(printed)[0])

    def report(self, name: str, by: Sequence[str], question: Question) -> ReportRows:
        command, arguments = ["report", name], [*(f"--by={each}" for each in by), *question.arguments()]
        printed, told = self._run(command, arguments)
        if rows := _parsed(printed):
            columns = list(rows[0])
        else:
            columns = next(csv.reader(self._run(command, arguments, "csv")[0].decode().splitlines()))
        return ReportRows(rows, columns, messages(told, "note"), None)

    def summaries(self, names: Sequence[str], question: Question) -> Any:
        printed, _ = self._run(["summary"], [*question.arguments(), *names])
        return with_times(_parsed(printed))

    def _run(self, command: Sequence[str], arguments: Sequence[str], form: str = "json") -> tuple[bytes, str]:
        typed = [*command, f"--format={form}", *self._options, *arguments]
        # Here `summary` would take a batch's name for a log, if a file has that name too.
        return run_module("condor_ledger", typed, self._settings, directory="/")


def _parsed(printed: bytes) -> list[dict[str, Any]]:
    try:
        return msgspec.json.decode(printed, type=list[dict[str, Any]])
    except msgspec.DecodeError as error:
        raise LedgerError(
            f"the daemon's answer was not understood ({error}); it may be another version of condor-ledger"
        ) from error
