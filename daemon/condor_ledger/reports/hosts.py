"""The hosts report: each host's or site's verdict and failures, its episodes, and the jobs that it killed."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from condor_ledger.errors import UsageError
from condor_ledger.reports import scope
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.host_attempts import HostEvidence, read_evidence
from condor_ledger.reports.host_episodes import Pool, describe
from condor_ledger.reports.host_killed import killed_report
from condor_ledger.reports.host_model import DETAILS, FAILING_VERDICTS, PLACES, HostAttempt, Judged
from condor_ledger.reports.host_names import HostNames, ran_on
from condor_ledger.reports.host_verdicts import hosts_judged, sites_judged
from condor_ledger.reports.report import Aside, Field, Report, ReportQuery, Section
from condor_ledger.reports.sql import Sql, fetch
from condor_ledger.text import counted, timestamp

FAILING_SITES = "Sites that fail"
_MOST_PAST_EPISODES = 20
_WORST_FIRST = (*FAILING_VERDICTS, None, "ok")
_COLUMNS = (
    *("attempts", "failures", "failure_rate", "owners_hit", "verdict", "explanation"),
    *("fast_failures", "succeeded_elsewhere", "left_out", "last_failure_at", "last_reason"),
    *("verdict_since", "past_episodes"),
)
_EPISODE_COLUMNS = (
    *("verdict", "began_at", "ended_at", "attempts", "failures", "jobs", "owners_hit"),
    *("explanation", "last_reason"),
)
_WHY = [Field("explanation", "explanation", "sentence"), Field("last_reason", "last reason", "sentence")]
_FIELDS = [
    Field("verdict", "verdict", "verdict"),
    Field("verdict_since", "since", "time", optional=True),
    Field("attempts", "attempts"),
    Field("failures", "failures"),
    Field("failure_rate", "rate", "share"),
    Field("owners_hit", "owners hit", optional=True),
    Field("left_out", "left out", optional=True),
    *_WHY,
]
_EPISODE_FIELDS = [
    Field("verdict", "verdict", "verdict"),
    Field("began_at", "began", "time"),
    Field("ended_at", "ended", "time"),
    Field("failures", "failures"),
    *_WHY,
]


class Findings(NamedTuple):
    """The places that the filters pick, the worst first."""

    kind: str  # one of PLACES
    judged: Mapping[str, Judged]
    evidence: HostEvidence
    all_hosts: Mapping[str, Judged]


def hosts(db: sqlite3.Connection, report_query: ReportQuery) -> Report:
    kind, detail = _grouping(report_query.by)
    filters = report_query.filters
    found = find(db, filters, kind)
    notes = list(notes_on(found))
    if detail == "job":
        return killed_report(db, kind, found.judged, notes, filters.limit)
    episodes = episode_rows(kind, found.judged)
    if detail == "episode":
        section = Section("Episodes", [_place_field(kind), *_EPISODE_FIELDS])
        lasting = sum(row["ended_at"] is None for row in episodes)
        summary = f"{counted(len(episodes), 'episode')}, {lasting:,} not over."
        summary = summary if episodes else f"No {kind} had an episode of failures."
        return Report((kind, *_EPISODE_COLUMNS), episodes[: filters.limit], notes, [section], summary=summary)
    rows, sites = place_rows(kind, found.judged), _failing_sites(db, filters, found)
    also = f" Jobs are failing at {counted(len(sites.rows), 'site')}, listed below the hosts."
    return Report(
        (kind, *_COLUMNS),
        rows[: filters.limit],
        notes,
        [Section(f"Failures by {kind}", [_place_field(kind), *_FIELDS])],
        summary=_summary(kind, rows) + (also if sites.rows else ""),
        asides=[aside for aside in (sites, _past(kind, episodes)) if aside.rows],
    )


def _grouping(by: Sequence[str]) -> tuple[str, str | None]:
    places, details = ([name for name in by if name in names] for names in (PLACES, DETAILS))
    if len(places) > 1 or len(details) > 1 or len(places + details) < len(by):
        raise UsageError(
            f"the hosts report cannot be grouped by {','.join(by)!r}; "
            "choose host or site, and add episode or job for those"
        )
    return next(iter(places), "host"), next(iter(details), None)


def find(db: sqlite3.Connection, filters: Filters, kind: str) -> Findings:
    evidence = read_evidence(db, filters)
    by_host = hosts_judged(Pool(evidence.attempts), evidence.names)
    judged = by_host if kind == "host" else sites_judged(evidence, by_host)
    return Findings(kind, _picked(db, filters, kind, judged, evidence), evidence, by_host)


def _picked(
    db: sqlite3.Connection, filters: Filters, kind: str, judged: Mapping[str, Judged], evidence: HostEvidence
) -> dict[str, Judged]:
    places = set(judged)
    if filters["hosts"] or filters["sites"] or filters["results"]:
        named = _hosts_named(db, {each.host for each in evidence.seen}, evidence.names, filters["hosts"])
        places &= {
            getattr(each, kind)
            for each in evidence.seen
            if each.host in named
            and each.site in (filters["sites"] or [each.site])
            and each.result in (filters["results"] or [each.result])
        }
    order = sorted(places, key=lambda p: (_WORST_FIRST.index(judged[p].verdict), -len(judged[p].failures), p))
    return {place: judged[place] for place in order}


def _hosts_named(
    db: sqlite3.Connection, hosts: set[str], names: HostNames, wanted: Sequence[str]
) -> set[str]:
    """The hosts that the lists' filter would take, by their names or by any of their addresses."""
    if not wanted:
        return hosts
    places = [(host, address) for host in hosts for address in names.addresses(host) or [""]]
    is_wanted = ran_on("place", wanted)
    text = f"""SELECT json_extract(hosts, '$[0]') FROM (
        SELECT json_remove(value, '$[1]') AS hosts, json_extract(value, '$[1]') AS address FROM json_each(?)
    ) AS place WHERE {is_wanted.text}"""
    return {host for (host,) in fetch(db, Sql(text, [json.dumps(places), *is_wanted.values]))}


def _place_field(kind: str) -> Field:
    return Field(kind, kind, "host" if kind == "host" else "site")


def place_rows(kind: str, judged: Mapping[str, Judged]) -> list[dict[str, Any]]:
    return [dict(zip((kind, *_COLUMNS), (p, *_values(each)), strict=True)) for p, each in judged.items()]


def _values(judged: Judged) -> tuple[object, ...]:
    failures = judged.failures
    return (
        judged.attempts,
        len(failures),
        round(len(failures) / judged.attempts, 4) if judged.attempts else None,
        _owners_hit(failures),
        judged.verdict,
        judged.explanation,
        sum(each.is_fast for each in failures),
        len({each.job_key for each in failures if each.succeeded_elsewhere}),
        judged.left_out,
        timestamp(failures[-1].at) if failures else None,
        failures[-1].reason if failures else None,
        None if judged.since is None else timestamp(judged.since),
        sum(episode.until is not None for episode in judged.episodes),
    )


def _owners_hit(failures: Sequence[HostAttempt]) -> int | None:
    owners = {each.owner for each in failures if each.owner}
    return len(owners) if owners or not failures else None


def episode_rows(kind: str, judged: Mapping[str, Judged]) -> list[dict[str, Any]]:
    """The latest first."""
    episodes = [(place, episode) for place, each in judged.items() for episode in each.episodes]
    rows = []
    for place, episode in sorted(episodes, key=lambda pair: (-pair[1].since, pair[0])):
        values = (
            place,
            episode.verdict,
            timestamp(episode.since),
            None if episode.until is None else timestamp(episode.until),
            episode.attempts,
            len(episode.failures),
            len({each.job_key for each in episode.failures}),
            _owners_hit(episode.failures),
            describe(episode),
            episode.failures[-1].reason,
        )
        rows.append(dict(zip((kind, *_EPISODE_COLUMNS), values, strict=True)))
    return rows


def _past(kind: str, episodes: Iterable[Mapping[str, object]]) -> Aside:
    past = [row for row in episodes if row["ended_at"]]
    title = "Past episodes"
    if len(past) > _MOST_PAST_EPISODES:
        title += f": the latest {_MOST_PAST_EPISODES} of {len(past):,}. Group by episode for all"
    return Aside(Section(title, [_place_field(kind), *_EPISODE_FIELDS]), past[:_MOST_PAST_EPISODES])


def _failing_sites(db: sqlite3.Connection, filters: Filters, found: Findings) -> Aside:
    """A glidein seldom lives long enough for a verdict of its own, so the hosts alone would hide these."""
    sites = sites_judged(found.evidence, found.all_hosts) if found.kind == "host" else {}
    failing = {site: each for site, each in sites.items() if each.verdict in FAILING_VERDICTS}
    rows = place_rows("site", _picked(db, filters, "site", failing, found.evidence)) if failing else []
    return Aside(Section(FAILING_SITES, [_place_field("site"), *_FIELDS]), rows)


def notes_on(found: Findings) -> Iterator[str]:
    evidence = found.evidence
    if evidence.untrusted:
        yield (
            f"Left out: {counted(evidence.untrusted, 'attempt')} known only from users' own logs. "
            "Read HTCondor's EVENT_LOG, or set `trusted` for the source."
        )
    if evidence.nameless_failures:
        yield f"Left out: {counted(evidence.nameless_failures, 'failure')} for which the log names no host."
    if found.kind == "site" and evidence.seen and not any(each.site for each in evidence.seen):
        yield "No attempt names its site, which comes from a glidein's GLIDEIN_ResourceName or GLIDEIN_Site."
    if any(not failure.owner for each in found.all_hosts.values() for failure in each.failures):
        yield scope.NO_OWNERS
    yield from scope.guess_notes(evidence.guesses)


def _summary(kind: str, rows: Sequence[Mapping[str, Any]]) -> str:
    if not rows:
        return "No attempts match."
    verdicts = Counter(row["verdict"] for row in rows)
    parts = [
        verdicts["black_hole"] and counted(verdicts["black_hole"], "black hole"),
        verdicts["suspect"] and f"{verdicts['suspect']:,} suspect",
        verdicts["ok"] and f"{verdicts['ok']:,} ok",
        verdicts[None] and f"{verdicts[None]:,} with no verdict",
    ]
    return f"{counted(len(rows), kind)}: {', '.join(part for part in parts if part)}."
