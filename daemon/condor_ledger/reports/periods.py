"""Local days and hours, which are not all equally long."""

from datetime import datetime, time, timedelta
from functools import cache

PERIODS = ("day", "hour")
_QUARTER_HOUR = 900  # every zone's offset is a multiple of it


class Periods:
    def __init__(self, unit: str) -> None:
        self._unit = unit
        self._end_of_quarter = cache(self._end)

    def end(self, moment: int) -> int:
        """When the period that holds the moment ends."""
        return self._end_of_quarter(moment // _QUARTER_HOUR)

    def _end(self, quarter: int) -> int:
        moment = quarter * _QUARTER_HOUR
        local = datetime.fromtimestamp(moment)  # noqa: DTZ006
        if self._unit == "hour":
            return moment + 3600 - 60 * local.minute - local.second
        midnight = int(datetime.combine(local.date() + timedelta(days=1), time.min).timestamp())
        return max(midnight, moment + _QUARTER_HOUR)


def period_name(unit: str, end: int) -> str:
    """The hour that the end of summer time repeats has one name."""
    local = datetime.fromtimestamp(end - 1)  # noqa: DTZ006
    return local.date().isoformat() + (f" {local.hour:02}:00" if unit == "hour" else "")


def zone_of_hour(start: datetime) -> str:
    """Of a naive local time. The repeated hour has two zones, as in BST/GMT."""
    return "/".join(dict.fromkeys(f"{start.replace(fold=fold).astimezone():%Z}" for fold in (0, 1)))


def with_zone(hour: str) -> str:
    """An hour's `period_name`, as people are shown it."""
    return f"{hour} {zone_of_hour(datetime.fromisoformat(hour))}"
