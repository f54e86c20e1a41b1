"""The ways to name a job. Each is a range of job keys, because a key starts with its job's id."""

import json
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from condor_ledger.errors import UsageError
from condor_ledger.reports.sql import Sql

_NUMBER = "([0-9]{1,18})"
_ID = re.compile(rf"{_NUMBER}(?:\.{_NUMBER}(?:\.0+)?)?")  # a log writes 012.000.000
_EVENT = re.compile(rf"(?:[0-9]{{3}} )?\({_NUMBER}\.{_NUMBER}\.[0-9]+\)(?:\s.*)?", re.DOTALL)
_PROCS = re.compile(rf"{_NUMBER}\.{_NUMBER}-([0-9]{{1,7}})")  # as in condor_q; a key has 8 digits there
_GLOBAL_JOB_ID = re.compile(r".+#([0-9]+\.[0-9]+)(?:#[0-9]+)?")
_KEY = re.compile(r"((-?[0-9]+\.-?[0-9]+)-[0-9a-f]+)(?:-([0-9a-f]+(?:\.[0-9]+)?))?")
# What condor_submit, condor_q and condor_rm print before an id.
_LEAD_IN = re.compile(r"(?:(?:[0-9]+ job\(s\) submitted to )?cluster|job|id:|dag:)\s+", re.IGNORECASE)
_AROUND = "()[]'\"` \t"


class JobName(NamedTuple):
    kind: Literal["cluster", "job_id", "global_job_id", "job_key", "procs", "name"]
    text: str
    id: str  # "12.0", or "12" for a cluster or some of its procs; empty for a name
    tag: str | None = None  # of the attempt, if an attempt_key named the job
    procs: tuple[int, int] | None = None  # the first and the last


def parse_job_name(text: str) -> JobName:
    """An id or a key, with whatever came along when it was copied."""
    text = text.strip()
    bare = _bare(text)
    if match := _EVENT.fullmatch(text) or _ID.fullmatch(bare):
        plain = ".".join(str(int(number)) for number in match.groups() if number)
        return JobName("job_id" if match[2] else "cluster", plain, plain)
    if match := _KEY.fullmatch(bare):
        return JobName("job_key", match[1], match[2], match[3])
    if match := _GLOBAL_JOB_ID.fullmatch(bare):
        return JobName("global_job_id", bare, match[1])
    raise UsageError(
        f"{text!r} names no job; give a job id (12.0), a cluster (12), a GlobalJobId or a job_key"
    )


def parse_job_selection(text: str) -> JobName:
    """For a list, which also takes 12.0-9, and any other text as the name of a DAG node, batch or DAG."""
    text = text.strip()
    if match := _PROCS.fullmatch(_bare(text)):
        cluster, first, last = map(int, match.groups())
        return JobName("procs", match[0], str(cluster), procs=(first, last))
    try:
        return parse_job_name(text)
    except UsageError:
        return JobName("name", text, "")


def _bare(text: str) -> str:
    lead_in = _LEAD_IN.match(text)
    return text[lead_in.end() if lead_in else 0 :].lstrip(_AROUND).rstrip(f"{_AROUND}.,:;")


def keys_named(names: Iterable[JobName], table: str) -> Sql:
    """A subquery for the table's job keys that any of the ids covers, found through its index.

    A key that a user has saved still works after its job was merged into another.
    """
    ranges: list[tuple[str, str, str | None, tuple[int, int] | None]] = []
    for name in names:
        if name.kind == "job_key":
            ranges.append((name.text, name.text, None, None))
        elif name.kind in ("cluster", "procs"):
            ranges.append((*_starting_with(f"{name.id}."), None, name.procs))
        elif name.kind != "name":
            global_job_id = name.text if name.kind == "global_job_id" else None
            ranges.append((*_starting_with(f"{name.id}-"), global_job_id, None))
    # One parameter holds any number of names. CROSS JOIN keeps them the outer loop.
    return Sql(
        f"""SELECT named.job_key FROM json_each(?) AS name
        LEFT JOIN merged_jobs AS merged ON merged.job_key = json_extract(name.value, '$[0]')
        CROSS JOIN {table} AS named
        WHERE named.job_key >= coalesce(merged.merged_into, json_extract(name.value, '$[0]'))
        AND named.job_key <= coalesce(merged.merged_into, json_extract(name.value, '$[1]'))
        AND (json_type(name.value, '$[2]') = 'null'
            OR named.global_job_id = json_extract(name.value, '$[2]'))
        AND (json_type(name.value, '$[3]') = 'null'
            OR CAST(substr(named.job_key, instr(named.job_key, '.') + 1) AS INTEGER)  -- its proc
                BETWEEN json_extract(name.value, '$[3][0]') AND json_extract(name.value, '$[3][1]'))""",
        [json.dumps(ranges, ensure_ascii=False)],
    )


def _starting_with(prefix: str) -> tuple[str, str]:
    return prefix, f"{prefix}~"
