"""Threads for file system calls, which can hang for ever.

Each kind of work has a queue for each mount, so a dead NFS server stops only its own. A queue gets one
thread, and another whenever all that it has are slow. A thread ends when it finds nothing to do. They are
daemon threads, unlike an executor's, so that they cannot keep the process from exiting.
"""

import logging
import math
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Hashable

logger = logging.getLogger(__name__)

_MAX_THREADS = 16  # of one queue
_SLOW_SECONDS = 0.25


class _TaskQueue:
    def __init__(self) -> None:
        self.tasks: deque[Callable[[], None]] = deque()
        self.began_at: dict[threading.Thread, float] = {}  # each thread's present task

    def next_thread_at(self) -> float:
        if not self.tasks or len(self.began_at) >= _MAX_THREADS:
            return math.inf
        return max(self.began_at.values(), default=-math.inf) + _SLOW_SECONDS


class IoThreads:
    def __init__(self, clock: Callable[[], float], is_paused: Callable[[Hashable], bool]) -> None:
        """No task is begun while its kind `is_paused`."""
        self._clock, self._is_paused = clock, is_paused
        self._queues: defaultdict[tuple[Hashable, str], _TaskQueue] = defaultdict(_TaskQueue)
        self._lock = threading.Lock()

    def submit(self, kind: Hashable, mount: str, task: Callable[[], None], *, urgent: bool = False) -> None:
        """Unless its queue has a thread at work, the task waits for `start`."""
        with self._lock:
            tasks = self._queues[kind, mount].tasks
            (tasks.appendleft if urgent else tasks.append)(task)

    def start(self) -> float:
        """Start the threads that are needed, and return the time at which more may be."""
        now = self._clock()
        with self._lock:
            for (kind, _), queue in self._queues.items():
                if now >= queue.next_thread_at():
                    thread = threading.Thread(target=self._work, args=(kind, queue), daemon=True)
                    thread.start()
                    queue.began_at[thread] = now
            return min((queue.next_thread_at() for queue in self._queues.values()), default=math.inf)

    def cancel(self) -> None:
        with self._lock:
            for queue in self._queues.values():
                queue.tasks.clear()

    def _work(self, kind: Hashable, queue: _TaskQueue) -> None:
        while task := self._next(kind, queue):
            try:
                task()
            except Exception:
                logger.exception("a task that reads logs failed")

    def _next(self, kind: Hashable, queue: _TaskQueue) -> Callable[[], None] | None:
        with self._lock:
            if not queue.tasks or self._is_paused(kind):
                del queue.began_at[threading.current_thread()]
                return None
            queue.began_at[threading.current_thread()] = self._clock()
            return queue.tasks.popleft()
