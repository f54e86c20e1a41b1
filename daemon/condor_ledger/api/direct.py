"""Answers from a database that this process can open: a lasting one, or a scratch one that holds logs."""

import json
import sqlite3
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec.structs import asdict

from condor_ledger.api.children import run_module, warnings_in, with_keywords
from condor_ledger.api.question import Listing, Question
from condor_ledger.api.rows import ReportRows, Rows, plain
from condor_ledger.api.through_command import CommandReader
from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.reports.catalog import REPORTS
from condor_ledger.reports.job_names import parse_job_name
from condor_ledger.reports.report import ReportQuery
from condor_ledger.reports.sql import snapshot
from condor_ledger.reports.story import find_jobs, read_stories
from condor_ledger.reports.summary import summaries
from condor_ledger.store.reader import OlderFormat, open_for_queries, read_set_aside
from condor_ledger.store.schema import UnusableDatabase, raise_if_damaged
from condor_ledger.tail.discovery import check_sources
from condor_ledger.tail.model import Source


class DirectReader(ABC):
    warnings: list[str]

    @abstractmethod
    def _connection(self) -> AbstractContextManager[sqlite3.Connection]: ...

    @abstractmethod
    def close(self) -> None: ...

    def rows(self, listing: Listing, question: Question) -> Rows:
        with self._reading() as db:
            found = map(asdict, listing.select(db, question.filters))  # these hold only plain values
            return Rows(found, listing.row_type.__struct_fields__)

    def story(self, name: str) -> Any:
        with self._reading() as db:
            return plain(next(read_stories(db, find_jobs(db, parse_job_name(name)))).as_public())

    def report(self, name: str, by: Sequence[str], question: Question) -> ReportRows:
        with self._reading() as db:
            report = REPORTS[name](db, ReportQuery(filters=question.filters, by=by, now=question.now))
        return ReportRows(report.rows, report.columns, report.notes, report.totals)

    def summaries(self, names: Sequence[str], question: Question) -> Any:
        with self._reading() as db:
            return plain(summaries(db, names, question.filters, question.now))

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._connection() as db, snapshot(db):
                yield db
        except UsageError as mistake:
            raise UsageError(with_keywords(str(mistake))) from None
        except sqlite3.Error as error:
            raise_if_damaged(None, error)
            raise LedgerError(f"cannot read the database: {error}") from error


class DatabaseReader(DirectReader):
    """Each question has a connection of its own, so a notebook that is left open holds nothing."""

    def __init__(self, path: Path) -> None:
        self._path, self.warnings = path, []
        self._command = CommandReader([f"--db={path}"], {})
        try:
            with self._reading() as db:
                needs_command = bool(read_set_aside(db))
        except OlderFormat:
            needs_command = True
        except UnusableDatabase:
            if _is_log(path):
                raise UsageError(f"{path} is a log and no database; give it as logs=") from None
            raise
        if needs_command:  # any query upgrades a database that is its account's own, and tells of damage
            self.warnings = self._command.check().warnings

    def summaries(self, names: Sequence[str], question: Question) -> Any:
        """With no name, the command knows whose work is meant."""
        return super().summaries(names, question) if names else self._command.summaries(names, question)

    def _connection(self) -> AbstractContextManager[sqlite3.Connection]:
        return closing(open_for_queries(self._path))

    def close(self) -> None:
        pass


def _is_log(path: Path) -> bool:
    try:
        check_sources([Source(str(path))], must_exist=True)
    except LedgerError:
        return False
    return True


class LogReader(DirectReader):
    """The scratch database is deleted as soon as it is open, so not even a killed kernel leaves it behind."""

    def __init__(
        self,
        paths: Sequence[str],
        timezone: str | None,
        year: int | None,
        schedd: str | None,
        config: Path | None,
    ) -> None:
        reading = {"paths": paths, "timezone": timezone, "year": year, "schedd": schedd}
        with TemporaryDirectory(prefix="condor-ledger-", ignore_cleanup_errors=True) as directory:
            database, orders = Path(directory, "ledger.db"), Path(directory, "orders.json")
            orders.write_text(json.dumps({**reading, "config": config and str(config)}))
            _, told = run_module(
                f"{__package__}.scratch", [str(database), str(orders)], {"TMPDIR": directory}
            )
            self._db = open_for_queries(database)
        self.warnings = warnings_in(told)
        self._lock = threading.Lock()
        self._close = weakref.finalize(self, self._db.close)

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            yield self._db

    def close(self) -> None:
        with self._lock:
            self._close()
