"""Who ended an attempt, from HTCondor's codes and, where there are none, its words."""

import re

from condor_ledger.record.model import Cause

# HTCondor gives every commanded hold the code 1; only the subcode can mark the ledger's own.
LEDGER_HOLD_SUBCODE = 19618
COMMANDED_HOLD = 1
EXECUTE_HOST_HOLD = 21
SHADOW_EXCEPTION_VACATE = 1002
REQUEUED_AFTER_CHECKPOINT = 1025

_CODES = {
    Cause.USER: (1, 15, 16, 1004, 1022, 1023),
    Cause.POLICY: (3, 5, 21, 26, 27, 46, 47, 1000, 1001),
    Cause.JOB: (4, 6, 7, 8, 9, 10, 12, 13, 14, 17, 20, 22, 25, 32, 33, 34, 35, 36, 37, 43, 44, 49),
    # A claim that ran out or was taken away says nothing against its host.
    Cause.POOL: (
        1005,
        1009,
        1010,
        1011,
        *range(1013, 1020),
        1025,
        *range(1027, 1031),
        *range(1032, 1036),
        1037,
    ),
    Cause.HOST: (
        19,
        23,
        28,
        29,
        30,
        31,
        41,
        42,
        45,
        1003,
        1006,
        1007,
        1012,
        1020,
        1021,
        1024,
        1026,
        1031,
        1036,
    ),
    Cause.NETWORK: (11, 18, 40, 1008),
}
_CAUSE_OF_CODE = {code: cause for cause, codes in _CODES.items() for code in codes}

_POLICY = r"expression '.*' evaluated to|exceeded allowed \w+ duration|\bDAG (abort|removed)|OtherJobRemove"
_COMMAND = r"via condor_\w+|\(by user \S+\)$"
_BROKEN_DISK = r"no space left|read-only file system|input/output error|stale file handle"
_BROKEN_LINK = r"connection (reset|refused|timed out)|socket .*closed|lease.*expired"
_OVERUSE = r"out.of.memory|(memory|disk) (limit|usage)|(too much|more) (memory|disk)"
_OWN_FAULT = (
    rf"{_OVERUSE}|quota exceeded|no such file|permission denied"
    r"|is a directory|failed to (execute|open) '|transfer (in|out)put files failure"
)
_EXECUTE_SIDE = r"^error from|condor_starter|\bstart(er|d)\b"

_Wordings = list[tuple[Cause, re.Pattern[str]]]


def _compiled(*wordings: tuple[Cause, str]) -> _Wordings:
    return [(cause, re.compile(pattern, re.IGNORECASE)) for cause, pattern in wordings]


_BREAKDOWNS = _compiled((Cause.HOST, _BROKEN_DISK), (Cause.NETWORK, _BROKEN_LINK))
_OUTGROWN_SLOT = _compiled((Cause.JOB, _OVERUSE))
_WORDINGS = [
    *_compiled((Cause.POLICY, _POLICY), (Cause.USER, _COMMAND)),
    *_BREAKDOWNS,
    *_compiled((Cause.JOB, _OWN_FAULT), (Cause.HOST, _EXECUTE_SIDE)),
]


def cause_of(code: int | None, subcode: int | None, reason: str | None, otherwise: Cause) -> Cause:
    if code == COMMANDED_HOLD and subcode == LEDGER_HOLD_SUBCODE:
        return Cause.LEDGER
    by_code = _CAUSE_OF_CODE.get(code or 0)
    if by_code is None:
        return _first_match(_WORDINGS, reason) or otherwise
    if by_code is Cause.JOB:
        # A failed transfer has one code, whether the job's file is missing or the host's disk is full.
        return _first_match(_BREAKDOWNS, reason) or by_code
    if code == EXECUTE_HOST_HOLD:
        # Many hosts enforce a job's requests by their own policy, where others give code 34.
        return _first_match(_OUTGROWN_SLOT, reason) or by_code
    return by_code


def _first_match(wordings: _Wordings, reason: str | None) -> Cause | None:
    start = (reason or "")[:2000]  # a user's text must not make the patterns slow
    return next((cause for cause, words in wordings if words.search(start)), None)
