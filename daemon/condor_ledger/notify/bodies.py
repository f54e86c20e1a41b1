"""A digest as the bytes that are sent: JSON, Slack's JSON or a mail."""

import html
import re
import socket
from datetime import UTC, datetime
from email.message import EmailMessage
from email.policy import SMTP
from typing import Any

import msgspec

from condor_ledger.notify import wording
from condor_ledger.notify.settings import MAIL, SLACK, NotifySettings
from condor_ledger.store.outbox import Batch, Digest, Group, Item

_SLACK_SECTION_LENGTH = 3000
_SLACK_SECTIONS = 50
# Chat servers make mentions and links of these even without Slack's angle brackets.
_LIVE_IN_CHAT = re.compile(r"@(?=\w)|:(?=//)|\](?=[(\[:])|\bwww(?=\.)", re.IGNORECASE)
_ZERO_WIDTH_SPACE = "\u200b"
# A folded Message-ID would be written as an encoded word, which is not allowed there.
_MAIL_POLICY = SMTP.clone(max_line_length=998)


def compose(target: NotifySettings, batch: Batch, digest: Digest, key: str, now: float) -> bytes:
    lines = wording.lines(digest, batch.audience)
    if target.kind == MAIL:
        return _mail(target, batch, wording.headline(digest), lines, key, now)
    # Also for plain JSON, whose `text` a chat server will show if it is sent there.
    lines = [_inert_in_chat(line) for line in lines]
    body = {"idempotency_key": key, "text": "\n".join(lines)}
    return msgspec.json.encode(body | (_slack(lines) if target.kind == SLACK else _data(batch, digest, now)))


def sender(target: NotifySettings) -> str:
    return target.sender or f"condor-ledger@{target.domain or socket.gethostname()}"


def _inert_in_chat(line: str) -> str:
    return html.escape(_LIVE_IN_CHAT.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", line), quote=False)


def _data(batch: Batch, digest: Digest, now: float) -> dict[str, Any]:
    return {
        "target": batch.target,
        "created_at": wording.timestamp(now),
        "count": wording.count(digest),
        "observed_only": wording.only_observed(digest),
        "summary": [_shortened(group) for group in digest.groups[: wording.MOST_GROUPS]],
        "actions": [_shortened(item) for item in digest.items],
        "command": wording.command(digest, batch.audience),
    }


def _shortened(row: Group | Item) -> dict[str, Any]:
    fields = msgspec.structs.asdict(row).items()
    return {name: wording.one_line(value) if isinstance(value, str) else value for name, value in fields}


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
    target: NotifySettings, batch: Batch, subject: str, lines: list[str], key: str, now: float
) -> bytes:
    mail = EmailMessage(SMTP)
    mail["From"] = sender(target)
    mail["To"] = target.recipient(batch.audience)
    mail["Subject"] = subject
    mail["Date"] = datetime.fromtimestamp(now, UTC)
    mail["Message-ID"] = f"<{key}@{sender(target).rpartition('@')[2]}>"
    mail["Auto-Submitted"] = "auto-generated"
    mail.set_content("\n".join(lines), cte="quoted-printable")
    return mail.as_bytes(policy=_MAIL_POLICY)
