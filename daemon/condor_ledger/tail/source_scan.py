"""Which logs to follow: the sources' and the queue's, searched for again and again in other threads."""

import functools
import logging
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from condor_ledger.pacing import Pace
from condor_ledger.tail.discovery import Search, SearchResult, unite
from condor_ledger.tail.files import Target, cannot_read
from condor_ledger.tail.model import Source
from condor_ledger.tail.saved_copies import SavedAs
from condor_ledger.tail.trust import Trust

logger = logging.getLogger(__name__)

# A search's work is its CPU time.
_UNPROMPTED = Pace(rest_per_working_second=500, longest_rest=60)
_PROMPTED = Pace(rest_per_working_second=20)


class _SearchState:
    def __init__(self, search: Search) -> None:
        self.search = search
        self.found: SearchResult | None = None
        self.passed_over: frozenset[str] = frozenset()
        self.busy = False
        self.prompted = False
        self.ended_at = -math.inf
        self.cost = 0.0


class SourceScanner:
    """Called on the event loop. Its threads hand their results over through `_done`."""

    def __init__(
        self,
        sources: Sequence[Source],
        trust: Trust,
        in_thread: Callable[[str, str, Callable[[], None]], None],
        poll_seconds: float,
        clock: Callable[[], float],
        *,
        histories: bool = False,
    ) -> None:
        """`in_thread` takes a kind of work, the path that it touches, and the task.

        It finds either the `histories` or the event logs.
        """
        self._histories = histories
        self._trust, self._in_thread, self._poll_seconds, self._clock = trust, in_thread, poll_seconds, clock
        self._searches = [_SearchState(Search(source, trust, clock)) for source in sources]
        self._discovered: dict[str, Target | None] = {}
        self._done: deque[Callable[[], None]] = deque()
        self._changed = False

    @property
    def complete(self) -> bool:
        """Whether every source has been searched once."""
        return all(each.found is not None for each in self._searches)

    @property
    def directories(self) -> list[str]:
        return [each.found.directory for each in self._searches if each.found and each.found.directory]

    def set_discovered(self, paths: Iterable[str]) -> None:
        before = self._discovered
        self._discovered = {
            path: before.get(path) for path in paths if path.startswith("/") and "\0" not in path
        }
        self._changed |= bool(before.keys() - self._discovered.keys())
        for path in self._discovered.keys() - before.keys():
            self._in_thread("path", path, functools.partial(self._resolve, path))

    def prompt(self, path: str) -> None:
        """Something happened to a file that is not being followed, or to a directory."""
        for each in self._searches:
            if each.found and each.found.directory in (path, path.rpartition("/")[0] or "/"):
                each.prompted |= path not in each.passed_over

    def search(self, now: float) -> float:
        """Begin the searches that are due, and return when the next one is."""
        upcoming = math.inf
        for each in self._searches:
            if each.busy:
                continue
            rest = max(self._poll_seconds, _UNPROMPTED.rest_after(each.cost))
            if each.prompted:
                rest = min(rest, _PROMPTED.rest_after(each.cost))
            if now >= each.ended_at + rest:
                each.busy, each.prompted = True, False
                self._in_thread("search", each.search.source.path, functools.partial(self._run, each))
            else:
                upcoming = min(upcoming, each.ended_at + rest)
        return upcoming

    def changes(self) -> list[Target] | None:
        """All logs to follow, if they may differ from last time."""
        while self._done:
            self._done.popleft()()
        if not self._changed:
            return None
        self._changed = False
        found = (target for each in self._searches if each.found for target in each.found.targets)
        # A rotated name soon means another file, so following one means following its log.
        configured = unite(
            each if each.only is None else msgspec.structs.replace(each, only=None)
            for each in found
            if each.named or not each.saved_as
        )
        logs = {target.log for target in configured}
        return configured + unite(each for each in self._discovered.values() if each and each.log not in logs)

    def _run(self, state: _SearchState) -> None:
        began, path = time.thread_time(), state.search.source.path
        try:
            found = state.search.run()
        except Exception as error:
            targets = state.found.targets if state.found else []
            found = SearchResult(targets, unreadable={path: cannot_read(path, error)})
        self._pass_over_other_kind(found)
        # A named log reports on its live file itself, and compressed logs are often kept beside live ones.
        for each in found.targets:
            is_named_rotation = each.named and each.only
            if each.saved_as and (
                is_named_rotation or (each.saved_as is SavedAs.OTHER_TEXT and not each.named)
            ):
                found.unreadable |= {file: each.saved_as.refusal(file) for file in each.only or [each.log]}
        self._done.append(functools.partial(self._finish, state, found, time.thread_time() - began))

    def _pass_over_other_kind(self, found: SearchResult) -> None:
        found.passed_over += [each.log for each in found.targets if each.is_history != self._histories]
        found.targets = [each for each in found.targets if each.is_history == self._histories]
        if self._histories:
            found.unreadable = {}  # nothing tells their kind, and one warning is enough

    def _finish(self, state: _SearchState, found: SearchResult, cost: float) -> None:
        before = state.found
        for path, problem in found.unreadable.items():
            if before is None or path not in before.unreadable:
                logger.warning("%s", problem)
        self._changed |= before is None or (before.targets, before.directory) != (
            found.targets,
            found.directory,
        )
        state.found, state.passed_over = found, frozenset(found.passed_over)
        state.busy, state.cost, state.ended_at = False, cost, self._clock()

    def _resolve(self, path: str) -> None:
        try:
            target = Search(self._source_for(path), self._trust).named_target(check_rotations=False)
        except OSError as error:
            logger.warning("%s", cannot_read(path, error))
            return
        self._done.append(functools.partial(self._discover, path, target))

    def _source_for(self, path: str) -> Source:
        """The queue may name a log before the search of its directory finds it. Read it the same way."""
        for each in self._searches:
            source = each.search.source
            if Path(path).parent == Path(source.path) or fnmatchcase(path, source.path):
                return msgspec.structs.replace(
                    source, path=path, trusted=False if source.trusted is False else None
                )
        return Source(path)

    def _discover(self, path: str, target: Target) -> None:
        if path in self._discovered and target.is_history == self._histories:
            self._discovered[path] = msgspec.structs.replace(target, named=False, only=None)
            self._changed = True
