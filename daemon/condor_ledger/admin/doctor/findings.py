"""What a check found."""

from typing import Literal

from msgspec import Struct

from condor_ledger.text import capitalised

Status = Literal["ok", "warning", "failure", "skipped"]

IN_CONDOR_CONFIG = "Add this to HTCondor's configuration, and run `condor_reconfig`"


class Finding(Struct, frozen=True):
    check: str
    status: Status
    message: str
    fix: str | None = None
    fix_lines: tuple[str, ...] = ()  # commands or configuration, to be copied as they are


def sentence(text: object) -> str:
    """An error's message as a sentence."""
    return capitalised(" ".join(str(text).split()).rstrip(".")) + "."
