"""What setup finds on this host: how a unit can start this installation, and how HTCondor is set."""

import re
import stat
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

import condor_ledger
from condor_ledger.admin.condor_config import NoAnswer, setting
from condor_ledger.errors import LedgerError

_HIDDEN_BY_PROTECT_HOME = (Path("/home"), Path("/root"), Path("/run/user"))
_ADVICE = "Install condor-ledger as root under /opt, with the system's Python, and run setup from there."


def own_command() -> list[str]:
    for script in (Path(sys.argv[0]), Path(sysconfig.get_path("scripts"), "condor-ledger")):
        if script.name == "condor-ledger" and script.is_file():
            return [str(script.resolve())]
    return [sys.executable, "-P", "-m", "condor_ledger"]


def in_unit_syntax(command: Sequence[str]) -> str:
    program, *arguments = command
    if re.search(r"""["'\\$\x00-\x1f\x7f\ud800-\udfff]""", program):
        raise LedgerError(f"a unit cannot start {program!r}; install condor-ledger under a plainer path")
    program = program.replace("%", "%%")
    return " ".join([f'"{program}"' if " " in program else program, *arguments])


def own_files(command: Sequence[str]) -> list[Path]:
    """An environment's interpreter is a link, and an editable install's code lies elsewhere."""
    return [Path(command[0]), Path(sys.executable).resolve(), Path(condor_ledger.__file__).resolve()]


def obstacles(files: Sequence[Path]) -> list[str]:
    """Why the system's service could not, or should not, run these files."""
    found = dict.fromkeys(problem for file in files for problem in _obstacles(file))
    return [f"{problem}. {_ADVICE}" for problem in found]


def _obstacles(file: Path) -> Iterator[str]:
    for hidden in _HIDDEN_BY_PROTECT_HOME:
        if file.is_relative_to(hidden):
            yield f"the service will not start: this installation needs {hidden}, which ProtectHome hides"
            return
    steps = [(path, path.stat()) for path in (*reversed(file.parents), file)]
    for path, status in steps:
        if not status.st_mode & (stat.S_IROTH if path == file else stat.S_IXOTH):
            yield f"the service will not start: its account may not read {path}"
            return
    for path, status in steps:
        if status.st_uid != 0:
            yield f"{path} does not belong to root, so its owner can run code with the service's rights"
            return


SNIPPETS = Path("/etc/condor/config.d")


class Site(Struct, frozen=True):
    writes_event_log: bool  # or may have
    reads_snippets: bool


def inspect_site() -> Site | None:
    """None if HTCondor cannot be asked."""
    try:
        folders = re.split(r"[,\s]+", setting("LOCAL_CONFIG_DIR"))
        is_set = any(
            setting(name, writer)
            for writer in ("SCHEDD", "SHADOW")
            for name in ("EVENT_LOG", "EVENT_LOG_FORMAT_OPTIONS")
        )
        # Shadows outlive a setting that has been taken out.
        was_written = Path(setting("LOG"), "EventLog").exists()
    except (OSError, NoAnswer):
        return None
    return Site(is_set or was_written, SNIPPETS in map(Path, folders))
