"""One try at sending a message, by mail or to a webhook."""

import asyncio
import os
import socket
import ssl
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cache
from pathlib import Path

import aiohttp
import aiosmtplib

from condor_ledger import __version__
from condor_ledger.notify.messages import LONGEST_SENTENCE, sender
from condor_ledger.notify.settings import NotifySettings, is_web_address
from condor_ledger.store.outbox import Message
from condor_ledger.text import one_line


class Undelivered(Exception):
    """Its text is logged, so it never holds a URL or a password."""

    def __init__(self, reason: str, *, permanent: bool = False, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.permanent, self.retry_after = permanent, retry_after


def describe(error: BaseException) -> str:
    """The cause without the exception's own text, in which libraries quote the URL."""
    cause: BaseException | None = error
    while cause is not None:
        if isinstance(cause, ssl.SSLCertVerificationError) and hasattr(cause, "verify_message"):
            return f"the server's certificate is not trusted: {cause.verify_message}"
        error, cause = cause, cause.__cause__
    if isinstance(error, ssl.SSLError):
        return f"TLS failed: {getattr(error, 'reason', None) or type(error).__name__}"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else "the host's name cannot be resolved"
    return type(error).__name__


async def read_secret(key: str, path: str) -> str:
    """Read for each try, so that a corrected file needs no reload."""
    try:
        return (await asyncio.to_thread(Path(path).read_text, "utf-8")).rstrip("\r\n")
    except (OSError, ValueError) as error:
        raise Undelivered(f"cannot read {key} {path}: {describe(error)}") from None


async def tls_context(ca_file: str | None) -> ssl.SSLContext:
    if ca_file is None:
        return await asyncio.to_thread(_system_context)
    try:
        return await asyncio.to_thread(ssl.create_default_context, cafile=ca_file)
    except OSError as error:
        raise Undelivered(f"cannot read ca_file {ca_file}: {describe(error)}") from None


@cache
def _system_context() -> ssl.SSLContext:
    return ssl.create_default_context()


_LOGIN_OR_TLS_REQUIRED = 530
_QUIT_SECONDS = 1


async def send_mail(target: NotifySettings, message: Message) -> None:
    async with asyncio.timeout(target.timeout):
        client = await _client(target)
        try:
            await _hand_over(client, target, message)
        except BaseException:
            client.close()
            raise
    # The server has the message, so a failed farewell must not cause a second copy.
    try:
        with suppress(aiosmtplib.SMTPException, OSError):
            await client.quit(timeout=_QUIT_SECONDS)
    finally:
        client.close()


async def _client(target: NotifySettings) -> aiosmtplib.SMTP:
    password_file = target.smtp_password_file
    return aiosmtplib.SMTP(
        hostname=target.host,
        port=target.port,
        username=target.smtp_user,
        password=password_file and await read_secret("smtp_password_file", password_file),
        local_hostname=socket.gethostname(),
        use_tls=target.tls == "tls",
        start_tls=target.tls == "starttls",
        tls_context=None if target.tls == "none" else await tls_context(target.ca_file),
        timeout=None,
    )


async def _hand_over(client: aiosmtplib.SMTP, target: NotifySettings, message: Message) -> None:
    greeted = False
    try:
        await client.connect()
        greeted = True
        await client.mail(sender(target))
        await client.rcpt(message.recipient or "")
        await client.data(message.body)
    except aiosmtplib.SMTPResponseException as error:
        # A refused login is no verdict on the message, and the site can mend it.
        permanent = greeted and error.code >= 500 and error.code != _LOGIN_OR_TLS_REQUIRED
        raise Undelivered(
            f"SMTP {error.code} {one_line(error.message, LONGEST_SENTENCE)}", permanent=permanent
        ) from None
    except aiosmtplib.SMTPException as error:
        raise Undelivered(
            describe(error) if error.__cause__ else one_line(error.message, LONGEST_SENTENCE)
        ) from None


# 409 is the answer to an idempotency key whose first request is still being worked on.
_PASSING_REFUSALS = frozenset({408, 409, 425, 429})


async def post(target: NotifySettings, message: Message, now: float) -> None:

    url = target.webhook or (await read_secret("webhook_file", target.webhook_file or "")).strip()
    if not is_web_address(url):
        raise Undelivered(f"webhook_file {target.webhook_file} does not hold an http:// or https:// URL")
    headers = {
        "Content-Type": "application/json",
        "Idempotency-Key": message.key,
        "User-Agent": f"condor-ledger/{__version__}",
    }
    tls = await tls_context(target.ca_file) if url.lower().startswith("https") else True
    async with (
        asyncio.timeout(target.timeout),
        aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=None)) as session,
        session.post(url, data=message.body, headers=headers, allow_redirects=False, ssl=tls) as response,
    ):
        # The answer's text stays unread: it can be endless, and error pages quote the URL.
        status, retry_after = response.status, response.headers.get("Retry-After", "")
    if 300 <= status < 400:
        raise Undelivered(f"HTTP {status}; redirects are not followed", permanent=True)
    if not 200 <= status < 300:
        permanent = status < 500 and status not in _PASSING_REFUSALS
        raise Undelivered(f"HTTP {status}", permanent=permanent, retry_after=_delay(retry_after, now))


def _delay(retry_after: str, now: float) -> float:
    if retry_after.isascii() and retry_after.isdigit():
        return float(retry_after)
    try:
        date = parsedate_to_datetime(retry_after)
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp() - now
    except (ValueError, OverflowError):
        return 0
