"""Counters that are committed with what they count, so that a restart neither resets nor doubles them."""

import json
from collections import defaultdict
from collections.abc import Mapping

from condor_ledger.store.database import Database
from condor_ledger.store.schema import malformed
from condor_ledger.store.statements import Statement

Labels = tuple[str, ...]


class Counters:
    def __init__(self) -> None:
        self._committed: defaultdict[str, dict[Labels, float]] = defaultdict(dict)

    @classmethod
    async def load(cls, database: Database) -> "Counters":
        counters = cls()
        for name, labels, value in await database.query("SELECT name, labels, value FROM counters"):
            try:
                counters._committed[name][tuple(json.loads(labels))] = float(value)
            except (ValueError, TypeError):
                raise malformed(database.path, "a counter cannot be read") from None
        return counters

    def series(self, name: str) -> Mapping[Labels, float]:
        return self._committed[name]

    def apply(self, increments: "Increments") -> None:
        """Only after the commit: a scrape must never see a value that a crash would take back."""
        for (name, labels), amount in increments.amounts.items():
            series = self._committed[name]
            series[labels] = series.get(labels, 0) + amount


class Increments:
    def __init__(self) -> None:
        self.amounts: defaultdict[tuple[str, Labels], float] = defaultdict(float)

    def add(self, name: str, *labels: str, amount: float = 1) -> None:
        if amount:
            self.amounts[name, labels] += amount

    def save(self) -> Statement:
        return (
            "INSERT INTO counters VALUES (?, ?, ?) "
            "ON CONFLICT (name, labels) DO UPDATE SET value = value + ?3",
            [(name, json.dumps(labels), amount) for (name, labels), amount in self.amounts.items()],
        )
