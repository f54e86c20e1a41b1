"""Who ended an attempt.

One ending is told by up to three events: the starter's error (021 or 007), the shadow's eviction (004), and
the schedd's hold or removal (012 or 009). Each gives an `Account`, and `weigh` judges them together. The
first code that says something wins, since what follows only reports its effect. Where no event has one, as
before HTCondor 24.3, the wording decides, and failing that the kind of event. Wording is a guess: sites and
users write their own reasons. So it may only choose between the causes that a code leaves open.
"""

import errno
import re
from collections.abc import Sequence

from condor_ledger.events import model as events
from condor_ledger.record.model import Account, Cause

# HTCondor gives every commanded hold the code 1; only the subcode can mark the ledger's own.
LEDGER_HOLD_SUBCODE = 19618
COMMANDED_HOLD = 1
OUTPUT_TRANSFER_FAILED = 12
INPUT_TRANSFER_FAILED = 13
TRANSFER_CODES = (OUTPUT_TRANSFER_FAILED, INPUT_TRANSFER_FAILED)
EXECUTE_HOST_HOLD = 21
OUT_OF_RESOURCES = 34
CHECKPOINT_FAILED = 36
_OUTPUT_TOO_LARGE = 33
FAILED_UPLOAD_CODES = (*TRANSFER_CODES, _OUTPUT_TOO_LARGE, CHECKPOINT_FAILED)
SHADOW_EXCEPTION_VACATE = 1002
SLOT_COALESCED = 1015
JOB_REMOVED = 1023
REQUEUED_AFTER_CHECKPOINT = 1025
_CONTAINER_TEST_FAILED = 45
_SUBMIT_HOST_HOOK_FAILED = 48
_JOB_NOT_STARTED = 1003

_CODES = {
    Cause.USER: (1, 15, 16, 1004, 1022, 1023),
    Cause.POLICY: (3, 5, 21, 26, 27, 46, 47, 1000, 1001),
    Cause.JOB: (4, 6, 7, 8, 9, 10, 12, 13, 14, 17, 20, 22, 25, 32, 33, 34, 35, 36, 37, 43, 44, 49),
    # A fault of the submit host, or a claim that ran out or was taken away, says nothing against a host.
    Cause.POOL: (
        *(24, 38, 39, 48),
        *(1005, 1009, 1010, 1011, *range(1013, 1020), 1025, *range(1026, 1031), *range(1032, 1036), 1037),
    ),
    Cause.HOST: (2, 19, 23, 28, 29, 30, 31, 41, 42, 45, 1003, 1006, 1007, 1012, 1020, 1021, 1024, 1031, 1036),
    Cause.NETWORK: (11, 18, 40, 1008),
}
_CAUSE_OF_CODE = {code: cause for cause, codes in _CODES.items() for code in codes}

# These tell only that the job left its slot. A hold or a removal gives them too, on some versions.
_VAGUE_CODES = frozenset({1005, 1009, 1017})
# The job's and the site's hold expressions. Their authors choose the subcode, as that of a command does.
HOLD_POLICY_CODES = frozenset({3, 5, 26, 27})
_ON_EXECUTE_HOST = frozenset({6, 7, 8, 12, 13, 35, 36, 43, 44})  # failures that a broken host can cause
_HOST_ERRNOS = frozenset({errno.EIO, errno.ENOMEM, errno.ENOSPC, errno.EROFS})
TRY_ELSEWHERE = -1000  # with a subcode up to this, HTCondor vacates the job and does not hold it
_OVERUSE_SUBCODES = frozenset({101, 102, 104})  # of HTCondor's policy templates: CPU, memory, disk
_BAD_CATALOG_NAME = 7
_LONGEST_REASON = 2000  # a user's text must not make the patterns slow


def _words(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_EXPRESSION = _words(r"expression '.*' evaluated to")
_POLICY = _words(rf"{_EXPRESSION.pattern}|exceeded allowed \w+ duration|\bDAG (abort|removed)|OtherJobRemove")
_COMMAND = _words(r"via condor_\w+|\(by user \S+\)$")
_BROKEN_HOST = _words(
    r"no space left|read-only file system|input/output error|stale (nfs )?file handle|cannot allocate memory"
    r"|(node|host|machine|system) (is|ran) out of memory|connect to the docker daemon"
)
_BROKEN_LINK = _words(r"connection (reset|refused|timed out)|socket .*closed|lease.*expired")
_AT_ACCESS_POINT = _words(
    r"failure at access point|SHADOW at \S+ (- .Error: writing|failed to (write|send))"
    r"|error writing to .* on the access point"
)
_OVERUSE = _words(
    r"out.of.memory|(memory|disk|cpu) (limit|usage)|(too much|more) (memory|disk)|allocated disk"
)
_TRANSFER = _words(
    r"transfer (in|out)put files failure|failed to transfer files|failed to (send|receive) file"
)
_OWN_FILES = _words(rf"failed to (execute|open) '|quota exceeded|{_TRANSFER.pattern}")
_MISSING_FILE = _words(r"no such file|permission denied|is a directory")
_BAD_IMAGE = _words(r"(open|find|pull|read) (the )?image|image .{0,200}(not found|not exist|no such file)")
_EXECUTE_SIDE = _words(r"^error from|condor_starter|\bstart(er|d)\b")
_RESCHEDULING = _words(r"Rescheduling self-checkpoint job")

_WORDINGS = (
    (_POLICY, Cause.POLICY),
    (_COMMAND, Cause.USER),
    (_RESCHEDULING, Cause.POOL),
    (_BROKEN_HOST, Cause.HOST),
    (_BROKEN_LINK, Cause.NETWORK),
    (_OVERUSE, Cause.JOB),
    (_OWN_FILES, Cause.JOB),
    (_EXECUTE_SIDE, Cause.HOST),
    (_MISSING_FILE, Cause.JOB),
)
# Without codes: whose word counts first, and what its event means if the wording tells nothing.
_WITHOUT_CODES = {
    events.Held.number: None,
    events.ExecutableError.number: Cause.JOB,
    events.RemoteError.number: Cause.HOST,
    events.ReconnectFailed.number: Cause.NETWORK,
    events.ShadowException.number: None,
    events.Evicted.number: Cause.POOL,
}
# HTCondor itself takes a starter's error with no code for the starter's failure (1007), whatever it says.
_NEEDS_NO_WORDING = frozenset(
    {events.ExecutableError.number, events.RemoteError.number, events.ReconnectFailed.number}
)


def weigh(accounts: Sequence[Account]) -> tuple[Cause, Account]:
    """The cause of an ending, and the reason and codes to show for it."""
    code = decisive_code(accounts)
    if code is not None:
        told = _summed_up([account for account in accounts if account.code in (code, None)])
        return cause_of(told.code, told.subcode, told.reason, Cause.UNKNOWN), told
    told = _summed_up(accounts)
    if accounts[-1].event == events.Aborted.number:
        return _cause_of_removal(accounts[-1].reason), told
    for number, implied in _WITHOUT_CODES.items():
        for account in (account for account in reversed(accounts) if account.event == number):
            if account.code == SHADOW_EXCEPTION_VACATE:
                implied = None
            plain = number in _NEEDS_NO_WORDING or account.code in _VAGUE_CODES
            if cause := (None if plain else _by_wording(account.reason)) or implied:
                return cause, told
    return Cause.UNKNOWN, told


def _cause_of_removal(reason: str | None) -> Cause:
    """A policy always gives a reason. A command need not, and if it does the schedd adds the user's name."""
    is_command = not reason or _says(reason[-_LONGEST_REASON:], _COMMAND)
    return Cause.USER if is_command and not _says(reason, _POLICY) else Cause.POLICY


def decisive_code(accounts: Sequence[Account]) -> int | None:
    telling = (a.code for a in accounts if a.code in _CAUSE_OF_CODE and a.code not in _VAGUE_CODES)
    return next(telling, None)


def _summed_up(accounts: Sequence[Account]) -> Account:
    """Later events of one ending are better worded, but one that says nothing erases nothing."""
    coded = next((account for account in reversed(accounts) if account.code), accounts[-1])
    reason = next((account.reason for account in reversed(accounts) if account.reason), None)
    return Account(coded.event, accounts[0].time, coded.code, coded.subcode if coded.code else None, reason)


def cause_of(code: int | None, subcode: int | None, reason: str | None, otherwise: Cause) -> Cause:
    cause = _CAUSE_OF_CODE.get(code or 0)
    if cause is None:
        return _by_wording(reason) or otherwise
    if code == COMMANDED_HOLD:
        return Cause.LEDGER if subcode == LEDGER_HOLD_SUBCODE else cause
    if code in HOLD_POLICY_CODES or code == _SUBMIT_HOST_HOOK_FAILED:
        return cause
    if subcode is not None and subcode <= TRY_ELSEWHERE:
        return Cause.HOST
    return _narrowed(code, subcode, reason) or cause


def _narrowed(code: int | None, subcode: int | None, reason: str | None) -> Cause | None:
    """The cause, for a code that stands for several."""
    if code in _ON_EXECUTE_HOST:
        # A failed transfer has one code, whether the job's file is missing or the host's disk is full.
        has_errno = code is not None and code <= INPUT_TRANSFER_FAILED
        if (has_errno and subcode in _HOST_ERRNOS) or _says(reason, _BROKEN_HOST):
            return None if _says(reason, _AT_ACCESS_POINT) else Cause.HOST
        return Cause.NETWORK if _says(reason, _BROKEN_LINK) else None
    if code == EXECUTE_HOST_HOLD:
        # Many hosts enforce a job's requests by their own policy, where others give code 34.
        if subcode not in _OVERUSE_SUBCODES and _says(reason, _BROKEN_HOST):
            return Cause.HOST
        return Cause.JOB if subcode in _OVERUSE_SUBCODES or _says(reason, _OVERUSE) else None
    if code == _CONTAINER_TEST_FAILED and _says(reason, _BAD_IMAGE):
        return Cause.JOB
    if code == _JOB_NOT_STARTED and subcode == _BAD_CATALOG_NAME:
        return Cause.POOL
    return _cause_of_removal(reason) if code == JOB_REMOVED else None


def _by_wording(reason: str | None) -> Cause | None:
    if not reason:
        return None
    cause = next((cause for words, cause in _WORDINGS if _says(reason, words)), None)
    return Cause.JOB if cause is Cause.HOST and _says(reason, _AT_ACCESS_POINT) else cause


def _says(reason: str | None, words: re.Pattern[str]) -> bool:
    return reason is not None and words.search(reason, 0, _LONGEST_REASON) is not None


def names_an_expression(told: Account) -> bool:
    return _says(told.reason, _EXPRESSION)


def is_rescheduling(told: Account) -> bool:
    """A schedd before 24.3 puts no code in its eviction event, and a DAG's nodes log has no other."""
    return told.code == REQUEUED_AFTER_CHECKPOINT or (not told.code and _says(told.reason, _RESCHEDULING))


def is_failed_upload(told: Account) -> bool:
    if told.code in (*TRANSFER_CODES, _OUTPUT_TOO_LARGE):
        return True
    return told.subcode == -1 if told.code == CHECKPOINT_FAILED else _says(told.reason, _TRANSFER)


def is_limit_of_host(told: Account) -> bool:
    """Whether the execute host stopped a job that was running, for its size or by its policy."""
    return told.code in (OUT_OF_RESOURCES, EXECUTE_HOST_HOLD) or _says(told.reason, _OVERUSE)


_FROM_SLOT = _words(r"STARTER at \S+ failed to send")
_TO_SLOT = _words(r"SHADOW at \S+ failed to send")


def transfer_code(code: int | None, message: str | None, executed: bool | None) -> int | None:
    """A starter's 12 and 13 mean "download" and "upload", by either side. Elsewhere they mean out and in."""
    if code not in TRANSFER_CODES:
        return code
    is_output = code == INPUT_TRANSFER_FAILED if executed is None else executed
    return transfer_code_by_wording(code, message) or TRANSFER_CODES[not is_output]


def transfer_code_by_wording(code: int | None, message: str | None) -> int | None:
    """Old versions pass the starter's code on to the hold as well. Its message tells who was sending."""
    if code not in TRANSFER_CODES or _says(message, _FROM_SLOT) == _says(message, _TO_SLOT):
        return None
    return OUTPUT_TRANSFER_FAILED if _says(message, _FROM_SLOT) else INPUT_TRANSFER_FAILED
