"""A summary on one screen, however many jobs it is of."""

from collections.abc import Sequence

from condor_ledger.cli.output.dag import write_dag
from condor_ledger.cli.output.screen import COLOUR_OF, LocalTimes, Screen, cut, width_of, wrap
from condor_ledger.cli.output.table import Column, short_hosts, write_table
from condor_ledger.durations import format_duration
from condor_ledger.reports import summary_words as words
from condor_ledger.reports.summary import Part, Summary
from condor_ledger.reports.summary_problems import Problem
from condor_ledger.reports.summary_usage import Requests
from condor_ledger.text import ELLIPSIS, counted, first_few, one_line

_MOST_PROBLEMS, _MOST_STRAGGLERS, _MOST_PARTS, _MOST_IDS = 5, 2, 6, 4
_LINES_OF_REASON = 2
_LABEL_WIDTH = 13


def write_summary(screen: Screen, summary: Summary, *, in_full: bool = False) -> None:
    tone, verdict = words.verdict(summary)
    heading = f"{words.title(summary)}{words.whose(summary)}: {verdict}"
    screen.paragraph(heading, bold=True, colour=COLOUR_OF.get(tone))
    if summary.dag is not None:
        write_dag(screen, summary.dag, in_full=in_full)
        screen.write()
    _write_counts(screen, summary)
    if summary.parts:
        screen.write()
        _write_parts(screen, summary.parts, None if in_full else _MOST_PARTS)
    if summary.problems:
        screen.write()
        _write_problems(screen, summary.problems, in_full=in_full)
    screen.write()
    _write_figures(screen, summary, None if in_full else _MOST_STRAGGLERS)
    for note in summary.notes:
        screen.paragraph(note)
    for requests in summary.requests[: None if in_full else 1]:
        screen.write()
        _write_requests(screen, requests, is_whole=requests.of == f"{summary.kind} {summary.name}")


def _write_counts(screen: Screen, summary: Summary) -> None:
    tally = ", ".join(f"{jobs:,} {word}" for word, jobs in words.tally(summary).items())
    screen.paragraph(f"{counted(summary.jobs, 'job')}: {tally}." if summary.jobs else "It has no jobs.")
    if summary.submitted_at is None:
        return
    when = f"Submitted {LocalTimes().minute(summary.submitted_at)}"
    if summary.ended_at is not None:
        seconds = (summary.ended_at - summary.submitted_at).total_seconds()
        when += f"; the last ended {format_duration(seconds)} later"
    screen.paragraph(f"{when}; {counted(summary.attempts, 'attempt')}.")


def _write_parts(screen: Screen, parts: Sequence[Part], most: int | None) -> None:
    columns = [
        Column("CLUSTER OR DAG"),
        Column("BATCH", "name", spare=1, shown="if_any"),
        Column("SUBMITTED", "time", spare=2),
        *(Column(name, "number") for name in ("JOBS", "OK")),
        *(Column(name, "number", shown="if_any") for name in ("FAILED", "HELD", "LEFT")),
    ]
    rows = (
        (
            part.label,
            part.title,
            LocalTimes().minute(part.submitted_at),
            f"{part.jobs:,}",
            f"{part.succeeded:,}",
            *(f"{jobs:,}" if jobs else None for jobs in (part.failed, part.held, part.in_queue)),
        )
        for part in parts[:most]
    )
    if more := len(parts) - write_table(screen, columns, rows):
        screen.paragraph(f"... and {more:,} earlier; --all lists them.")


def _write_problems(screen: Screen, problems: Sequence[Problem], *, in_full: bool) -> None:
    shown = problems if in_full else problems[:_MOST_PROBLEMS]
    width = max(len(f"{problem.jobs:,} {problem.kind}") for problem in shown) + 2
    room = screen.width - width
    for problem in shown:
        reason = one_line(words.problem_words(problem))
        label, margin = f"{problem.jobs:,} {problem.kind}".ljust(width), " " * width
        screen.labelled(label, reason if in_full else _shortened(reason, _LINES_OF_REASON * (room - 8)))
        screen.labelled(margin, " ".join(filter(None, [_examples(problem), _hosts(problem)])))
        if problem.stderr:
            screen.write(
                f"{margin}{words.stderr_label(problem)}: {one_line(problem.stderr)}"
            )  # whole, to be pasted
    if rest := problems[len(shown) :]:
        jobs = counted(sum(problem.jobs for problem in rest), "job")
        screen.paragraph(f"... and {jobs} for {counted(len(rest), 'other reason')}; --all lists them.")


def _shortened(reason: str, width: int) -> str:
    """HTCondor's reasons begin with where it happened, and end with what did."""
    if width_of(reason) <= width:
        return reason
    first = next(wrap(reason, width // 3))
    last = next(wrap(reason[: -width - 1 : -1], width - width_of(first)))[::-1]
    return f"{first} {ELLIPSIS} {last}"


def _examples(problem: Problem) -> str:
    nodes = f" (node {first_few([cut(one_line(name), 30) for name in problem.dag_nodes], 2)})"
    return first_few(problem.job_ids, _MOST_IDS) + nodes * bool(problem.dag_nodes)


def _hosts(problem: Problem) -> str | None:
    return words.hosts_words(problem, short_hosts(problem.hosts.keys()))


def _write_figures(screen: Screen, summary: Summary, most_stragglers: int | None) -> None:
    for name, _, (least, median, p95, most) in words.spreads(summary):
        spread = least if least == most else f"{least} to {most}; median {median}, 95% within {p95}"
        screen.labelled(name.ljust(_LABEL_WIDTH), spread)
    screen.labelled("Core-hours".ljust(_LABEL_WIDTH), words.core_hours_words(summary))
    if errors := words.errors_words(summary):
        screen.labelled("Errors".ljust(_LABEL_WIDTH), errors)
    label, shown = "Stragglers", summary.stragglers[:most_stragglers]
    for job in shown:
        name = f"{job.job_id} ({job.dag_node})" if job.dag_node else job.job_id
        screen.labelled(label.ljust(_LABEL_WIDTH), f"{name} {words.straggler_words(job)}")
        label = ""
    if more := len(summary.stragglers) - len(shown):
        screen.labelled(" " * _LABEL_WIDTH, f"... and {more:,} more")


def _write_requests(screen: Screen, requests: Requests, *, is_whole: bool) -> None:
    screen.paragraph(f"For the next submit file{'' if is_whole else f' of {requests.of}'}:", bold=True)
    for advice in requests.advice:
        screen.write(screen.styled(f"# {words.advice_words(advice)}", dim=True))
        screen.write(advice.line)
