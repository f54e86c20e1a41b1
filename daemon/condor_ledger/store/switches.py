"""`rules pause`, `rules resume` and `quarantine lift`. They are files beside the database, as only the
daemon may write that.
"""

import glob
import os
from contextlib import suppress
from pathlib import Path

from condor_ledger.errors import LedgerError


class Switches:
    def __init__(self, database: Path) -> None:
        self._paused = Path(f"{database.resolve()}.paused")
        self._resumed = Path(f"{database.resolve()}.resumed")
        self._lift = f"{database.resolve().name}.lift-"

    def is_paused(self) -> bool:
        return self._paused.exists()

    def resumed_at(self) -> float:
        try:
            return self._resumed.stat().st_mtime
        except OSError:
            return 0

    def pause(self) -> None:
        try:
            self._paused.touch(0o640)  # empty, so that it works on a full disk
        except OSError as error:
            raise self._refused(error) from error

    def resume(self) -> None:
        try:
            self._resumed.unlink(missing_ok=True)  # it may be another account's
            self._resumed.touch(0o640)
            self._paused.unlink(missing_ok=True)
        except OSError as error:
            raise self._refused(error) from error

    def move_resume(self, seconds: int) -> None:
        """After a step of the clock, so that what was blocked since the last resume stays so."""
        resumed_at = self.resumed_at() + seconds
        with suppress(OSError):
            self._resumed.unlink()
            self._resumed.touch()
            os.utime(self._resumed, (resumed_at, resumed_at))

    def lift(self, host: str) -> None:
        try:
            self._paused.with_name(self._lift + host).touch(0o640)
        except OSError as error:
            raise self._refused(error) from error

    def lifts(self) -> list[str]:
        """The hosts that are to be lifted."""
        files = self._paused.parent.glob(f"{glob.escape(self._lift)}*")
        return [file.name.removeprefix(self._lift) for file in files]

    def clear_lift(self, host: str) -> None:
        with suppress(OSError):
            self._paused.with_name(self._lift + host).unlink()

    def _refused(self, error: OSError) -> LedgerError:
        return LedgerError(
            f"cannot write in {self._paused.parent}: {error.strerror}. "
            "Run this as the daemon's account or as root"
        )
