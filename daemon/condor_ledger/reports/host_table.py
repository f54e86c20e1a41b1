"""The attempts from which places are judged, as columns. It is pure."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from condor_ledger.reports.arrays import Bools, Floats, Ints, Labels
from condor_ledger.reports.host_model import HostAttempt, Standing

STANDINGS = (None, Standing.CONFIRMED, Standing.UNTRIED, Standing.EXCUSED)
CONFIRMED, UNTRIED, EXCUSED = 1, 2, 3


class AttemptTable(Struct, kw_only=True):
    """The first fields of `HostAttempt`, for all attempts in order of opening."""

    place: Ints  # indexes into `places`
    places: Sequence[str]
    job: Ints  # indexes into `job_keys`
    job_keys: NDArray[np.bytes_]
    number: Ints
    work: Ints
    works: int  # above every number in `work`
    owner: Labels
    opened_at: Ints
    at: Ints
    kind: Labels
    started: Bools
    is_fast: Bools
    reason: Labels
    site: Labels
    host: Labels
    failed: Bools
    succeeded: Bools

    def __len__(self) -> int:
        return len(self.place)


class Weights(NamedTuple):
    """The fields of `HostAttempt` that are set when a failure is weighed, for all attempts."""

    standing: NDArray[np.int8]  # indexes into STANDINGS
    chance: Floats
    is_rescued: Bools
    succeeded_elsewhere: Bools
    works_nowhere: Bools


class WeighedAttempts:
    """Makes a `HostAttempt` of a row when it is first asked for, as few are ever looked at one by one."""

    def __init__(self, table: AttemptTable, weights: Weights) -> None:
        self.table, self.weights = table, weights
        self._made = np.empty(len(table), object)
        self._is_made = np.zeros(len(table), bool)

    def at(self, rows: Ints) -> list[HostAttempt]:
        if len(new := rows[~self._is_made[rows]]):
            self._made[new] = np.fromiter(map(HostAttempt, *self._fields(new)), object, len(new))
            self._is_made[new] = True
        attempts: list[HostAttempt] = self._made[rows].tolist()
        return attempts

    def _fields(self, rows: Ints) -> list[Sequence[object]]:
        table, (standing, *weights) = self.table, self.weights
        return [
            Labels(table.place[rows], table.places).listed(),
            list(map(bytes.decode, table.job_keys[table.job[rows]].tolist())),
            table.number[rows].tolist(),
            table.work[rows].tolist(),
            table.owner[rows].listed(),
            table.opened_at[rows].tolist(),
            table.at[rows].tolist(),
            table.kind[rows].listed(),
            table.started[rows].tolist(),
            table.is_fast[rows].tolist(),
            table.reason[rows].listed(),
            table.host[rows].listed(),
            table.failed[rows].tolist(),
            Labels(standing[rows], STANDINGS).listed(),
            *(column[rows].tolist() for column in weights),
        ]
