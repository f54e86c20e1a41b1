"""Constraints that name exactly one job in exactly one episode, so that a stale decision matches nothing."""

import re
from collections.abc import Collection

from msgspec import Struct

from condor_ledger.events.model import ATTRIBUTE_NAME, Attributes, Value

# Printable ASCII less the quote and the backslash, whose escapes differ between ClassAd dialects.
_PLAIN_TEXT = re.compile(rb"[ !#-\[\]-~]+")
_JOBS_NAMED = 20
_CLUSTERS_NAMED = 500
RESCHEDULINGS = "(NumVacatesByReason.SuccessfulCheckpoint ?: 0)"
# How often a job has been stopped, other than by a rescheduling after a checkpoint. It is undefined
# where the schedd does not count vacates.
INTERRUPTIONS = f"NumVacates - {RESCHEDULINGS} + (NumHolds ?: 0) + (NumJobCompletions ?: 0)"
INTERRUPTION_COUNTS = ("NumVacates", "NumVacatesByReason", "NumHolds", "NumJobCompletions")


class Guard(Struct, frozen=True):
    """The only way to name jobs in a call that changes them. It cannot be empty, which would mean all."""

    cluster: int
    proc: int
    values: Attributes  # each must still be what it was
    interruptions: int | None = None  # if given, the job must be idle or on a slot, and have had no more
    condition: str | None = None  # a rule's own expressions, which must still hold

    def constraint(self) -> str:
        tests = [f"ClusterId == {int(self.cluster)}", f"ProcId == {int(self.proc)}"]
        if self.interruptions is not None:
            tests += ["member(JobStatus, {1, 2, 6, 7})", f"({INTERRUPTIONS}) =?= {int(self.interruptions)}"]
        tests += (_still_is(name, value) for name, value in self.values.items())
        return " && ".join([*tests, f"({self.condition})"] if self.condition else tests)


def _still_is(name: str, value: Value) -> str:
    if not ATTRIBUTE_NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not the name of an attribute")
    if not isinstance(value, str):
        return f"{name} =?= {literal(value)}"
    text = value.encode()
    if not text or _PLAIN_TEXT.fullmatch(text):
        return f'{name} =?= "{value}"'
    # A job's text never becomes syntax: its plain stretches and its length are compared instead.
    parts = (
        f'substr({name}, {m.start()}, {len(m[0])}) =?= "{m[0].decode()}"' for m in _PLAIN_TEXT.finditer(text)
    )
    return " && ".join([f"size({name}) =?= {len(text)}", *parts])


def literal(value: Value) -> str:
    """ClassAd text for a value. Characters that would need an escape become `?`."""
    if isinstance(value, str):
        return '"' + "".join(c if _PLAIN_TEXT.fullmatch(c.encode()) else "?" for c in value) + '"'
    return "undefined" if value is None else repr(value).lower()


def constraint_for(jobs: Collection[tuple[int, int]]) -> str:
    """For queries alone: it matches these jobs, and may match others where that keeps it short."""
    if len(jobs) <= _JOBS_NAMED:
        return " || ".join(f"(ClusterId == {c} && ProcId == {p})" for c, p in sorted(jobs)) or "false"
    clusters = sorted({cluster for cluster, _ in jobs})
    return (
        f"member(ClusterId, {{{', '.join(map(str, clusters))}}})"
        if len(clusters) <= _CLUSTERS_NAMED
        else "true"
    )
