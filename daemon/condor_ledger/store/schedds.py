"""The schedds that jobs came from. Jobs refer to a row here, so learning a name renames them all at once."""

import sqlite3

from condor_ledger.record.schedds import Schedd, schedd_at, shown_names
from condor_ledger.store.statements import Statement


class ScheddTable:
    def __init__(self, ids: dict[tuple[Schedd, bool], int]) -> None:
        self._ids = ids
        self._by_id = {schedd_id: schedd for (schedd, _), schedd_id in ids.items()}
        self._shown = self._names()
        self._changed = False

    @classmethod
    def load(cls, db: sqlite3.Connection) -> "ScheddTable":
        rows = db.execute("SELECT name, alias, address, trusted, schedd_id FROM schedds").fetchall()
        return cls({(Schedd(*row[:3]), bool(row[3])): row[4] for row in rows})

    def __contains__(self, schedd_id: int) -> bool:
        return schedd_id in self._by_id

    def id_of(self, schedd: Schedd, trusted: bool) -> int:
        if (schedd_id := self._ids.get((schedd, trusted))) is None:
            schedd_id = self._ids[schedd, trusted] = max(self._by_id, default=0) + 1
            self._by_id[schedd_id] = schedd
            self._changed = True
        return schedd_id

    def drop(self, schedd_id: int) -> None:
        del self._by_id[schedd_id]
        self._ids = {key: other for key, other in self._ids.items() if other != schedd_id}
        self._changed = True

    def schedd(self, schedd_id: int) -> Schedd:
        return self._by_id[schedd_id]

    def shown(self, schedd: Schedd) -> str | None:
        return self._shown.get(schedd)

    def name_at(self, address: str | None) -> str | None:
        """Of the schedd that gives this address in its submit events."""
        schedd = schedd_at(address)
        return shown_names([schedd], [each for each, trusted in self._ids if trusted])[schedd]

    def save(self, *, always: bool = False) -> Statement:
        rows = []
        if self._changed or always:
            self._shown, self._changed = self._names(), False
            rows = [
                (schedd_id, schedd.name, schedd.alias, schedd.address, trusted, self._shown[schedd])
                for (schedd, trusted), schedd_id in self._ids.items()
            ]
        return "INSERT OR REPLACE INTO schedds VALUES (?, ?, ?, ?, ?, ?)", rows

    def _names(self) -> dict[Schedd, str | None]:
        trusted_schedds = [schedd for schedd, trusted in self._ids if trusted]
        return dict(shown_names(self._by_id.values(), trusted_schedds))


DELETE_UNUSED: Statement = (
    "DELETE FROM schedds WHERE schedd_id NOT IN (SELECT schedd_id FROM job_records)",
    [()],
)
