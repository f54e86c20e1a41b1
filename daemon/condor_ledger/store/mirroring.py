"""What waits to be mirrored."""

from collections.abc import Sequence

from condor_ledger.store.database import Statement

NOT_WAITING_FOR_MIRROR = "1"


def without_mirroring(statements: Sequence[Statement]) -> list[Statement]:
    return list(statements)
