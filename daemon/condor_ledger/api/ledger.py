"""`Ledger`, and how it chooses what to read."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self, TypeAlias

import msgspec

from condor_ledger import locations
from condor_ledger.api.children import with_keywords
from condor_ledger.api.direct import DatabaseReader, DirectReader, LogReader
from condor_ledger.api.question import (
    ACTIONS,
    ATTEMPTS,
    JOBS,
    FilterValue,
    Listing,
    Question,
    each_spelt,
    grouping_of,
    spelt,
)
from condor_ledger.api.rows import ReportRows, Rows
from condor_ledger.api.through_command import CommandReader
from condor_ledger.errors import LedgerError, NoDatabase, UsageError
from condor_ledger.events.timestamps import YEARS
from condor_ledger.reports.catalog import REPORTS
from condor_ledger.reports.filters import FILTERS
from condor_ledger.reports.story import AmbiguousJob, NoSuchJob
from condor_ledger.reports.summary import Summary
from condor_ledger.store.rows import JobRow

PathName: TypeAlias = str | os.PathLike[str]


class Ledger:
    """The record of jobs and their attempts, to read.

    Give one of `database`, `logs` (event logs, histories, directories or globs) and `url`. With none of them
    it opens what the command line would. `timezone`, `year` and `schedd` say how to read the logs. A daemon's
    token is `token`, or is in `token_file`, or else in the variable CONDOR_LEDGER_TOKEN.

    The filters of each method are the command line's, such as `job="12.0"`, `owner=["alice", "bob"]`,
    `result="failed"`, `since="2h"` and `attr={"TIER": "Low"}`. Any fault is a `LedgerError`.
    """

    warnings: list[str]
    """What was found wrong on opening, such as damaged records in a log."""

    def __init__(
        self,
        database: PathName | None = None,
        *,
        logs: PathName | Iterable[PathName] | None = None,
        url: str | None = None,
        token: str | None = None,
        token_file: PathName | None = None,
        config: PathName | None = None,
        timezone: str | None = None,
        year: int | None = None,
        schedd: str | None = None,
    ) -> None:
        if sum(each is not None for each in (database, logs, url)) > 1:
            raise UsageError("give only one of database, logs and url")
        if logs is None and (timezone or year or schedd):
            raise UsageError("timezone, year and schedd say how to read a log, so they need logs")
        if url is not None and config is not None:
            raise UsageError("url answers from the daemon's record, so it takes no config")
        if token is not None and token_file is not None:
            raise UsageError("give either token or token_file")
        self._reader: DirectReader | CommandReader | None
        try:
            if logs is not None:
                self._reader = _read_logs(logs, timezone, year, schedd, _path(config))
            else:
                self._reader = _find_record(database, url, token, _path(token_file), _path(config))
        except OSError as error:
            raise LedgerError(f"cannot open the ledger: {error}") from error
        self.warnings = self._reader.warnings

    def jobs(self, job: FilterValue = None, *, limit: int | None = None, **filters: FilterValue) -> Rows:
        """A row for each job, by cluster and proc."""
        return self._list(JOBS, {"job": job, **filters}, limit)

    def attempts(self, job: FilterValue = None, *, limit: int | None = None, **filters: FilterValue) -> Rows:
        """A row for each attempt, by job and attempt number."""
        return self._list(ATTEMPTS, {"job": job, **filters}, limit)

    def actions(self, job: FilterValue = None, *, limit: int | None = None, **filters: FilterValue) -> Rows:
        """A row for each decision of a rule, oldest first."""
        return self._list(ACTIONS, {"job": job, **filters}, limit)

    def story(self, job: str | int) -> dict[str, Any]:
        """One job's row, with its `attempt_list`, `checkpoint_list`, `hold_list` and `actions`.

        It raises `NoSuchJob`, or `AmbiguousJob` if several jobs have the id.
        """
        text = spelt("job", job)
        found, (name,) = self.jobs(text), FILTERS["jobs"].parse([text])
        if not found:
            raise NoSuchJob(f"there is no job {name.text} in the record, or none that you may see")
        if len({row["job_id"] for row in found}) > 1:
            raise UsageError(f"{text} names {len(found):,} jobs; give one, such as {found[-1]['job_id']!r}")
        if len(found) > 1:
            candidates = msgspec.convert(list(found), list[JobRow])
            raise AmbiguousJob(name._replace(id=candidates[0].job_id), candidates)
        story: dict[str, Any] = self._open().story(found[0]["job_key"])
        return story

    def report(
        self, name: str, *, by: str | Iterable[str] = (), limit: int | None = None, **filters: FilterValue
    ) -> ReportRows:
        """The rows of `condor-ledger report NAME`, with its `notes` and `totals`."""
        if name not in REPORTS:
            raise UsageError(f"there is no report {name!r}; choose from {', '.join(REPORTS)}")
        grouping = grouping_of(name, by)
        question = Question(f"the {name} report", REPORTS[name].topic, filters, limit)
        if empty := question.allowing_nothing():
            raise UsageError(f"{empty[0]} is an empty list, so there is nothing to report on")
        return self._open().report(name, grouping, question)

    def summary(self, *names: str | int, **filters: FilterValue) -> Rows:
        """A row for each cluster, batch or DAG that is named: is it done, what failed, and what to request.

        With no name it covers the logs, or else what the filters select, by default your last 7 days.
        """
        if "job" in filters:
            raise UsageError("summary has no filter 'job'; name a cluster, a batch or a DAG first")
        reader, question = self._open(), Question("summary", "jobs", filters, None)
        found = [] if question.allowing_nothing() else reader.summaries(each_spelt("a name", names), question)
        return Rows(found, Summary.__struct_fields__)

    def close(self) -> None:
        """Free the space of the logs that were read. That also happens when the ledger is no longer used."""
        if self._reader is not None:
            self._reader.close()
            self._reader = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _list(self, listing: Listing, filters: dict[str, FilterValue], limit: int | None) -> Rows:
        reader, question = self._open(), Question(listing.command, listing.topic, filters, limit)
        if question.allowing_nothing():
            return Rows([], listing.row_type.__struct_fields__)
        return reader.rows(listing, question)

    def _open(self) -> DirectReader | CommandReader:
        if self._reader is None:
            raise UsageError("this ledger is closed")
        return self._reader


def _path(given: PathName | None) -> Path | None:
    """It means the same after a change of directory."""
    return None if given is None else Path(_expanded(given)).absolute()


def _expanded(given: PathName) -> str:
    return os.path.expanduser(given)  # noqa: PTH111 - as in a shell, an unknown ~user stays as it is


def _read_logs(
    logs: PathName | Iterable[PathName],
    timezone: str | None,
    year: int | None,
    schedd: str | None,
    config: Path | None,
) -> LogReader:
    paths = [_expanded(each) for each in ([logs] if isinstance(logs, str | os.PathLike) else logs)]
    if not paths:
        raise UsageError("logs is empty; name at least one log, directory or glob")
    if year is not None and year not in YEARS:
        raise UsageError(f"year must be a number from {YEARS[0]} to {YEARS[-1]}, not {year!r}")
    return LogReader(paths, timezone and str(timezone), year and int(year), schedd, config)


def _find_record(
    database: PathName | None,
    url: str | None,
    token: str | None,
    token_file: Path | None,
    config: Path | None,
) -> DatabaseReader | CommandReader:
    """In the order of cli/remote.py."""
    if "://" in str(database):
        raise UsageError("the first argument is a database; give a daemon's address as url=")
    if url is None and database is None and config is None:
        url = os.environ.get("CONDOR_LEDGER_URL") or None
    # Other accounts can see a command line, but not an environment.
    settings = {} if token is None else {"CONDOR_LEDGER_TOKEN": token}
    options = [] if token_file is None else [f"--token-file={token_file}"]
    if url is not None:
        if not url or "@" in url or "?" in url:
            raise UsageError(
                "url takes only an address, such as http://ap.example.org:19618; give a token as token="
            )
        return CommandReader([*options, f"--url={url}"], settings).check()
    try:
        path = locations.database_to_read(_path(database), config).absolute()
        return (
            CommandReader([*options, f"--db={path}"], settings).check()
            if locations.is_closed(path)
            else DatabaseReader(path)
        )
    except NoDatabase as missing:
        raise NoDatabase(with_keywords(str(missing))) from None
