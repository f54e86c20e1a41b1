"""A rule with no clock tells the job's owner in words what made its `where` true."""

import pytest

from condor_ledger.rules.engine import Engine
from condor_ledger.rules.rule import Rule
from condor_ledger.rules.settings import RuleSettings
from condor_ledger.rules.work import Speeds
from tests.support.logtext import T0, JobLog
from tests.support.record import job_from

AD = {
    "Owner": "alice",
    "TIER": "Low",
    "Note": 'say "a\\b"\nnow é',
    "Flag": True,
    "Size": 7,
    "Due": T0 + 100,
    "QDate": T0,
    "RequestMemory": 2048,
    "MemoryUsage": 5000,
    "KFlops": None,
    "Absent": None,
}


def sentence(where, log):
    engine = Engine([Rule(RuleSettings("r", "notify", where=where))], Speeds(None))
    (decision,) = engine.assess(job_from(log), T0 + 220, AD).due
    return decision.explanation.removeprefix("r: ")


@pytest.mark.parametrize(
    ("where", "words"),
    [
        ("LedgerAttempts >= 3", "the job has been started 3 times"),
        ("LedgerAttempts - LedgerStarts > 0", "the job has failed to start once"),
        (
            "LedgerStarts > 1 && LedgerCheckpoints == 0",
            "the job has begun to run twice and has never taken a checkpoint",
        ),
        ('LedgerHolds > 5 || (TIER == "Low" && !Flag) || Size > 2 * 3', "the job's Size is 7 (more than 6)"),
        (
            'TIER =!= "Critical" && LedgerAttemptSeconds > 60',
            'the job\'s TIER is "Low" and it has run 2m 0s without a restart',
        ),
        ("MemoryUsage > 2 * RequestMemory", "the job uses 5000 MB of memory and asks for 2048 MB of memory"),
        ("time() - QDate > 60 && JobStatus == 2", "the job was submitted 3m 40s ago and is running"),
        ("time() > MY.Due", "the job's Due was 2m 0s ago"),
        ("KFlops < 9", "the job's machine's KFlops is 7 (less than 9)"),
        ('regexp("^wn", TARGET.Machine) && Owner == "alice"', "the job is on wn2 and belongs to alice"),
        ("Absent is undefined /* || */ && Flag", "the job's Absent is not set and its Flag is true"),
        ("(Absent ?: 1) > 0 || Size > 9", "the job's Absent is not set"),
        ("LedgerHostChanged ? true : false", "the job has moved to another host"),
        ("size(Note) > 0", 'the job\'s Note is "say "a\\b" now é"'),
        ("true", "the rule applies to the job"),
        ("time() > 0", "the rule applies to the job at this time"),
    ],
)
def test_the_words_for_a_running_job(where, words):
    log = JobLog().submit().starter_error(5, "wn9", "broken").evicted(5, code=1007)
    assert sentence(where, log.execute(10).evicted(20).execute(100, "wn2", KFlops=7)) == words


def test_the_words_for_a_held_job():
    log = JobLog().submit().held(100, 13, "no input")
    where = 'HoldReasonCode == 13 && regexp("input", HoldReason) && time() - EnteredCurrentStatus > 60'
    assert sentence(where, log) == (
        'the job is held with code 13, is held for the reason "no input" and has been held for 2m 0s'
    )
