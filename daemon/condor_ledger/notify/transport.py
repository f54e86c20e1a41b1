"""What the two ways of sending share: how a try fails, secrets in files, and TLS."""

import asyncio
import os
import ssl
from functools import cache
from pathlib import Path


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
