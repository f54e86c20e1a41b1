"""Ads written by hand, with dates that count from the same start as `JobLog`'s."""

from tests.events.history_text import quoted
from tests.support.logtext import T0

_DATES = (
    *("QDate", "JobCurrentStartDate", "JobCurrentStartExecutingDate", "EpochWriteDate", "CompletionDate"),
    *("EnteredCurrentStatus", "LastVacateTime", "JobLastCheckpointTime", "LastSuspensionTime"),
)


def _ad(banner, start, schedd, attributes):
    usual = {"ClusterId": 1, "ProcId": 0, "Owner": "alice", "Cmd": "job.sh", "JobUniverse": 5, "QDate": 0}
    ad = usual | {"GlobalJobId": f"{schedd}#1.0#{start}"} | attributes
    ad = {name: value + start if name in _DATES else value for name, value in ad.items() if value is not None}
    lines = (f"{name} = {quoted(value) if isinstance(value, str) else value}\n" for name, value in ad.items())
    return "".join(lines) + banner.format(**ad) + "\n"


def _attempt(number, started):
    dates = {"JobCurrentStartDate": started - 1, "JobCurrentStartExecutingDate": started}
    return {"NumJobMatches": number, "NumJobStarts": number, "ExitBySignal": False, **dates}


def epoch(number, started, ended, host="wn1", *, start=T0, schedd="ap.example.org", **attributes):
    own = {"JobStatus": 2, "RemoteHost": f"slot1_1@{host}", **attributes, "EpochWriteDate": ended}
    banner = '*** EPOCH ClusterId={ClusterId} ProcId=0 RunInstanceId=0 Owner="{Owner}"'
    return _ad(banner, start, schedd, _attempt(number, started) | own)


def evicted(number, started, ended, host="wn1", code=1005, **attributes):
    return epoch(number, started, ended, host, VacateReasonCode=code, LastVacateTime=ended, **attributes)


def exited(number, started, ended, host="wn1", code=0, **attributes):
    return epoch(number, started, ended, host, **{"ExitCode": code, "NumJobCompletions": 1, **attributes})


def final(number, started, ended, host="wn1", *, start=T0, schedd="ap.example.org", **attributes):
    own = {"JobStatus": 4, "LastJobStatus": 2, "LastRemoteHost": f"slot1_1@{host}", "ExitCode": 0}
    own |= {"CompletionDate": ended, "EnteredCurrentStatus": ended, "NumJobCompletions": 1}
    own |= {"LastRemoteWallClockTime": ended - started + 1, "RemoteWallClockTime": ended - started + 1}
    banner = '*** Offset = 0 ClusterId = {ClusterId} ProcId = 0 Owner = "{Owner}" CompletionDate = 0'
    return _ad(banner, start, schedd, _attempt(number, started) | own | attributes)


def write(path, *ads):
    path.write_text("".join(ads))
    return path
