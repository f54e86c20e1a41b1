"""Who may ask, and for what.

The record is private if `read_group` is set, or if any log in it was not world-readable when it was read.
Pages and the API then need a token, which the daemon makes and keeps beside the database, unless one is
configured. Beyond loopback they always need a configured one, and on loopback the Host header is checked.

The socket serves only commands, and the kernel says who asks there. With `read_group` only that group can
connect. Otherwise every account can, and sees only its own jobs in a private record.
"""

import hmac
import logging
import os
import secrets
import socket
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, urlsplit

from aiohttp import web

from condor_ledger.config import HttpSettings
from condor_ledger.errors import UsageError
from condor_ledger.record.hosts import is_ip_address
from condor_ledger.store.privacy import private_mode
from condor_ledger.tail.trust import account_name
from condor_ledger.web.command_protocol import ROUTE, account_at

log = logging.getLogger(__name__)

LINK, TOKEN = "/api/v1/link", "/api/v1/token"
_SHORTEST_TOKEN = 16
_PROBES = ("/healthz", "/readyz")


def private_because(read_group: str | None, private_log: str | None) -> str | None:
    if read_group is not None:
        return "read_group is set"
    return private_log and f"not every account can read {private_log}"


class Access:
    def __init__(self, settings: HttpSettings, read_group: str | None = None, public: bool = False) -> None:
        self.bound_url = ""
        self.on_loopback = False  # set once the server is bound, and to nothing else
        self.read_group, self._always_public = read_group, public
        self._private_log: Callable[[], str | None] = lambda: None
        self._own_token_file: Path | None = None
        self._own_token = secrets.token_hex(24).encode()
        self.configure(settings)

    def configure(self, settings: HttpSettings) -> None:
        token = _read_token("token_file", settings.token_file)
        metrics_token = _read_token("metrics_token_file", settings.metrics_token_file)
        self._token, self._metrics_token = token, metrics_token
        self._is_public = self._always_public or settings.public
        self.public_url = (settings.public_url or "").rstrip("/")
        public = urlsplit(settings.public_url or "").hostname
        self._names = {
            name.lower()
            for name in ("localhost", socket.gethostname(), public, *settings.allowed_hosts)
            if name
        }
        if self._own_token_file is not None:
            self._own_token = _keep_token(self._own_token_file)

    def guard(self, database: Path, private_log: Callable[[], str | None]) -> None:
        """Call it as the database's writer. `private_log` names one that is in the record, if any."""
        self._private_log, self._own_token_file = private_log, Path(f"{database}.token")
        self._own_token = _keep_token(self._own_token_file)

    def private_because(self) -> str | None:
        return None if self._is_public else private_because(self.read_group, self._private_log())

    def base_url(self) -> str:
        """Where links in alerts point."""
        return self.public_url or self.bound_url

    def link(self) -> str:
        """The token is the link's password, which a browser sends to that one port, unlike a cookie."""
        if not self.base_url():
            raise UsageError(
                "the daemon serves no pages, as its port was taken. Choose another with `listen`"
            )
        scheme, _, rest = self.base_url().partition("://")
        login = f"ledger:{quote(self.token(), safe='')}@" if self._needs_token() else ""
        return f"{scheme}://{login}{rest}/"

    def token(self) -> bytes:
        return self._token or self._own_token

    def check(self, request: web.Request) -> None:
        if (account := _account_of(request)) is not None:
            self._check_account(request, account)
            return
        if request.path in (LINK, TOKEN):
            raise web.HTTPNotFound
        local = self.on_loopback
        if local and not self._is_our_name(request.headers.get("Host", "localhost")):
            # A web page elsewhere can point its own name at 127.0.0.1, and so read through a local browser.
            raise web.HTTPMisdirectedRequest(reason="this Host is not ours; add it to http.allowed_hosts")
        if request.path == "/metrics":
            if self._metrics_token is not None and not _offers(request, self._metrics_token):
                raise _unauthorized("that of http.metrics_token_file")
        elif request.path not in _PROBES:
            if self._token is None and not local:
                raise web.HTTPForbidden(
                    reason="pages and the API are served beyond loopback only with http.token_file"
                )
            if self._needs_token() and not _offers(request, self.token()):
                raise _unauthorized("`condor-ledger link` prints it on the daemon's host")

    def may_see_names(self, request: web.Request) -> bool:
        """On the routes that answer without a token: those of owners, jobs, hosts and files."""
        tokens = (self.token(), self._metrics_token)
        return not self.private_because() or any(token and _offers(request, token) for token in tokens)

    def only(self, request: web.Request) -> str | None:
        """The one owner whose jobs a command may show, or None for all."""
        account = _account_of(request)
        if account is None or _is_ours(account) or self.read_group is not None:
            return None
        return (
            account_name(account) if self.private_because() and not _offers(request, self.token()) else None
        )

    def _needs_token(self) -> bool:
        return self._token is not None or self.private_because() is not None

    def _check_account(self, request: web.Request, account: int) -> None:
        if request.path not in (ROUTE, LINK, TOKEN):
            raise web.HTTPNotFound
        tells_token = request.path == TOKEN or (request.path == LINK and self._needs_token())
        if tells_token and not _is_ours(account) and self.read_group is None:
            raise web.HTTPForbidden(reason="only root, the daemon's account and `read_group` get the token")

    def _is_our_name(self, header: str) -> bool:
        try:
            name = (urlsplit(f"//{header}").hostname or "").rstrip(".")
        except ValueError:
            return False
        return name in self._names or is_ip_address(name)


ACCESS = web.AppKey("access", Access)


def link_routes(access: Access) -> list[web.RouteDef]:
    async def tell(request: web.Request) -> web.Response:
        return web.Response(body=access.token() if request.path == TOKEN else access.link().encode())

    return [web.get(LINK, tell), web.get(TOKEN, tell)]


def _account_of(request: web.Request) -> int | None:
    """None over TCP."""
    if request.transport is None:
        raise web.HTTPRequestTimeout  # the client is gone, and with it the means to tell who it was
    connection = request.transport.get_extra_info("socket")
    return account_at(connection) if connection.family == socket.AF_UNIX else None


def _is_ours(account: int) -> bool:
    return account in (0, os.geteuid())


def _unauthorized(which: str) -> web.HTTPUnauthorized:
    return web.HTTPUnauthorized(
        reason=f"give the token as a Bearer token, or as the password with any user name; {which}",
        headers={"WWW-Authenticate": 'Basic realm="condor-ledger"'},
    )


def _offers(request: web.Request, token: bytes) -> bool:
    return hmac.compare_digest(_offered_token(request), token)


def _offered_token(request: web.Request) -> bytes:
    scheme, _, credentials = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return credentials.strip().encode(errors="replace")
    try:
        return b64decode(credentials).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""


def _read_token(key: str, path: str | None) -> bytes | None:
    if path is None:
        return None
    try:
        token = Path(path).read_bytes().strip()
    except OSError as error:
        raise UsageError(f"http.{key}: cannot read {path}: {error.strerror}") from error
    if len(token) < _SHORTEST_TOKEN:
        raise UsageError(f"http.{key}: {path} must hold a token of at least {_SHORTEST_TOKEN} characters")
    return token


def _keep_token(path: Path) -> bytes:
    """The one in the file, unless another account may have chosen or seen it. Else a new one."""
    with suppress(OSError):
        found = path.lstat()
        is_private = found.st_uid == os.geteuid() and not found.st_mode & 0o027
        if is_private and len(token := path.read_bytes().strip()) >= _SHORTEST_TOKEN:
            return token
    token = secrets.token_hex(24).encode()
    try:
        path.unlink(missing_ok=True)
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, private_mode())) as file:
            file.write(token + b"\n")
    except OSError as error:
        log.warning("cannot write %s: %s; the token will change at the next start", path, error.strerror)
    return token
