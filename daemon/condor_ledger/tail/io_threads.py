"""Threads for file system calls, which can hang for ever.

Work is split into lanes, one per mount and kind, so a dead NFS server stops only its own. The
threads are daemons, unlike an executor's, so that they cannot keep the process from exiting.
"""

import contextlib
import logging
import os
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable
from pathlib import Path

logger = logging.getLogger(__name__)

_MAX_THREADS = 16  # of one lane
_SLOW_SECONDS = 0.25
_IDLE_SECONDS = 30.0


class _ThreadPool:
    """One thread, and another whenever all that it has are slow."""

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.tasks: deque[Callable[[], None]] = deque()
        self.threads = 0
        self.idle = 0
        self.moved_at = 0.0
        self.open = True
        self.closed = False

    def staff(self) -> None:
        with self.changed:
            if not self.tasks or not self.open:
                return
            if self.idle:
                self.changed.notify()
            elif not self.threads or (
                self.threads < _MAX_THREADS and time.monotonic() - self.moved_at > _SLOW_SECONDS
            ):
                threading.Thread(target=self._work, name="condor-ledger-tail", daemon=True).start()
                self.threads += 1
                self.moved_at = time.monotonic()

    def _work(self) -> None:
        while task := self._next():
            try:
                task()
            except Exception:
                logger.exception("a task that reads logs failed")

    def _next(self) -> Callable[[], None] | None:
        with self.changed:
            while not (self.tasks and self.open):
                if self.closed or self.idle:
                    self.threads -= 1
                    return None
                self.idle += 1
                woken = self.changed.wait(_IDLE_SECONDS)
                self.idle -= 1
                if not woken and not (self.tasks and self.open):
                    self.threads -= 1
                    return None
            self.moved_at = time.monotonic()
            return self.tasks.popleft()


class IoThreads:
    """The lanes of one kind of work."""

    def __init__(self) -> None:
        self._pools: dict[Hashable, _ThreadPool] = {}
        self._open = True
        self._lock = threading.Lock()

    def submit(self, key: Hashable, task: Callable[[], None], *, urgent: bool = False) -> None:
        with self._lock:
            if key not in self._pools:
                self._pools[key] = _ThreadPool()
                self._pools[key].open = self._open
            pool = self._pools[key]
        with pool.changed:
            (pool.tasks.appendleft if urgent else pool.tasks.append)(task)
            pool.staff()

    def tend(self) -> bool:
        """Add a thread where work is stuck behind slow calls. Return whether any work is waiting."""
        pools = list(self._pools.values())
        for pool in pools:
            pool.staff()
        return any(pool.tasks and pool.threads < _MAX_THREADS for pool in pools)

    def set_open(self, is_open: bool) -> None:
        """While the lanes are not open, no task is begun."""
        with self._lock:
            if is_open != self._open:
                self._open = is_open
                for pool in self._pools.values():
                    with pool.changed:
                        pool.open = is_open
                        pool.staff()

    def close(self) -> None:
        for pool in self._pools.values():
            with pool.changed:
                pool.closed = True
                pool.tasks.clear()
                pool.changed.notify_all()


class Mounts:
    """Tells which mount a path is on, without touching it."""

    def __init__(self) -> None:
        self._points: set[str] = set()
        self.refresh()

    def refresh(self) -> None:
        with contextlib.suppress(OSError):
            points = [line.split()[1] for line in Path("/proc/self/mounts").read_bytes().splitlines()]
            unescaped = (re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), p) for p in points)
            self._points = {os.fsdecode(point) for point in unescaped}

    def of(self, path: str) -> str:
        while path and path not in self._points:
            path = path.rpartition("/")[0]
        return path or "/"
