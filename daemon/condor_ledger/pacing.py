"""How long background work rests, and waiting for a wake-up meanwhile."""

import asyncio
import math
from contextlib import suppress
from dataclasses import dataclass


@dataclass(frozen=True)
class Pace:
    """Rest in proportion to the work, so that its share of the time does not grow with the site."""

    rest_per_working_second: float
    shortest_rest: float = 0
    longest_rest: float = math.inf

    def rest_after(self, working_seconds: float) -> float:
        rest = working_seconds * self.rest_per_working_second
        return max(self.shortest_rest, min(rest, self.longest_rest))


async def wait_for_wake_up(event: asyncio.Event, seconds: float | None) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    event.clear()
