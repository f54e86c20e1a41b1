"""Answers that the command line gets for us, which is how a daemon is asked.

Unlike the JSON routes, a command is also answered on the daemon's socket, counts days in the caller's time
zone, and is not paged.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import msgspec

from condor_ledger.api.children import run_module, warnings_in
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
        grouping = [f"--by={each}" for each in by]
        printed, _ = self._run(["report", name], ["--whole", *grouping, *question.arguments()])
        return ReportRows(**_parsed(printed)[0])

    def summaries(self, names: Sequence[str], question: Question) -> Any:
        printed, _ = self._run(["summary"], [*question.arguments(), *names])
        return with_times(_parsed(printed))

    def _run(self, command: Sequence[str], arguments: Sequence[str]) -> tuple[bytes, str]:
        typed = [*command, "--format=json", *self._options, *arguments]
        # Here `summary` would take a batch's name for a log, if a file has that name too.
        return run_module("condor_ledger", typed, self._settings, directory="/")


def _parsed(printed: bytes) -> list[dict[str, Any]]:
    try:
        return msgspec.json.decode(printed, type=list[dict[str, Any]])
    except msgspec.DecodeError as error:
        raise LedgerError(
            f"the daemon's answer was not understood ({error}); it may be another version of condor-ledger"
        ) from error
