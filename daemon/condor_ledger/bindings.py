"""Preferring the host's own HTCondor bindings to the wheel.

HTCondor's packages ship `htcondor2` and `classad2` at the schedd's version. They are built for Python's
stable ABI, so our Python can load them even if they were installed for another. Only those two packages
are taken from the system's folder, and each process chooses anew, so an upgrade of HTCondor needs no step.
"""

import ctypes
import os
import re
import sys
from glob import glob
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FrameType

_PACKAGES = ("classad2", "htcondor2")
# Where the packages for Debian and Ubuntu put them, and those for Enterprise Linux.
SYSTEM_FOLDERS = ("/usr/lib/python3/dist-packages", "/usr/lib64/python3*/site-packages")
# Those of HTCondor 23 are a preview that lacks calls which the ledger makes.
_OLDEST = 24


def find_on_host(name: str, caller: FrameType) -> ModuleSpec | None:
    """With None, Python goes on to find the wheel."""
    # The two share a library, so the second must come from where the first did.
    for loaded in map(sys.modules.get, _PACKAGES):
        if file := getattr(loaded, "__file__", None):
            return PathFinder.find_spec(name, [str(Path(file).parents[1])])
    folder = _host_folder() if _is_ours_to_choose(caller) else None
    return PathFinder.find_spec(name, [str(folder)]) if folder else None


def _is_ours_to_choose(caller: FrameType) -> bool:
    """It is not where PYTHONPATH names bindings, or where a program that uses our API imports its own."""
    named = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    if any(os.access(Path(folder, "htcondor2"), os.F_OK) for folder in named):
        return False
    while caller.f_back and "importlib" in caller.f_globals.get("__name__", ""):
        caller = caller.f_back
    return Path(caller.f_code.co_filename).is_relative_to(Path(__file__).parent)


def _host_folder() -> Path | None:
    """That of the newest bindings that are recent enough, and that this Python can load."""
    found = [
        (tuple(map(int, version.groups())), Path(record).parent)
        for pattern in SYSTEM_FOLDERS
        for record in glob(f"{pattern}/htcondor-*-info")  # noqa: PTH207 - the pattern is absolute
        if (version := re.match(r"htcondor-(\d+)\.(\d+)\.(\d+)", Path(record).name))
    ]
    recent = [folder for version, folder in sorted(found, reverse=True) if version[0] >= _OLDEST]
    return next(filter(_loads, recent), None)


def _loads(folder: Path) -> bool:
    """One built for a single version of Python has that in its name, and so is not found."""
    try:
        for name in _PACKAGES:
            stable = folder / name / f"{name}_impl.abi3.so"
            ctypes.CDLL(str(stable if stable.exists() else stable.with_name(f"{name}_impl.so")))
    except OSError:
        return False
    return True
