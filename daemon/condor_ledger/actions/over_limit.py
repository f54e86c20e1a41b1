"""The jobs that are past a limit now: in memory for the metrics, and in the database for queries."""

from condor_ledger.rules.engine import Excess
from condor_ledger.store.database import Statement


class OverLimit:
    def __init__(self) -> None:
        self.jobs: dict[str, list[Excess]] = {}  # by job key
        self._changed: set[str] = set()
        self._left_by_last_run = True

    def note(self, job_key: str, excesses: list[Excess]) -> None:
        known = {(each.rule, each.episode): each for each in self.jobs.get(job_key, ())}
        if known.keys() == {(each.rule, each.episode) for each in excesses}:
            return
        self._changed.add(job_key)
        if excesses:
            self.jobs[job_key] = [known.get((each.rule, each.episode), each) for each in excesses]
        else:
            del self.jobs[job_key]

    def take_changes(self) -> list[Statement]:
        changed, self._changed = self._changed, set()
        clear, self._left_by_last_run = self._left_by_last_run, False
        rows = [
            (key, each.rule, each.since, each.explanation)
            for key in changed
            for each in self.jobs.get(key, ())
        ]
        return [
            ("DELETE FROM over_limit", [()] if clear else []),
            ("DELETE FROM over_limit WHERE job_key = ?", [(key,) for key in changed]),
            ("INSERT INTO over_limit VALUES (?, ?, ?, ?)", rows),
        ]
