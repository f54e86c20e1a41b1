"""Running part of condor-ledger in a process of its own.

Reading logs takes an event loop and logs its warnings, and asking a daemon prints. In a child none of that
touches the caller's loop, logging or output, and interrupting a notebook's cell ends it.
"""

import os
import re
import subprocess
import sys
from collections.abc import Mapping, Sequence

from condor_ledger.errors import LedgerError, UsageError

_KEYWORDS = {
    "--db": "database=",
    "--log": "logs=",
    "--owner": "owner=",
    "--timezone": "timezone=",
    "--token-file": "token_file=",
    "--url": "url=",
    "--year": "year=",
}
_FLAG = re.compile(rf"(?<!\S)({'|'.join(_KEYWORDS)})(?![\w-])(?: (?=LOG\b|FILE\b))?")


def run_module(
    module: str, arguments: Sequence[str], settings: Mapping[str, str], directory: str | None = None
) -> tuple[bytes, str]:
    """Its standard output and error. `settings` add to its environment."""
    # A notebook may have found this package by adding to sys.path.
    search_path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path if entry)  # noqa: PTH100
    environment = {**os.environ, "PYTHONPATH": search_path, "PYTHONIOENCODING": "utf-8", **settings}
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", module, *arguments],
            env=environment,
            cwd=directory,
            capture_output=True,
        )
    except (OSError, ValueError) as error:
        raise LedgerError(f"cannot run {module}: {getattr(error, 'strerror', None) or error}") from error
    told = child.stderr.decode(errors="replace")
    if child.returncode:
        kind = UsageError if child.returncode == UsageError.exit_status else LedgerError
        problem = [*messages(told, "condor-ledger"), *messages(told, "Error"), told.strip()][0]
        raise kind(with_keywords(problem) or f"{module} ended with status {child.returncode}")
    return child.stdout, told


def messages(told: str, label: str) -> list[str]:
    """Those of one kind, from standard error. Each starts a line with its label, and can have more lines."""
    _, *parts = re.split(r"^(condor-ledger|Error|error|warning|note): ", told, flags=re.MULTILINE)
    pairs = zip(parts[::2], parts[1::2], strict=True)
    return [text.removesuffix("\n") for kind, text in pairs if kind == label]


def warnings_in(told: str) -> list[str]:
    return [with_keywords(text) for label in ("error", "warning") for text in messages(told, label)]


def with_keywords(message: str) -> str:
    """Advice that names the arguments of `Ledger` in place of the command line's options."""
    return _FLAG.sub(lambda found: _KEYWORDS[found[1]], message)
