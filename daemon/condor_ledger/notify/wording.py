"""What a message says, as plain lines, however many decisions it stands for."""

import shlex
from datetime import UTC, datetime

from condor_ledger.rules.decisions import ActionState
from condor_ledger.store.outbox import Digest, Group, Item

MOST_GROUPS = 20
_LONGEST_NAME = 80
_LONGEST_SENTENCE = 400
_MOST_RULES_NAMED = 3


def one_line(text: str, longest: int = _LONGEST_SENTENCE) -> str:
    """Without line breaks, escapes and direction marks, by which a job's text could pass for ours."""
    line = "".join(each if each.isprintable() else " " for each in text[: longest + 1])
    return line if len(line) <= longest else line[: longest - 3] + "..."


def timestamp(time: float) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def count(digest: Digest) -> int:
    return sum(group.count for group in digest.groups)


def only_observed(digest: Digest) -> bool:
    return all(group.state == ActionState.OBSERVED for group in digest.groups)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def headline(digest: Digest) -> str:
    """It holds no text of a job's, so it can be a header."""
    rules = _rules(digest)
    names = ", ".join(one_line(rule, _LONGEST_NAME) for rule in rules)
    by = names if len(rules) <= _MOST_RULES_NAMED else counted(len(rules), "rule")
    notes = ["observed only"] if only_observed(digest) else []
    for state in (ActionState.FAILED, ActionState.BLOCKED):
        if number := sum(group.count for group in digest.groups if group.state == state):
            notes.append(f"{number:,} {state}")
    note = f" ({', '.join(notes)})" if notes else ""
    return f"condor-ledger: {counted(count(digest), 'decision')} by {by}{note}"


def command(digest: Digest, owner: str) -> str:
    words = ["condor-ledger", "actions", "--since", timestamp(digest.first_decided_at)]
    if len(rules := _rules(digest)) <= _MOST_RULES_NAMED:
        words += (word for rule in rules for word in ("--rule", rule))
    return shlex.join([*words, "--owner", owner] if owner else words)


def lines(digest: Digest, owner: str) -> list[str]:
    text = [headline(digest), "", *map(_group_line, digest.groups[:MOST_GROUPS])]
    if others := digest.groups[MOST_GROUPS:]:
        text.append(f"and {counted(sum(group.count for group in others), 'other decision')}")
    if digest.items:
        text += ["", *map(_item_line, digest.items)]
        if rest := count(digest) - len(digest.items):
            text.append(f"and {rest:,} more")
    return [*text, "", f"To list them all: {command(digest, owner)}"]


def _rules(digest: Digest) -> list[str]:
    return sorted({group.rule for group in digest.groups})


def _group_line(group: Group) -> str:
    owner = one_line(group.owner or "an unknown owner", _LONGEST_NAME)
    line = f"{one_line(group.rule, _LONGEST_NAME)}: {group.action} {group.state}"
    line += f" for {counted(group.count, 'job')} of {owner}"
    if group.state == ActionState.OBSERVED:
        line += " (the rule only observes: nothing was done)"
    return line


def _item_line(item: Item) -> str:
    owner = f" of {one_line(item.owner, _LONGEST_NAME)}" if item.owner else ""
    detail = f" ({one_line(item.detail)})" if item.detail else ""
    return f"job {item.job_id}{owner}, {item.action} {item.state}: {one_line(item.explanation)}{detail}"
