"""The banner, or first line, of each text event, in the wordings of HTCondor 6.0 to 25."""

import re

_BANNERS = {
    0: r"Job submitted from host: ?(.*)",
    1: r"Job executing on host: ?(.*)",
    2: r"\(-?\d+\) (.*)",
    3: r"Job was checkpointed\.",
    4: r"Job was evicted\.(?: Code (-?\d{1,18}) Subcode (-?\d{1,18}))?",
    5: r"Job terminated\.",
    6: r"Image size of job updated: (-?\d{1,18})",
    7: r"Shadow exception!",
    9: r"Job was aborted(?: by the user)?\.",
    10: r"Job was suspended\.",
    11: r"Job was unsuspended\.",
    12: r"Job was held\.",
    13: r"Job was released\.",
    14: r"Node (-?\d{1,10}) executing on host: ?(.*)",
    15: r"Node (-?\d{1,10}) terminated\.",
    16: r"POST Script terminated\.",
    21: r"(Error|Warning|Message) from (\S*) on (.*):",
    22: r"Job disconnected, (attempting to|can not) reconnect",
    23: r"Job reconnected to (.*)",
    24: r"Job reconnection failed",
    27: r"Job submitted to grid resource",
    28: r"Job ad information event triggered\.",
    33: r"(Setting|Changing) job attribute (\S+) (?:to|from) ?(.*)",
    40: r"(Entered queue to transfer|Started transferring|Finished transferring) (input|output) files",
}
BANNERS = {number: re.compile(banner, re.ASCII) for number, banner in _BANNERS.items()}


def is_defined(number: int) -> bool:
    """Whether HTCondor has an event of this number. Those from 100 belong to an execute host's log."""
    return 0 <= number <= 47 or 100 <= number <= 111
