"""The attempts that a report is about, found through the index on their end."""

import math
import sqlite3
from collections.abc import Iterable, Iterator

from condor_ledger.record.reservations import SLOTLESS_UNIVERSES
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.overview import daemon_is_running, last_event_at
from condor_ledger.reports.sql import Sql, all_of, fetch, joined, one_of
from condor_ledger.reports.window import Window

DEFAULT_TIER = "TIER"
NO_OWNERS = (
    "Some jobs have no known owner. An event log names it only in the events that were written with Owner "
    "in EVENT_LOG_JOB_AD_INFORMATION_ATTRS."
)

# A report sums up `job.inferred` in its own queries, so that `guess_notes` needs no pass over the record.
GUESSES = "group_concat(DISTINCT job_inferred)"

# Which waits are waits for a slot. The fold measures them. A job that is skipped completes without one.
NEEDS_A_SLOT = f"coalesce(job.universe, '') NOT IN {SLOTLESS_UNIVERSES}"
GOT_A_SLOT = "(attempt.host IS NOT NULL OR attempt.outcome != 'completed')"

GUESS_NOTES = {
    "attempts": "HTCondor counts more attempts for some of these jobs than any log or history tells of. "
    "Those are left out, so more may have been lost.",
    "year": "The year of some of these jobs is a guess, as their logs give none. Name it with --year.",
    "zone": "The time zone of some of these jobs is a guess. Name it with --timezone.",
}
_FAR = 2**53
ATTEMPTS = """(
    SELECT *, coalesce(node_hosts, json_array(host)) AS hosts FROM attempt_records {index}
) AS attempt"""


def edges(window: Window) -> tuple[int, int]:
    """Whole seconds, as the record has them, with an open side far away."""
    since = -_FAR if window.since is None else math.ceil(max(-_FAR, window.since))
    return since, _FAR if window.until is None else math.ceil(max(-_FAR, window.until))


def job_conditions(filters: Filters) -> Iterator[Sql]:
    return filters.conditions("job", in_list_of="attempt")


def with_result_of_job(filters: Filters) -> tuple[Filters, Sql]:
    """The other filters, and `results` as a condition on the job. Evictions and waits have no result."""
    return filters.changed(results=()), all_of(one_of("job.result", filters["results"]))


def ended_within(filters: Filters, columns: Sql, *also: Sql) -> Sql:
    """A SELECT of the columns, from the aliases `attempt` and `job`."""
    within = Sql("attempt.ended_at >= ? AND attempt.ended_at < ?", edges(filters.window))
    return _select(filters, columns, "job_records", [within, *also])


def running_at_end(filters: Filters, columns: Sql, *also: Sql) -> Sql:
    """As `ended_within`, for the attempts that opened in the window and had not ended by its end."""
    since, until = edges(filters.window)
    opened = Sql("attempt.opened_at >= ? AND attempt.opened_at < ?", [since, until])
    endings = (Sql("attempt.ended_at IS NULL"), Sql("attempt.ended_at >= ?", [until]))
    parts = (_select(filters, columns, "job_records", [ending, opened, *also]) for ending in endings)
    return joined(" UNION ALL ", parts)


def overlapping_window(filters: Filters, columns: Sql, *also: Sql, ended_from: int | None = None) -> Sql:
    """As `ended_within`. In the columns, `{unlogged}` is how long an attempt has run since its last event.

    `ended_from` leaves out the attempts that ended before that time.
    """
    since, until = edges(filters.window)
    first = since if ended_from is None else ended_from
    ended = Sql("attempt.ended_at >= ?", [first])
    if filters.window.until is not None:
        # The index alone gives this bound. Without it SQLite fetches every attempt that ended later.
        last = "SELECT max(+ended_at) FROM attempt_records WHERE ended_at >= ? AND opened_at < ?"
        ended = Sql(f"attempt.ended_at BETWEEN ? AND ({last})", [first, first, until])
    # A silent job's time ends at its last event.
    not_ended = Sql("attempt.ended_at IS NULL AND (job.last_seen_at >= ? OR NOT job.is_silent)", [since])
    parts = [
        _select(
            filters,
            Sql(columns.text.replace("{unlogged}", unlogged), columns.values),
            jobs,
            [ending, Sql("attempt.opened_at < ?", [until]), *also],
        )
        # Two SELECTs, because with an OR the planner would read every attempt.
        for ending, jobs, unlogged in (
            (ended, "job_records", "0"),
            (not_ended, "job_rows", "job.unlogged_seconds"),
        )
    ]
    return joined(" UNION ALL ", parts)


def _select(filters: Filters, columns: Sql, jobs: str, also: Iterable[Sql]) -> Sql:
    where = all_of([*also, *job_conditions(filters), *filters.conditions("attempt", in_list_of="attempt")])
    has_window = filters.window != Window()
    attempts = ATTEMPTS.format(index="INDEXED BY attempts_by_time" if has_window else "")
    return Sql(
        f"SELECT {columns.text} FROM {attempts} CROSS JOIN {jobs} AS job ON job.job_key = attempt.job_key "
        f"WHERE {where.text}",
        [*columns.values, *where.values],
    )


def start_of_last(db: sqlite3.Connection, window: Window, attempts: int) -> int:
    """From when on so many attempts ended in the window, which must hold that many."""
    text = """SELECT ended_at FROM attempt_records WHERE ended_at >= ? AND ended_at < ?
        ORDER BY ended_at DESC LIMIT 1 OFFSET ?"""
    ((since,),) = fetch(db, Sql(text, [*edges(window), attempts - 1]))
    return int(since)


def known_until(db: sqlite3.Connection, now: float) -> int:
    """How far the record reaches: with no daemon, nothing is known after the last event."""
    last = None if daemon_is_running(db, now) else last_event_at(db)
    return int(now) if last is None else last


def job_known_until(end: int) -> str:
    """SQL for how long `job`, which is in the queue, is known to stay as it is: `end` at the latest."""
    return f"""min({end:d}, coalesce((
        SELECT max(last_at) FROM job_rows AS own JOIN event_runs USING (job_number) JOIN files USING (file_id)
        WHERE own.job_key = job.job_key AND own.is_silent
    ), {end:d}))"""


def attribute_of(attributes: str, name: str) -> Sql:
    """ClassAd names ignore case, which a JSON path does not."""
    return Sql(
        f"""(SELECT CASE WHEN item.type IN ('true', 'false') THEN item.type ELSE item.value END
        FROM json_each({attributes}) AS item WHERE item.key = ? COLLATE NOCASE)""",
        [name],
    )


def guess_notes(inferred: Iterable[str | None]) -> Iterator[str]:
    """`inferred` holds the stored `inferred` lists of the jobs in a report, alone or joined."""
    names = " ".join(filter(None, inferred))
    return (note for name, note in GUESS_NOTES.items() if f'"{name}"' in names)
