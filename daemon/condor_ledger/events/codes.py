"""HTCondor's hold and vacate codes, in words for a job's owner."""

FIRST_VACATE_CODE = 1000

_HOLD_CODES = {
    1: "held by a command",
    2: "the Globus gateway reported an error",
    3: "the job's own hold policy",
    4: "the job's credentials are invalid",
    5: "the job's policy expression is undefined",
    6: "the executable could not be started",
    7: "the standard output file could not be opened",
    8: "the standard input file could not be opened",
    9: "the standard output stream could not be opened",
    10: "the standard input stream could not be opened",
    11: "a file transfer was not acknowledged properly",
    12: "output transfer failed",
    13: "input transfer failed",
    14: "the working directory is not accessible",
    15: "submitted on hold",
    16: "waiting for input files to be spooled",
    17: "the job and the shadow have incompatible versions",
    18: "a file transfer got no valid go-ahead",
    19: "the execute host's prepare-job hook failed",
    20: "the deferred start time was missed",
    21: "the execute host's hold policy",
    22: "the job's event log could not be opened",
    23: "the user's account is not accessible",
    24: "no compatible shadow",
    25: "invalid cron settings",
    26: "the submit host's hold policy",
    27: "the submit host's policy expression is undefined",
    28: "glexec could not hand the sandbox to the user",
    29: "privilege separation could not hand the sandbox to the user",
    30: "glexec could not take the sandbox back",
    31: "privilege separation could not take the sandbox back",
    32: "input files exceed the transfer limit",
    33: "output files exceed the transfer limit",
    34: "used more resources than requested",
    35: "invalid Docker image",
    36: "checkpointing failed",
    37: "the EC2 request is wrong",
    38: "internal error in EC2 support",
    39: "misconfigured EC2 support",
    40: "no connection to EC2",
    41: "server error at EC2",
    42: "the EC2 instance may be lost",
    43: "the job's pre command failed",
    44: "the job's post command failed",
    45: "the Singularity container failed its test",
    46: "allowed job duration exceeded",
    47: "allowed execute duration exceeded",
    48: "the submit host's prepare-job hook failed",
    49: "could not switch to the requested primary group",
}

_VACATE_CODES = {
    1000: "the job's own vacate policy",
    1001: "the submit host's vacate policy",
    1002: "the shadow failed",
    1003: "the job did not start",
    1004: "vacated by a command",
    1005: "interrupted for no stated reason",
    1006: "the claim could not be activated",
    1007: "the starter failed",
    1008: "reconnecting failed",
    1009: "the claim was deactivated",
    1010: "vacated by a command to the execute host",
    1011: "preempted by the execute host's policy",
    1012: "the startd failed",
    1013: "the execute host shut down",
    1014: "the execute host is draining",
    1015: "the slot was merged for another job",
    1016: "the execute host went into hibernation",
    1017: "the claim was released",
    1018: "preempted by machine rank",
    1019: "preempted by user priority",
    1020: "the virtual machine failed",
    1021: "the container failed",
    1022: "vacated through the schedd",
    1023: "the job was removed",
    1024: "the scratch directory failed",
    1025: "requeued after a checkpoint",
    1026: "the slot refused an invalid request",
    1027: "the slot no longer matches the job",
    1028: "the slot was still cleaning up",
    1029: "the claim's work life had expired",
    1030: "the claim had been preempted",
    1031: "the slot is broken",
    1032: "the slot was not idle",
    1033: "the slot was not claimed",
    1034: "the claim was not found",
    1035: "the claim was already used",
    1036: "the slot is unhealthy",
    1037: "the execute host is moving to another schedd",
}

_SUBCODES = {
    (21, 101): "the execute host's policy, as it used more CPUs than requested",
    (21, 102): "the execute host's policy, as it used more memory than requested",
    (21, 104): "the execute host's policy, as it used more disk than requested",
    (34, 102): "used more memory than requested",
    (34, 104): "used more disk than requested",
    (1003, 1): "the job did not start: bad reply to the transfer of common files",
    (1003, 2): "the job did not start: the transfer of common files failed",
    (1003, 3): "the job did not start: common files could not be mapped",
    (1003, 4): "the job did not start: the slot could not be marked",
    (1003, 5): "the job did not start: bad reply to marking the slot",
    (1003, 6): "the job did not start: resources could not be offered",
    (1003, 7): "the job did not start: bad name for a catalog of common files",
}

# For these the subcode is an errno. Only numbers that Linux, macOS and Windows agree on are named.
_CODES_WITH_ERRNO = frozenset({6, 7, 8, 9, 10, 12, 13, 14})
_ERRNOS = {
    2: "no such file or directory",
    5: "input/output error",
    8: "not an executable format",
    13: "permission denied",
    20: "not a directory",
    21: "is a directory",
    28: "no space left on device",
    30: "read-only file system",
}


def hold_code_words(code: int | None, subcode: int | None) -> str | None:
    """What a hold or vacate code means; None when it is absent, zero or unknown."""
    if code is None:
        return None
    words = _SUBCODES.get((code, subcode or 0)) or _HOLD_CODES.get(code) or _VACATE_CODES.get(code)
    if code in _CODES_WITH_ERRNO and subcode in _ERRNOS:
        return f"{words}: {_ERRNOS[subcode]}"
    return words
