"""What a message says, however many decisions it stands for, and its bytes for a webhook or a mail."""

import html
import re
import shlex
import socket
from datetime import UTC, datetime
from email.message import EmailMessage
from email.policy import SMTP
from typing import Any

import msgspec

from condor_ledger.notify.settings import MAIL, SLACK, NotifySettings
from condor_ledger.rules.decisions import HOST_ACTIONS, ActionState
from condor_ledger.store.outbox import Digest, Group, Item, PendingDecisions
from condor_ledger.text import counted, one_line, timestamp

MOST_GROUPS = 20
_LONGEST_NAME = 80
LONGEST_SENTENCE = 400
_MOST_RULES_NAMED = 3


def count(digest: Digest) -> int:
    return sum(group.count for group in digest.groups)


def only_observed(digest: Digest) -> bool:
    return all(group.state == ActionState.OBSERVED for group in digest.groups)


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


def _lines_of(digest: Digest, owner: str) -> list[str]:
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
    is_of_hosts = group.action in HOST_ACTIONS
    line += (
        f" for {counted(group.count, 'host')}"
        if is_of_hosts
        else f" for {counted(group.count, 'job')} of {owner}"
    )
    if group.state == ActionState.OBSERVED:
        line += " (the rule only observes: nothing was done)"
    return line


def _item_line(item: Item) -> str:
    owner = f" of {one_line(item.owner, _LONGEST_NAME)}" if item.owner else ""
    detail = f" ({one_line(item.detail, LONGEST_SENTENCE)})" if item.detail else ""
    explanation = one_line(item.explanation, LONGEST_SENTENCE)
    about = "" if item.action in HOST_ACTIONS else f"job {item.job_id}{owner}, "
    return f"{about}{item.action} {item.state}: {explanation}{detail}"


_SLACK_SECTION_LENGTH = 3000
_SLACK_SECTIONS = 50
# Chat servers make mentions and links of these even without Slack's angle brackets.
_LIVE_IN_CHAT = re.compile(r"@(?=\w)|:(?=//)|\](?=[(\[:])|\bwww(?=\.)", re.IGNORECASE)
_ZERO_WIDTH_SPACE = "\u200b"
# A folded Message-ID would be written as an encoded word, which is not allowed there.
_MAIL_POLICY = SMTP.clone(max_line_length=998)


def compose(target: NotifySettings, pending: PendingDecisions, digest: Digest, key: str, now: float) -> bytes:
    lines = _lines_of(digest, pending.audience)
    if target.kind == MAIL:
        return _mail(target, pending, headline(digest), lines, key, now)
    # Also for plain JSON, whose `text` a chat server will show if it is sent there.
    lines = [_inert_in_chat(line) for line in lines]
    body = {"idempotency_key": key, "text": "\n".join(lines)}
    return msgspec.json.encode(
        body | (_slack(lines) if target.kind == SLACK else _data(pending, digest, now))
    )


def sender(target: NotifySettings) -> str:
    return target.sender or f"condor-ledger@{target.domain or socket.gethostname()}"


def _inert_in_chat(line: str) -> str:
    return html.escape(_LIVE_IN_CHAT.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", line), quote=False)


def _data(pending: PendingDecisions, digest: Digest, now: float) -> dict[str, Any]:
    return {
        "target": pending.target,
        "created_at": timestamp(now),
        "count": count(digest),
        "observed_only": only_observed(digest),
        "summary": [_shortened(group) for group in digest.groups[:MOST_GROUPS]],
        "actions": [_shortened(item) for item in digest.items],
        "command": command(digest, pending.audience),
    }


def _shortened(row: Group | Item) -> dict[str, Any]:
    fields = msgspec.structs.asdict(row).items()
    return {
        name: one_line(value, LONGEST_SENTENCE) if isinstance(value, str) else value for name, value in fields
    }


def _slack(lines: list[str]) -> dict[str, Any]:
    sections: list[str] = []
    for line in lines:
        if sections and len(sections[-1]) + len(line) < _SLACK_SECTION_LENGTH:
            sections[-1] += "\n" + line
        elif line:
            sections.append(line[:_SLACK_SECTION_LENGTH])
    blocks = [
        {"type": "section", "text": {"type": "plain_text", "text": text, "emoji": False}}
        for text in sections[:_SLACK_SECTIONS]
    ]
    return {"blocks": blocks, "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


def _mail(
    target: NotifySettings, pending: PendingDecisions, subject: str, lines: list[str], key: str, now: float
) -> bytes:
    mail = EmailMessage(SMTP)
    mail["From"] = sender(target)
    mail["To"] = target.recipient(pending.audience)
    mail["Subject"] = subject
    mail["Date"] = datetime.fromtimestamp(now, UTC)
    mail["Message-ID"] = f"<{key}@{sender(target).rpartition('@')[2]}>"
    mail["Auto-Submitted"] = "auto-generated"
    mail.set_content("\n".join(lines), cte="quoted-printable")
    return mail.as_bytes(policy=_MAIL_POLICY)
