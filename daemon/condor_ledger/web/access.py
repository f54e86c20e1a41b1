"""Who may ask: a token where the address is not loopback, and a check of the Host header where it is."""

import hmac
import socket
from base64 import b64decode
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import web

from condor_ledger.config import HttpSettings
from condor_ledger.errors import UsageError

_SHORTEST_TOKEN = 16
_PROBES = ("/healthz", "/readyz")


class Access:
    def __init__(self, settings: HttpSettings) -> None:
        self.bound_url = ""
        self.on_loopback = False  # set once the server is bound, and to nothing else
        self.configure(settings)

    def configure(self, settings: HttpSettings) -> None:
        token = _read_token("token_file", settings.token_file)
        self._token, self._metrics_token = (
            token,
            _read_token("metrics_token_file", settings.metrics_token_file),
        )
        self.public_url = (settings.public_url or "").rstrip("/")
        public = urlsplit(settings.public_url or "").hostname
        self._names = {
            name.lower()
            for name in ("localhost", socket.gethostname(), public, *settings.allowed_hosts)
            if name
        }

    def base_url(self) -> str:
        """Where links in alerts point."""
        return self.public_url or self.bound_url

    def check(self, request: web.Request) -> None:
        local = self.on_loopback
        if local and not self._is_our_name(request.headers.get("Host", "localhost")):
            # A web page elsewhere can point its own name at 127.0.0.1, and so read through a local browser.
            raise web.HTTPMisdirectedRequest(reason="this Host is not ours; add it to http.allowed_hosts")
        if request.path in _PROBES:
            return
        is_scrape = request.path == "/metrics"
        token = self._metrics_token if is_scrape else self._token
        if token is not None and not hmac.compare_digest(_offered_token(request), token):
            raise web.HTTPUnauthorized(
                reason="give the token as a Bearer token, or as the password with any user name",
                headers={"WWW-Authenticate": 'Basic realm="condor-ledger"'},
            )
        if token is None and not (local or is_scrape):
            raise web.HTTPForbidden(
                reason="pages and the API are served beyond loopback only with http.token_file"
            )

    def _is_our_name(self, header: str) -> bool:
        try:
            name = (urlsplit(f"//{header}").hostname or "").rstrip(".")
        except ValueError:
            return False
        return name in self._names or _is_address(name)


ACCESS = web.AppKey("access", Access)


def _is_address(name: str) -> bool:
    try:
        ip_address(name)
    except ValueError:
        return False
    return True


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
