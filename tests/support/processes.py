"""The process tree, as /proc shows it."""

import contextlib
import os
from pathlib import Path
from typing import NamedTuple


class Process(NamedTuple):
    pid: int
    name: str
    state: str
    parent: int

    @property
    def alive(self):
        return self.state not in "ZX"

    def send_signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, number)


def process(pid):
    """Return the process with this id, or None."""
    try:
        stat = Path(f"/proc/{pid}/stat").read_text(errors="replace")
    except OSError:
        return None
    head, _, tail = stat.rpartition(") ")
    state, parent = tail.split()[:2]
    return Process(pid, head.partition("(")[2], state, int(parent))


def is_alive(pid):
    found = process(pid)
    return found is not None and found.alive


def descendants(pid):
    """Return every process below `pid`, parents before their children."""
    children = {}
    for entry in Path("/proc").iterdir():
        if entry.name.isdigit() and (found := process(int(entry.name))):
            children.setdefault(found.parent, []).append(found)
    family = children.pop(pid, [])
    for member in family:
        family.extend(children.pop(member.pid, []))
    return family
