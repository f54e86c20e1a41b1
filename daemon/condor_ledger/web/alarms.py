"""Stopping a thread whose time is up, wherever in Python code it is.

A watching thread has the interpreter raise `Overdue` in the late one, as Ctrl-C raises KeyboardInterrupt in
the main thread. That cannot stop a call into C, so SQLite needs its progress handler as well. It suits only
work that changes nothing which others use.
"""

import ctypes
import sys
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_LOOK_SECONDS = 0.05
# These keep locks and state for the whole process, so a thread is left to come out of them.
_DELICATE = ("importlib", "_frozen_importlib", "logging", "threading", __name__)


class Overdue(BaseException):
    """Not an `Exception`, so that nothing on the way out takes it for a failure of its own."""


class Alarms:
    def __init__(self) -> None:
        self._is_late: dict[int, Callable[[], bool]] = {}  # by thread
        self._lock = threading.Lock()
        self._is_watching = False

    def run(self, work: Callable[[], T], is_late: Callable[[], bool]) -> T:
        """Raises `Overdue` soon after `is_late` holds. Within another `run`, it stands in for that one."""
        outer = self._set(is_late)
        try:
            return work()
        finally:
            self._set(outer)

    def _set(self, is_late: Callable[[], bool] | None) -> Callable[[], bool] | None:
        with self._lock:
            before = self._is_late.pop(threading.get_ident(), None)
            if is_late:
                self._is_late[threading.get_ident()] = is_late
                if not self._is_watching:
                    threading.Thread(target=self._watch, name="alarms", daemon=True).start()
                    self._is_watching = True
            return before

    def _watch(self) -> None:
        pause = threading.Event()
        while not pause.wait(_LOOK_SECONDS):
            with self._lock:
                for thread, is_late in list(self._is_late.items()):
                    if is_late() and not _module_of(thread).startswith(_DELICATE):
                        del self._is_late[thread]  # once, so that its cleaning up is not cut short
                        ctypes.pythonapi.PyThreadState_SetAsyncExc(
                            ctypes.c_ulong(thread), ctypes.py_object(Overdue)
                        )
                if not self._is_late:
                    self._is_watching = False
                    return


def _module_of(thread: int) -> str:
    return str(sys._current_frames()[thread].f_globals.get("__name__"))
