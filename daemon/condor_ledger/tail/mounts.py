"""Which file system a path is on, found without touching the path."""

import contextlib
import os
import re
from pathlib import Path

MOUNT_TABLE = Path("/proc/self/mountinfo")


class Mounts:
    def __init__(self) -> None:
        self._types: dict[str, str] = {}  # by mount point
        self.refresh()

    def refresh(self) -> None:
        with contextlib.suppress(OSError):
            lines = os.fsdecode(MOUNT_TABLE.read_bytes()).split("\n")[:-1]
            self._types = dict(map(_point_and_type, lines))  # a later mount hides an earlier

    def point_of(self, path: str) -> str:
        while path and path not in self._types:
            path = path.rpartition("/")[0]
        return path or "/"

    def type_of(self, path: str) -> str | None:
        return self._types.get(self.point_of(path))


def _point_and_type(line: str) -> tuple[str, str]:
    before, _, after = line.partition(" - ")
    point = re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), before.split(" ")[4])
    return point, after.split(" ")[0]
