"""One try at posting a message."""

import asyncio
from datetime import UTC
from email.utils import parsedate_to_datetime

import aiohttp

from condor_ledger import __version__
from condor_ledger.notify.settings import NotifySettings, is_web_address
from condor_ledger.notify.transport import Undelivered, read_secret, tls_context
from condor_ledger.store.outbox import Message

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
