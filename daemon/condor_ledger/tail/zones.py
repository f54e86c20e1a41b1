"""The time zone in which a source's local times are read."""

import os
import time
from datetime import datetime, timedelta, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import tzlocal

from condor_ledger.errors import UsageError

# Where several zones fit a log and differ, these are tried first: most pools are in one of them.
_LIKELIEST = [
    "UTC",
    "America/Chicago",
    "America/New_York",
    "America/Los_Angeles",
    "America/Denver",
    "Europe/Berlin",
    "Europe/London",
    "Europe/Athens",
    "Asia/Shanghai",
    "Asia/Tokyo",
    "Australia/Sydney",
]


def zone_named(name: str | None) -> tzinfo:
    """The IANA zone `name`, or this host's for None."""
    if name is None:
        return _host_zone()
    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise UsageError(f"unknown time zone {name!r}: use an IANA name such as Europe/Berlin") from None


@cache
def all_zones() -> list[tzinfo]:
    names = available_timezones() - {"localtime"}
    return [
        ZoneInfo(name) for name in (*filter(names.__contains__, _LIKELIEST), *sorted(names - {*_LIKELIEST}))
    ]


def _host_zone() -> tzinfo:
    try:
        setting = os.environ.get("TZ")
        return tzlocal.get_localzone() if setting is None else ZoneInfo(setting.removeprefix(":"))
    except (LookupError, ValueError, OSError):
        return _LibcZone()


class _LibcZone(tzinfo):
    """The C library's local time, which also understands a TZ such as CET-1CEST,M3.5.0,M10.5.0/3."""

    def utcoffset(self, dt: datetime | None) -> timedelta | None:
        if dt is None:
            return None
        wall = dt.replace(tzinfo=None)
        return timedelta(seconds=time.localtime(wall.timestamp()).tm_gmtoff)

    def dst(self, dt: datetime | None) -> None:
        return None

    def tzname(self, dt: datetime | None) -> None:
        return None

    def fromutc(self, dt: datetime) -> datetime:
        seconds = (dt - datetime(1970, 1, 1, tzinfo=self)).total_seconds()
        return datetime.fromtimestamp(seconds).replace(tzinfo=self)  # noqa: DTZ006
