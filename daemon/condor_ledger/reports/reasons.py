"""Telling reasons that are alike: those that differ only in a host, a path or a number."""

import re
from functools import lru_cache

_COMPARED_LENGTH = 300
_PARTICULARS = re.compile(
    r"""<[^<>\s]*>  # an address
    | [^\s'"(\[=]*[@/\\][^\s'")\],;]*  # a slot, a path or a URL
    | [\w.-]*\d[\w.-]*  # a number, or a name that has one
    | \b[a-z][\w-]*(?:\.[\w-]+)+  # a host or a file, where MY.Attribute is neither
    """,
    re.VERBOSE,
)


@lru_cache(maxsize=4096)
def general_reason(reason: str | None, host: str | None = None) -> str:
    """The reason with `*` for each of its particulars. It is for comparing, not for showing."""
    text = (reason or "")[:_COMPARED_LENGTH]
    if host and host in text:
        text = re.sub(rf"\b{re.escape(host)}\b", "*", text)
    return " ".join(_PARTICULARS.sub("*", text).split())
