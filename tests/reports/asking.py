"""Asking for a report in this process, and a second reading of a log's text to check it against."""

import re
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime
from types import SimpleNamespace

from condor_ledger.reports.catalog import REPORTS
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.report import ReportQuery
from condor_ledger.reports.window import Window
from condor_ledger.store.reader import open_for_queries
from tests.support.paths import RECORDINGS
from tests.support.record import import_into

_HEAD = re.compile(r"(\d{3}) \((\d+)\.(\d+)\.\d+\) (?:\d{4}-)?(\d\d)[/-](\d\d) (\d\d):(\d\d):(\d\d)")
_ENDINGS = (4, 5, 7, 9, 12, 24)


def ask(name, ledger, *by, since=None, until=None, now=2_000_000_000, **filters):
    """`ledger` is a connection or a database's path."""
    question = ReportQuery(filters=Filters(window=Window(since, until), **filters), by=by, now=now)
    if hasattr(ledger, "execute"):
        return REPORTS[name](ledger, question)
    with closing(open_for_queries(ledger)) as connection:
        return REPORTS[name](connection, question)


def keyed(report, *columns):
    """The rows by their first column: whole, or only these values."""
    first = report.columns[0]
    return {row[first]: tuple(row[name] for name in columns) if columns else row for row in report.rows}


def database_of(directory, *logs, **how):
    """Of hand-written logs, one for each job."""
    path = directory / "jobs.log"
    path.write_text("".join(log.text for log in logs))
    import_into(directory / "ledger.db", path, **{"timezone": "UTC"} | how)
    return directory / "ledger.db"


def case(directory, name, **how):
    import_into(directory / "ledger.db", RECORDINGS / "cases" / f"{name}.log", **how)
    return directory / "ledger.db"


def runs_in(log, year=2026):
    """Each 001 with the ending that follows it, by regular expressions alone. It knows no checkpoints."""
    runs, running, idle_since, ads = [], {}, {}, defaultdict(dict)
    for record in log.read_text(errors="replace").split("\n...\n"):
        if not (head := _HEAD.match(record)):
            continue
        number, cluster, proc, *when = map(int, head.groups())
        job, at = (cluster, proc), int(datetime(year, *when, tzinfo=UTC).timestamp())
        values = dict(re.findall(r'^\t?(\w+) = "?(.*?)"?$', record, re.MULTILINE))
        if number == 28:
            ads[job].update(values)
            if job in running and "PublicClaimId" in values:
                running[job].claim = values["PublicClaimId"]
        elif number in (0, 13):
            idle_since[job] = at
        elif number == 1:
            host = re.search(r"alias=([\w.-]+)", record)[1]
            running[job] = SimpleNamespace(
                job=job, ad=ads[job], host=host, machine=values, idle_since=idle_since.get(job), start=at
            )
        elif number in _ENDINGS and (run := running.pop(job, None)):
            exit_code = re.search(r"return value (\d+)", record)
            run.end, run.ending, run.exit_code = at, number, exit_code and int(exit_code[1])
            run.core_seconds = (at - run.start) * int(run.machine.get("Cpus", 1))
            idle_since[job] = at
            runs.append(run)
    return runs
