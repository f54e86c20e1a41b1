"""The ways to name a job. Each is a range of job keys, because a key starts with its job's id."""

import json
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from condor_ledger.errors import UsageError
from condor_ledger.reports.sql import Sql

_ID = re.compile(r"([0-9]{1,18})(?:\.([0-9]{1,18})(?:\.0+)?)?")  # a log writes 012.000.000
_GLOBAL_JOB_ID = re.compile(r".+#([0-9]+\.[0-9]+)(?:#[0-9]+)?")
_JOB_KEY = re.compile(r"(-?[0-9]+\.-?[0-9]+)-[0-9a-f]+")


class JobName(NamedTuple):
    kind: Literal["cluster", "job_id", "global_job_id", "job_key"]
    text: str
    id: str  # "12.0", or "12" for a cluster


def parse_job_name(text: str) -> JobName:
    text = text.strip()
    if match := _ID.fullmatch(text):
        plain = ".".join(str(int(number)) for number in match.groups() if number)
        return JobName("job_id" if match[2] else "cluster", plain, plain)
    if match := _JOB_KEY.fullmatch(text):
        return JobName("job_key", text, match[1])
    if match := _GLOBAL_JOB_ID.fullmatch(text):
        return JobName("global_job_id", text, match[1])
    raise UsageError(
        f"{text!r} names no job; give a job id (12.0), a cluster (12), a GlobalJobId or a job_key"
    )


def keys_named(names: Iterable[JobName], table: str) -> Sql:
    """A subquery for the table's job keys that any of the names covers, found through its index.

    A key that a user has saved still works after its job was merged into another.
    """
    ranges: list[tuple[str, str, str | None]] = []
    for name in names:
        if name.kind == "job_key":
            ranges.append((name.text, name.text, None))
        elif name.kind == "cluster":
            ranges.append((*_starting_with(f"{name.id}."), None))
        else:
            global_job_id = name.text if name.kind == "global_job_id" else None
            ranges.append((*_starting_with(f"{name.id}-"), global_job_id))
    # One parameter holds any number of names. CROSS JOIN keeps them the outer loop.
    return Sql(
        f"""SELECT named.job_key FROM json_each(?) AS name
        LEFT JOIN merged_jobs AS merged ON merged.job_key = json_extract(name.value, '$[0]')
        CROSS JOIN {table} AS named
        WHERE named.job_key >= coalesce(merged.merged_into, json_extract(name.value, '$[0]'))
        AND named.job_key <= coalesce(merged.merged_into, json_extract(name.value, '$[1]'))
        AND (json_type(name.value, '$[2]') = 'null'
            OR named.global_job_id = json_extract(name.value, '$[2]'))""",
        [json.dumps(ranges, ensure_ascii=False)],
    )


def _starting_with(prefix: str) -> tuple[str, str]:
    return prefix, f"{prefix}~"
