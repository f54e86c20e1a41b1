"""The [mirror] section."""

from pathlib import Path

from msgspec import Struct

from condor_ledger.durations import PositiveDuration
from condor_ledger.errors import LedgerError, UsageError


class MirrorError(LedgerError):
    """The mirror cannot be written just now. The message holds no secret."""


class RowsRefused(MirrorError):
    """The server objects to what a batch holds, so sending it again is no use."""


class MirrorSettings(Struct, frozen=True, forbid_unknown_fields=True):
    url: str | None = None
    url_file: str | None = None
    interval: PositiveDuration = PositiveDuration("2s")
    timeout: PositiveDuration = PositiveDuration("60s")
    moved_from: str | None = None
    copied_from: str | None = None

    def __repr__(self) -> str:
        return "MirrorSettings()"  # the URL may hold a password

    def read_url(self) -> str:
        if self.url_file is None:
            return self.url or ""
        try:
            url = Path(self.url_file).read_text(encoding="utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise MirrorError(f"cannot read mirror.url_file {self.url_file}: {error.strerror}") from None
        if mistake := _url_mistake(url):
            raise MirrorError(f"the URL in {self.url_file}: {mistake}")
        return url


def check_mirror(settings: MirrorSettings) -> None:
    if (settings.url is None) == (settings.url_file is None):
        raise UsageError("mirror: give either `url` or `url_file`")
    if settings.url is not None and (mistake := _url_mistake(settings.url)):
        raise UsageError(f"mirror.url: {mistake}")
    # It is not opened here: queries read this configuration too, without the daemon's rights.
    if settings.url_file is not None and not settings.url_file.startswith("/"):
        raise UsageError("mirror.url_file: it must be an absolute path")
    if settings.moved_from is not None and settings.copied_from is not None:
        raise UsageError("mirror: give `moved_from` or `copied_from`, not both")


def _url_mistake(url: str) -> str | None:
    scheme, _, rest = url.partition("://")
    if scheme not in ("postgresql", "postgres") or not url.isprintable():
        return "it must be a URL such as postgresql://ledger@db.example.org/pool"
    # libpq would take part of such a password for the host or the database, and quote it in its errors.
    login = rest.rpartition("@")[0]
    if any(character in login for character in "@/?"):
        return "write @, / and ? in a name or a password as %40, %2F and %3F"
    return None


def belongs_to(owner: str) -> MirrorError:
    return MirrorError(
        f"this ledger's rows belong to the host {owner}. If the ledger has moved here, set "
        f'moved_from = "{owner}" in [mirror]; if it is a copy, set copied_from = "{owner}"'
    )
