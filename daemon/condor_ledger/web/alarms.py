"""Stopping a thread whose time is up, wherever in Python code it is.

A watching thread has the interpreter raise `Overdue` in the late one, as Ctrl-C raises KeyboardInterrupt in
the main thread. That cannot stop a call into C, so SQLite needs its progress handler as well. It suits only
work that changes nothing which others use.

Python drops an exception that is raised in a finalizer, so the alarm is repeated until the work has ended.
"""

import ctypes
import sys
import threading
import time
from collections.abc import Callable
from traceback import walk_stack
from typing import TypeVar

from msgspec import Struct

T = TypeVar("T")

_LOOK_SECONDS = 0.05
_REPEAT_SECONDS = 1  # long enough for the work to clean up
# These keep locks and state for the whole process, so a thread is left to come out of them.
_DELICATE = ("logging", "threading", __name__)
_IMPORTING = ("importlib", "_frozen_importlib")  # also from what they call, or a module stays half made


class Overdue(BaseException):
    """Not an `Exception`, so that nothing on the way out takes it for a failure of its own."""


class _Alarm(Struct):
    is_late: Callable[[], bool]
    not_before: float = 0.0


class Alarms:
    def __init__(self) -> None:
        self._alarms: dict[int, _Alarm] = {}  # by thread
        self._lock = threading.Lock()
        self._is_watching = False

    def run(self, work: Callable[[], T], is_late: Callable[[], bool]) -> T:
        """Raises `Overdue` soon after `is_late` holds. Within another `run`, it stands in for that one."""
        outer = self._alarms.get(threading.get_ident())
        try:
            self._set(_Alarm(is_late))
            return work()
        finally:
            try:
                self._set(outer)
            except Overdue:  # it rang just as the work ended, and must not ring in what the thread does next
                self._set(outer)
                raise

    def _set(self, alarm: _Alarm | None) -> None:
        with self._lock:
            if alarm is None:
                self._alarms.pop(threading.get_ident(), None)
                return
            self._alarms[threading.get_ident()] = alarm
            if not self._is_watching:
                threading.Thread(target=self._watch, name="alarms", daemon=True).start()
                self._is_watching = True

    def _watch(self) -> None:
        pause = threading.Event()
        while not pause.wait(_LOOK_SECONDS):
            with self._lock:
                for thread, alarm in self._alarms.items():
                    if time.monotonic() >= alarm.not_before and alarm.is_late() and _may_stop(thread):
                        alarm.not_before = time.monotonic() + _REPEAT_SECONDS
                        ctypes.pythonapi.PyThreadState_SetAsyncExc(
                            ctypes.c_ulong(thread), ctypes.py_object(Overdue)
                        )
                if not self._alarms:
                    self._is_watching = False
                    return


def _may_stop(thread: int) -> bool:
    modules = [str(frame.f_globals.get("__name__")) for frame, _ in walk_stack(sys._current_frames()[thread])]
    return not modules[0].startswith(_DELICATE) and not any(name.startswith(_IMPORTING) for name in modules)
