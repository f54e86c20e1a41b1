"""The table of what `--by` takes. Every report that can be grouped reads its keys from here.

To add a field, add a row to `FIELDS` and its name to the table in docs/reports.md.
"""

import difflib
import re
import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from condor_ledger.errors import UsageError
from condor_ledger.events.model import ATTRIBUTE_NAME
from condor_ledger.reports import scope
from condor_ledger.reports.report import Field
from condor_ledger.reports.sql import Sql, fetch, joined
from condor_ledger.reports.window import PERIODS


class FieldSql(NamedTuple):
    """SQL over the aliases `job` and `attempt`. A report takes the one that it is about."""

    job: str | None = None
    attempt: str | None = None
    condor_names: tuple[str, ...] = ()


def _time(column: str) -> str:
    return f"strftime('%Y-%m-%dT%H:%M:%SZ', {column}, 'unixepoch')"


_SCHEDD = (
    "(SELECT shown FROM job_records AS own JOIN schedds USING (schedd_id) WHERE own.job_key = job.job_key)"
)
FIELDS = {
    "owner": FieldSql("job.owner"),
    "host": FieldSql(None, "attempt.host", ("Machine", "RemoteHost", "LastRemoteHost")),
    "outcome": FieldSql(None, "attempt.outcome"),
    "cause": FieldSql(None, "attempt.cause"),
    "result": FieldSql("job.result", "attempt.result"),
    "site": FieldSql(None, "attempt.site"),
    "cluster": FieldSql("job.cluster", None, ("ClusterId",)),
    "batch": FieldSql("job.batch_name", None, ("JobBatchName", "batch_name")),
    "dag": FieldSql("job.dag_job_id", None, ("DAGManJobId", "dag_job_id")),
    "dag_node": FieldSql("job.dag_node", None, ("DAGNodeName",)),
    "exit_code": FieldSql("job.exit_code", "attempt.exit_code", ("ExitCode",)),
    "exit_signal": FieldSql("job.exit_signal", "attempt.exit_signal", ("ExitSignal",)),
    "post_script_exit_code": FieldSql("job.post_script_exit_code"),
    "state": FieldSql("job.state", None, ("JobStatus",)),
    "universe": FieldSql("job.universe", None, ("JobUniverse",)),
    "schedd": FieldSql(_SCHEDD),
    "job_id": FieldSql("job.cluster || '.' || job.proc", None, ("job",)),
    "proc": FieldSql("job.proc", None, ("ProcId",)),
    "job_key": FieldSql("job.job_key"),
    "global_job_id": FieldSql("job.global_job_id", None, ("GlobalJobId",)),
    "submitted_at": FieldSql(_time("job.submitted_at"), None, ("QDate",)),
    "ended_at": FieldSql(_time("job.ended_at"), _time("attempt.ended_at")),
    "reason": FieldSql("job.reason", "attempt.reason", ("HoldReason",)),
    "reason_code": FieldSql("job.reason_code", "attempt.reason_code", ("HoldReasonCode",)),
    "reason_subcode": FieldSql("job.reason_subcode", "attempt.reason_subcode", ("HoldReasonSubCode",)),
    "job_attempts": FieldSql("job.attempts"),  # `attempts` is a column of the reports
    "missing_attempts": FieldSql("job.missing_attempts"),
    "starts": FieldSql("job.starts", None, ("NumJobStarts",)),
    "hosts": FieldSql("job.hosts"),
    "checkpoints": FieldSql("job.checkpoints", "attempt.checkpoints"),
    "wall_seconds": FieldSql("job.wall_seconds", "attempt.wall_seconds"),
    "kept_seconds": FieldSql("job.kept_seconds", "attempt.kept_seconds"),
    "lost_seconds": FieldSql("job.lost_seconds", "attempt.wall_seconds - attempt.kept_seconds"),
    "attempt": FieldSql(None, "attempt.attempt"),
    "slot": FieldSql(None, "attempt.slot"),
    "claim": FieldSql(None, "attempt.claim", ("PublicClaimId",)),
    "cpus": FieldSql(None, "attempt.cpus"),
    "gpus": FieldSql(None, "attempt.gpus"),
    "request_cpus": FieldSql(None, "attempt.request_cpus", ("RequestCpus",)),
    "request_gpus": FieldSql(None, "attempt.request_gpus", ("RequestGpus",)),
    "request_memory_mb": FieldSql(None, "attempt.request_memory_mb", ("RequestMemory", "request_memory")),
    "request_disk_mb": FieldSql(None, "attempt.request_disk_mb"),
}
USUAL = ("owner", "host", "outcome", "cause", "result", "site", "cluster", "batch", "dag", "dag_node")
CHOICES = f"{', '.join(USUAL)}, another field such as exit_code, or a job's or a machine's attribute"

_FIELD_OF = {other.lower(): name for name, source in FIELDS.items() for other in source.condor_names}
_NEVER_ATTRIBUTES = ("owner", "host", "outcome", "cause", "result", *PERIODS)
_NUMBERED_BY_SCHEDD = ("cluster", "job_id", "dag")
_OF_MACHINE = re.compile(r"MachineAttr(\w+)0", re.IGNORECASE)
_MOST_KEYS = 8
_NOTHING = Sql("NULL")


class Grouping(NamedTuple):
    name: str  # of its column
    field: str | None  # None for an attribute
    of_job: Sql = _NOTHING  # where there is no attempt
    of_attempt: Sql = _NOTHING

    @property
    def job_first(self) -> Sql:
        """For a report in which a result or an exit code is the job's own."""
        return self.of_job if self.field in FIELDS and FIELDS[self.field].job else self.of_attempt

    @property
    def column(self) -> Field:
        return Field(self.name, self.name, "host" if self.field == "host" else "text")


def groupings(
    db: sqlite3.Connection, names: Sequence[str], columns: Collection[str] = (), own: Sequence[str] = PERIODS
) -> list[Grouping]:
    """`columns` are the report's other columns, and `own` the keys that it works out by itself."""
    if len({name.lower() for name in names}) < len(names) or len(names) > _MOST_KEYS:
        raise UsageError(f"group by at most {_MOST_KEYS} names, each of them once")
    found = []
    for name in names:
        if name.lower() in own:
            found.append(Grouping(name.lower(), name.lower()))
        elif name in columns or name.lower() in PERIODS or not ATTRIBUTE_NAME.fullmatch(name):
            raise _refusal(name, own)
        else:
            found.append(_field(db, name) or _attribute(db, name, own))
    return found


def _field(db: sqlite3.Connection, name: str) -> Grouping | None:
    lowered = name.lower()
    if lowered in FIELDS:
        # A site's own attribute, such as Site or Batch, is told from the field by its capitals.
        if name != lowered and lowered not in _NEVER_ATTRIBUTES and _is_of_a_job(db, name):
            return None
        source = FIELDS[lowered]
        return Grouping(lowered, lowered, Sql(source.job or "NULL"), Sql(source.attempt or str(source.job)))
    if (field := _FIELD_OF.get(lowered)) is None:
        return None
    source, kept = FIELDS[field], scope.attribute_of("job.attributes", name)
    of_job, of_attempt = Sql(source.job or "NULL"), Sql(source.attempt or str(source.job))
    if field.startswith("request_"):  # many endings have no table of resources
        of_job, of_attempt = kept, _first_of(of_attempt, kept)
    return Grouping(name, field, of_job, of_attempt)


def _attribute(db: sqlite3.Connection, name: str, own: Sequence[str]) -> Grouping:
    """The job's if any job has it, and else the machine's."""
    of_job = scope.attribute_of("job.attributes", name)
    if name.upper() == scope.DEFAULT_TIER or _is_of_a_job(db, name):
        return Grouping(name, None, of_job, of_job)
    plain = matched[1] if (matched := _OF_MACHINE.fullmatch(name)) else name
    if _is_in(db, "attempt_records", "machine", plain):
        return Grouping(name, None, of_attempt=scope.attribute_of("attempt.machine", plain))
    raise _refusal(name, own, f" No job or machine in the record has it. {_how_recorded(name)}")


def _is_of_a_job(db: sqlite3.Connection, name: str) -> bool:
    return _is_in(db, "job_records", "attributes", name)


def _is_in(db: sqlite3.Connection, table: str, column: str, name: str) -> bool:
    has_key = f"EXISTS (SELECT 1 FROM json_each({column}) WHERE key = ? COLLATE NOCASE)"
    statement = Sql(
        f"SELECT 1 FROM {table} WHERE {column} LIKE ? AND {has_key} LIMIT 1", [f'%"{name}"%', name]
    )
    return bool(list(fetch(db, statement)))


def _first_of(*values: Sql) -> Sql:
    listed = joined(", ", values)
    return Sql(f"coalesce({listed.text})", listed.values)


def _refusal(name: str, own: Sequence[str], why: str = "") -> UsageError:
    near = difflib.get_close_matches(name.lower()[:100], [*FIELDS, *_FIELD_OF, *own], 1, 0.8)
    hint = f" Did you mean {_FIELD_OF.get(near[0], near[0])}?" if near else ""
    choices = CHOICES.replace(", another", "".join(f", {key}" for key in own) + ", another")
    return UsageError(f"cannot group by {name!r}; choose from {choices}.{hint or why}")


def _how_recorded(name: str) -> str:
    """The record does not know HTCondor's settings, so this names the case in which one must be missing."""
    return (
        f"If `condor_q -af {name}` shows values, name it in EVENT_LOG_JOB_AD_INFORMATION_ATTRS or in the "
        "ledger's `attributes`."
    )


def grouping_notes(
    db: sqlite3.Connection, by: Sequence[Grouping], rows: Sequence[Mapping[str, Any]]
) -> Iterator[str]:
    for each in by if rows else ():
        missing = [row[each.name] is None for row in rows]
        if each.field == "owner":
            yield from [scope.NO_OWNERS] if any(missing) else []
        elif all(missing) and each.field is not None:
            yield f"None of these jobs has a known {each.name}."
        elif all(missing):
            is_new = each.name.upper() == scope.DEFAULT_TIER and not _is_of_a_job(db, each.name)
            yield f"None of these jobs has {each.name}." + (f" {_how_recorded(each.name)}" if is_new else "")
    fields = {each.field for each in by}
    if rows and "schedd" not in fields and fields.intersection(_NUMBERED_BY_SCHEDD):
        ((schedds,),) = fetch(db, Sql("SELECT count(DISTINCT shown) FROM schedds"))
        if schedds > 1:
            yield "The record has several schedds, which can use the same ids. Group by schedd as well."
