"""A log that discovery has found, and access to its files."""

import os
from datetime import tzinfo

from msgspec import Struct

from condor_ledger.tail.model import Source
from condor_ledger.tail.opening import open_regular
from condor_ledger.tail.rotation import Entry, list_live, list_rotations


class Target(Struct, frozen=True):
    log: str
    source: Source
    zone: tzinfo
    named: bool  # by the user, rather than found in a directory or by a glob
    trusted: bool = False  # a first guess; each file is judged when it is opened
    is_global: bool = False  # likewise
    compressed: bool = False
    link_owners: frozenset[int] = frozenset()  # untrusted accounts whose symbolic links lead here
    only: frozenset[str] | None = None  # the rotated files that were asked for; None for the whole log


class Files:
    """A log's files where HTCondor writes them."""

    def __init__(self, target: Target) -> None:
        self.target = target

    def entries(self, *, rotated: bool) -> list[Entry]:
        return list_rotations(self.target.log) if rotated else list_live(self.target.log)

    def open(self, path: str) -> int:
        return open_regular(path, self.target.link_owners)

    def owner(self, descriptor: int) -> int:
        return os.fstat(descriptor).st_uid
