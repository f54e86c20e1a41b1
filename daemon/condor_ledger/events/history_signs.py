"""Whether the first bytes of a file are those of a history, or of something that only looks like one."""

import re
from enum import Enum, auto

from condor_ledger.events.history_ads import STILL_QUEUED, is_lack
from condor_ledger.events.history_framing import BANNER
from condor_ledger.events.history_parse import parse_history, start_of_history
from condor_ledger.events.records import TEXT_START

_LONG_AD_BYTES = 16 << 10
_ASSIGNMENT = re.compile(rb"(?:\xef\xbb\xbf)?\s{0,64}[A-Za-z_]\w{0,255} = ")
_JOB_ATTRIBUTE = re.compile(
    r'(?:^|")(?:ClusterId|ProcId|QDate|JobStatus|Owner|Cmd|Args|Arguments|Env|Environment)(?: = |" ?:|">)',
    re.MULTILINE,
)
_NO_ADS = re.compile(r"(?:\xef\xbb\xbf)?\[\s*\]\s*")  # condor_history -json, if no job matches
_EVENT = re.compile(rf'^{TEXT_START}|"EventTypeNumber"', re.ASCII | re.MULTILINE)
_OF_A_STARTD = re.compile(r'^StarterExitStatus = |"StarterExitStatus"', re.MULTILINE)
_OTHER_FILES = {
    re.compile(r"107 \d+ CreationTimestamp "): "it is a transaction log, such as the schedd's job queue",
    re.compile(r".{0,200}\n.{0,80} \(CONDOR_DAGMAN\) "): "it is DAGMan's debug log, so name the .nodes.log",
}


class Signs(Enum):
    HISTORY = auto()  # as HTCondor writes it, or with a first ad that is too long to tell
    SAVED_OUTPUT = auto()  # of condor_history
    FIRST_AD = auto()  # no more than that, and with nothing after it


def starts_as_ad(head: bytes) -> bool:
    return bool(_ASSIGNMENT.match(head))


def time_of_first_banner(head: bytes) -> int | None:
    banner = BANNER.search(str(head, "latin-1"))
    time = re.search(r"= ?([0-9]{9,10})\s*$", banner[1]) if banner else None
    return int(time[1]) if time else None


def signs_of_history(head: bytes) -> Signs | str | None:
    """A text says what the file is instead. Ask this first, as a job's strings can look like events."""
    raw = str(head, "latin-1")
    if not (starts_as_ad(head) and BANNER.search(raw)) and _EVENT.search(raw):
        return None
    if other := next((words for begins, words in _OTHER_FILES.items() if begins.match(raw)), None):
        return other
    if not _JOB_ATTRIBUTE.search(raw):
        return Signs.FIRST_AD if _NO_ADS.fullmatch(raw) else None
    banners = BANNER.findall(raw)
    # A job can give itself any attribute, so one among several proves nothing.
    if "StarterExitStatus" in raw and len(_OF_A_STARTD.findall(raw)) >= max(1, len(banners)):
        return "it is the history of an execute host, which does not tell how a job ended"
    return Signs.HISTORY if banners else _signs_without_banners(head)


def _signs_without_banners(head: bytes) -> Signs | str | None:
    parsed = parse_history(head, offset=0, state=start_of_history(), final=True)
    problems = [each.problem for each in parsed.damage]
    queued = problems.count(STILL_QUEUED)
    if queued and (queued >= len(parsed.events) or b"ServerTime" in head):
        return "it lists jobs that are still in the queue, as condor_q does"
    if parsed.events:
        return Signs.SAVED_OUTPUT
    if lack := next(filter(is_lack, problems), None):
        return f"it begins with an {lack}, so save the output of condor_history without -attributes"
    if not starts_as_ad(head) and not head.lstrip().startswith((b"[", b"{")):
        return None
    return Signs.HISTORY if len(head) >= _LONG_AD_BYTES else Signs.FIRST_AD
