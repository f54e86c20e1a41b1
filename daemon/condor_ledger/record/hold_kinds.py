"""A word for what a hold is about, from a list short enough to label a metric."""

from condor_ledger.record.fold.causes import COMMANDED_HOLD, LEDGER_HOLD_SUBCODE, transfer_code_by_wording

_BY_SUBCODE = {
    (COMMANDED_HOLD, LEDGER_HOLD_SUBCODE): "ledger",
    (21, 102): "memory",
    (21, 104): "disk",
    (34, 0): "memory",  # before it had subcodes, this code was for memory alone
    (34, 102): "memory",
    (34, 104): "disk",
}
_CODES = {
    "command": (COMMANDED_HOLD,),
    "submitted": (15, 16),
    "input": (8, 10, 13, 32),
    "output": (7, 9, 12, 33, 36),
    "start": (6, 14, 19, 22, 23, 35, 43, 45, 48),
    "time_limit": (46, 47),
    "job_policy": (3, 5),
    "pool_policy": (21, 26, 27),
}
_BY_CODE = {code: kind for kind, codes in _CODES.items() for code in codes}
HOLD_KINDS = (*dict.fromkeys(_BY_SUBCODE.values()), *_CODES, "other", "unknown")


def hold_kind(code: int | None, subcode: int | None, reason: str | None) -> str:
    if not code:
        return "unknown"
    code = transfer_code_by_wording(code, reason) or code
    return _BY_SUBCODE.get((code, subcode or 0)) or _BY_CODE.get(code, "other")
