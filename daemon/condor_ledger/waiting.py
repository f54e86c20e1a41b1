"""Waiting for a wake-up or a time, whichever comes first."""

import asyncio
from contextlib import suppress


async def wait_for_wake_up(event: asyncio.Event, seconds: float | None) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    event.clear()
