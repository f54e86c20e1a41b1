"""Spotting one job that was read twice, in different years, or with a wrong zone named."""

from itertools import combinations

from condor_ledger.events.stated_offsets import WIDEST_ZONE_DIFFERENCE
from condor_ledger.events.timestamps import QUARTER_HOUR
from condor_ledger.record.model import Job

_DAY = 86400
_QUEUE_SLACK = 5  # QDate and the 000 are stamped separately


def constant_offset(jobs: list[Job]) -> int | None:
    """The seconds by which two jobs of one id differ, if they look like one job on two clocks."""
    for one, other in combinations(jobs[-8:], 2):
        if one.schedd.same_as(other.schedd) is False:
            continue
        first, second = one.submitted_at or one.queued_at, other.submitted_at or other.queued_at
        if first is None or second is None:
            continue
        offset = round((second - first) / QUARTER_HOUR) * QUARTER_HOUR
        slack = 0 if one.submitted_at and other.submitted_at else _QUEUE_SLACK
        if abs(second - first - offset) <= slack and _is_zone_or_year(offset) and _alike(one, other, offset):
            return abs(offset)
    return None


def _is_zone_or_year(offset: int) -> bool:
    years = abs(offset) / (365.25 * _DAY)
    whole_years = round(years) > 0 and abs(years - round(years)) < 2 / 365
    return 0 < abs(offset) <= WIDEST_ZONE_DIFFERENCE or whole_years


def _alike(one: Job, other: Job, offset: int) -> bool:
    starts = [[a.started_at for a in job.attempts if a.started_at and not a.inferred] for job in (one, other)]
    return all(second - first == offset for first, second in zip(*starts, strict=False))
