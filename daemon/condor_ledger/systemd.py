"""Telling systemd that the daemon is ready, and that its reading loop still turns."""

import asyncio
import os
import socket
from collections.abc import Callable
from contextlib import suppress

_STATUS_SECONDS = 10
_EXTENSION_SECONDS = 1800  # for the longest single step of an upgrade


class SystemdNotifier:
    """It does nothing outside a `Type=notify` unit."""

    def __init__(self) -> None:
        # Taken out of the environment, or HTCondor's library and a site's commands would speak for us.
        self._address = os.environ.pop("NOTIFY_SOCKET", None)
        microseconds = os.environ.pop("WATCHDOG_USEC", "")
        is_ours = os.environ.pop("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
        self._watchdog_seconds = int(microseconds) / 1e6 if microseconds.isdecimal() and is_ours else 0

    def tell(self, message: str) -> None:
        if self._address:
            address = "\0" + self._address[1:] if self._address.startswith("@") else self._address
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.sendto(message.encode(errors="replace"), socket.MSG_DONTWAIT, address)

    def ask_for_time(self, status: str) -> None:
        """Before READY: each call puts off TimeoutStartSec, so only a start that is stuck times out."""
        self.tell(f"EXTEND_TIMEOUT_USEC={_EXTENSION_SECONDS * 10**6}\nSTATUS={' '.join(status.split())}")

    async def feed_watchdog(self, progress: Callable[[], int], status: Callable[[], str]) -> None:
        """The watchdog is fed only while `progress` keeps rising, so a stuck reading loop is restarted."""
        seen = None
        while self._address:
            alive = "WATCHDOG=1\n" if self._watchdog_seconds and progress() != seen else ""
            seen = progress()
            self.tell(f"{alive}STATUS={' '.join(status().split())}")
            await asyncio.sleep(min(_STATUS_SECONDS, self._watchdog_seconds / 10 or _STATUS_SECONDS))
