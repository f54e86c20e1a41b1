"""HTCondor's own ClassAd functions, such as stringListMember, which the classad2 module lacks."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache

_CONDOR_ONLY = re.compile(r"\b(stringList\w+|split\w*|evalInEachContext|countMatches)\s*\(", re.IGNORECASE)


def provide_functions_for(expressions: Iterable[str]) -> None:
    """Call it before the expressions are parsed."""
    if any(_CONDOR_ONLY.search(text) for text in expressions):
        _register()


@cache
def _register() -> None:
    # Importing htcondor2 registers them. It is given no configuration, since a faulty one ends the
    # process, and nothing in it is ever called here.
    configured = os.environ.get("CONDOR_CONFIG")
    os.environ["CONDOR_CONFIG"] = os.devnull
    try:
        with suppress(ImportError):  # parsing then says what is missing
            import htcondor2  # noqa: F401
    finally:
        if configured is None:
            del os.environ["CONDOR_CONFIG"]
        else:
            os.environ["CONDOR_CONFIG"] = configured
