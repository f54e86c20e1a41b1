"""The [notify.NAME] sections."""

import re
from collections.abc import Iterator, Mapping
from urllib.parse import urlsplit

from msgspec import Struct

from condor_ledger.durations import Duration, PositiveDuration
from condor_ledger.errors import UsageError

OWNER = "owner"
MAIL, JSON, SLACK = "mail", "json", "slack"
MOST_SENTENCES = 50

_SMTP_PORTS = {"none": 25, "starttls": 587, "tls": 465}
_THIS_HOST = ("localhost", "127.0.0.1", "::1")
_DOMAIN = re.compile(r"[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*")
_ADDRESS = re.compile(rf"[A-Za-z0-9_+'-]+(\.[A-Za-z0-9_+'-]+)*@{_DOMAIN.pattern}")
# Without @, %, ! and +, by which a name could route mail elsewhere.
_ACCOUNT = re.compile(r"(?=.{1,64}\Z)[A-Za-z0-9_][A-Za-z0-9_-]*(\.[A-Za-z0-9_-]+)*")
_MAIL_KEYS = ("domain", "sender", "smtp_host", "smtp_port", "smtp_tls", "smtp_user", "smtp_password_file")


class NotifySettings(Struct, frozen=True, forbid_unknown_fields=True):
    webhook: str | None = None
    webhook_file: str | None = None
    format: str | None = None
    email: str | None = None
    domain: str | None = None
    sender: str | None = None
    smtp_host: str | None = None
    smtp_port: int | None = None
    smtp_tls: str | None = None
    smtp_user: str | None = None
    smtp_password_file: str | None = None
    ca_file: str | None = None
    timeout: PositiveDuration = PositiveDuration("15s")
    quiet: Duration = Duration("5s")
    max_wait: Duration = Duration("60s")
    cool_down: Duration = Duration("5m")
    give_up_after: Duration = Duration("24h")
    sentences: int = 10

    def __repr__(self) -> str:
        return f"NotifySettings({self.kind})"  # a webhook's URL is a secret

    @property
    def kind(self) -> str:
        return MAIL if self.email is not None else self.format or JSON

    @property
    def per_owner(self) -> bool:
        return self.email == OWNER

    @property
    def host(self) -> str:
        return self.smtp_host or "localhost"

    @property
    def tls(self) -> str:
        return self.smtp_tls or ("none" if self.host in _THIS_HOST else "starttls")

    @property
    def port(self) -> int:
        return self.smtp_port or _SMTP_PORTS[self.tls]

    def recipient(self, owner: str) -> str | None:
        """None for a webhook, and for an owner whose name is not a plain account name."""
        if not self.per_owner:
            return self.email
        return f"{owner}@{self.domain or 'localhost'}" if _ACCOUNT.fullmatch(owner) else None


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        reachable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return reachable and url.isprintable() and " " not in url


def check_targets(targets: Mapping[str, NotifySettings]) -> None:
    for name, target in targets.items():
        if sum(way is not None for way in (target.webhook, target.webhook_file, target.email)) != 1:
            raise UsageError(f"notify.{name}: give either `webhook` or `email`, or else `webhook_file`")
        own = _webhook_mistakes(target) if target.email is None else _mail_mistakes(target)
        for key, problem in (*own, *_common_mistakes(target)):
            raise UsageError(f"notify.{name}.{key}: {problem}")


def _webhook_mistakes(target: NotifySettings) -> Iterator[tuple[str, str]]:
    if target.webhook is not None and not is_web_address(target.webhook):
        yield "webhook", "it must be an http:// or https:// URL"
    if target.format not in (None, JSON, SLACK):
        yield "format", f'{target.format!r} is neither "{JSON}" nor "{SLACK}"'
    for key in _MAIL_KEYS:
        if getattr(target, key) is not None:
            yield key, "it goes with `email`, not with a webhook"


def _mail_mistakes(target: NotifySettings) -> Iterator[tuple[str, str]]:
    if not target.per_owner and not _ADDRESS.fullmatch(target.email or ""):
        yield "email", f'it must be "{OWNER}" or one address, such as "ops@example.org"'
    if target.format is not None:
        yield "format", "it goes with a webhook, not with `email`"
    if target.domain is not None and not target.per_owner:
        yield "domain", f'it goes with email = "{OWNER}"'
    if target.domain is not None and not _DOMAIN.fullmatch(target.domain):
        yield "domain", f'{target.domain!r} is not a domain such as "example.org"'
    if target.sender is not None and not _ADDRESS.fullmatch(target.sender):
        yield "sender", f'{target.sender!r} is not an address such as "ledger@example.org"'
    host = target.smtp_host
    if host is not None and not (_DOMAIN.fullmatch(host) or re.fullmatch(r"([0-9a-fA-F]*:){2,}[\w.]*", host)):
        yield "smtp_host", "it must be a host's name or address; the port goes in `smtp_port`"
    if target.smtp_port is not None and not 0 < target.smtp_port < 65536:
        yield "smtp_port", "it must be from 1 to 65535"
    if target.smtp_tls not in (None, *_SMTP_PORTS):
        yield "smtp_tls", f'{target.smtp_tls!r} is not "starttls", "tls" or "none"'
    if (target.smtp_user is None) != (target.smtp_password_file is None):
        yield "smtp_user", "give both it and `smtp_password_file`, or neither"
    if target.smtp_user is not None and target.tls == "none" and target.host not in _THIS_HOST:
        yield "smtp_tls", "a password is not sent to another host without TLS"


def _common_mistakes(target: NotifySettings) -> Iterator[tuple[str, str]]:
    for key in ("webhook_file", "smtp_password_file", "ca_file"):
        # They are not opened here: queries read this configuration too, without the daemon's rights.
        if (path := getattr(target, key)) is not None and not path.startswith("/"):
            yield key, "it must be an absolute path"
    if target.max_wait < target.quiet:
        yield "max_wait", f"it must be at least `quiet` ({target.quiet.text})"
    if target.give_up_after <= max(target.max_wait, target.cool_down):
        yield "give_up_after", "it must be longer than `max_wait` and `cool_down`"
    if not 0 <= target.sentences <= MOST_SENTENCES:
        yield "sentences", f"it must be from 0 to {MOST_SENTENCES}"
