"""One try at handing a message to the mail server."""

import asyncio
import socket
from contextlib import suppress

import aiosmtplib

from condor_ledger.notify.bodies import sender
from condor_ledger.notify.settings import NotifySettings
from condor_ledger.notify.transport import Undelivered, describe, read_secret, tls_context
from condor_ledger.notify.wording import one_line
from condor_ledger.store.outbox import Message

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
        raise Undelivered(f"SMTP {error.code} {one_line(error.message)}", permanent=permanent) from None
    except aiosmtplib.SMTPException as error:
        raise Undelivered(describe(error) if error.__cause__ else one_line(error.message)) from None
