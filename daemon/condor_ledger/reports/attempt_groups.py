"""Dividing a long history into few enough groups of attempts to read."""

import re
from collections.abc import Hashable, Set
from itertools import chain, groupby

from condor_ledger.record.model import Outcome
from condor_ledger.store.rows import AttemptRow

AttemptGroup = list[AttemptRow]

_TOLD_IN_FULL = 4
_SHORTEST_RUN = 3
_MOST_GROUPS = 12
_KEPT_AT_EACH_END = 3
# Slots, addresses, process ids and sizes differ between failures that are otherwise the same.
_PARTICULARS = re.compile(r"\S*[@\d]\S*")
_COMPARED_LENGTH = 300


def likeness(attempt: AttemptRow) -> Hashable:
    """Equal for attempts that ended in the same way, wherever and whenever."""
    if attempt.outcome == Outcome.RESCHEDULED:
        return attempt.outcome
    reason = (attempt.reason or "")[:_COMPARED_LENGTH]
    if attempt.host:
        reason = reason.replace(attempt.host, "@")
    codes = attempt.reason_code, attempt.reason_subcode, attempt.exit_code, attempt.exit_signal
    ending = attempt.outcome, attempt.result, attempt.cause, attempt.executed
    return ending, codes, _PARTICULARS.sub("", reason).strip()


def like_attempts(group: AttemptGroup) -> list[AttemptGroup]:
    """The attempts by how they ended, the commonest ending first."""
    kinds: dict[Hashable, AttemptGroup] = {}
    for attempt in group:
        kinds.setdefault(likeness(attempt), []).append(attempt)
    return sorted(kinds.values(), key=len, reverse=True)


def group_attempts(attempts: list[AttemptRow], acted_on: Set[str | None]) -> list[AttemptGroup]:
    """Runs of like endings become one group; if that leaves too many, so does the whole middle."""
    if len(attempts) <= _TOLD_IN_FULL:
        return [[attempt] for attempt in attempts]

    def kind(attempt: AttemptRow) -> Hashable:
        stands_out = (
            attempt is attempts[-1] or attempt.outcome == Outcome.COMPLETED or attempt.attempt_key in acted_on
        )
        return attempt.attempt if stands_out else likeness(attempt)

    groups: list[AttemptGroup] = []
    for _, like in groupby(attempts, kind):
        run = list(like)
        groups += [run] if len(run) >= _SHORTEST_RUN else [[attempt] for attempt in run]
    if len(groups) > _MOST_GROUPS:
        middle = slice(_KEPT_AT_EACH_END, -_KEPT_AT_EACH_END)
        groups[middle] = [list(chain.from_iterable(groups[middle]))]
    return groups
