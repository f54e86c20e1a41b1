"""Rules as the configuration file states them."""

import math
import re
from typing import Self

from msgspec import Struct

from condor_ledger.durations import Duration, PositiveDuration

DEFAULT_SPEED = "KFlops"
_SIZE = re.compile(r"(\d{1,12}(?:\.\d+)?) ?(?:([MGT])i?B?)?", re.IGNORECASE | re.ASCII)


class Megabytes(int):
    """Written as `request_memory` is in a submit file."""

    __slots__ = ()

    def __new__(cls, text: object) -> Self:
        if not (size := _SIZE.fullmatch(str(text).strip())) or not float(size[1]):
            raise ValueError(f'{text!r} is not a number of megabytes, or a size such as "16 GB"')
        return super().__new__(cls, math.ceil(float(size[1]) * 1024 ** "MGT".index((size[2] or "M").upper())))


class RuleSettings(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    action: str
    where: str | None = None
    clock: str | None = None
    limit: str | int | float | None = None
    warn_at: float | None = None
    notify: tuple[str, ...] = ()
    enforce: bool = False
    scheduler_universe: bool = False  # whether it also judges DAGMan and its like
    times: int | None = None
    avoid_for: Duration | None = None
    waited: Duration | None = None
    for_job: str | None = None
    command: str | tuple[str, ...] | None = None
    timeout: Duration | None = None
    least_limit: Duration | None = None  # the floor of LedgerPeerLimit
    trust_cpu_time: bool | None = None  # whether HTCondor sees all of it, for the stalled clock
    factor: float | None = None
    max_memory: Megabytes | None = None

    @property
    def expressions(self) -> list[str]:
        return [text for text in (self.where, self.limit, self.for_job) if isinstance(text, str)]


class WorkSettings(Struct, frozen=True, forbid_unknown_fields=True):
    reference: float
    speed: str = DEFAULT_SPEED


class BreakerSettings(Struct, frozen=True, forbid_unknown_fields=True):
    window: PositiveDuration = PositiveDuration("1h")
    per_owner: int = 25
    overall: int = 100


# In force while the configuration has no rules. They only observe.
BUILT_IN_RULES = (
    RuleSettings("long-attempt", "notify", clock="attempt", limit="3d"),
    RuleSettings("restart-loop", "notify", where="LedgerAttempts >= 20"),
    RuleSettings("long-hold", "notify", clock="held", limit="7d"),
    RuleSettings("straggler", "notify", limit="LedgerPeerLimit"),
)
