"""Who is blamed for each of HTCondor's codes."""

import pytest

from condor_ledger.events.codes import hold_code_words
from condor_ledger.record.fold.causes import cause_of
from condor_ledger.record.model import Cause
from condor_ledger.reports.wording import code_words
from tests.support.logtext import JobLog
from tests.support.record import job_from

# HTCondor's condor_holdcodes.h, each code by what the places that set it mean. 1002 needs its wording.
BLAMED = {
    "user": "1 15 16 1004 1022 1023",
    "policy": "3 5 21 26 27 46 47 1000 1001",
    "job": "4 6 7 8 9 10 12 13 14 17 20 22 25 32 33 34 35 36 37 43 44 49",
    "host": "2 19 23 28 29 30 31 41 42 45 1003 1006 1007 1012 1020 1021 1024 1031 1036",
    "network": "11 18 40 1008",
    "pool": "24 38 39 48 1005 1009 1010 1011 1013 1014 1015 1016 1017 1018 1019 1025 1026 1027 1028 1029 "
    "1030 1032 1033 1034 1035 1037",
    "unknown": "1002",
}


def running():
    return JobLog().submit().execute(10)


def ending(events):
    (attempt,) = job_from(events).attempts
    return attempt.outcome, attempt.cause, attempt.reason_code


def test_every_code_of_htcondors_table_has_words_and_its_cause():
    blamed = {int(code): cause for cause, codes in BLAMED.items() for code in codes.split()}
    assert sorted(blamed) == [*range(1, 50), *range(1000, 1038)]
    assert [code for code in range(1100) if hold_code_words(code, None)] == sorted(blamed)
    assert {code: ending(running().evicted(20, code))[1] for code in blamed} == blamed


AT_EP = "Transfer output files failure at execution point slot1@wn1 while sending files to access point ap"
AT_AP = "Transfer output files failure at access point ap while receiving files from execution point wn1"


@pytest.mark.parametrize(
    ("code", "subcode", "reason", "cause"),
    [
        (13, -1000, "no such file", "host"),
        (12, -1004, "", "host"),
        (21, -1001, "not here", "host"),
        (13, -999, "", "job"),
        (1, -1000, "a subcode of the user's choosing", "user"),
        (3, -1000, "a subcode of the user's choosing", "policy"),
        (48, -1000, "the submit host's own hook", "pool"),
        (1007, 0, "stat failed on /execute: No such file or directory", "host"),
        (12, 28, AT_EP, "host"),
        (12, 28, f"{AT_AP}. Details: No space left on device", "job"),
        (13, 0, "Details: Connection timed out", "network"),
        (6, 12, "Failed to execute 'a'", "host"),
        (14, 5, "Cannot access initial working directory: Input/output error", "job"),
        (34, 102, "connection refused", "job"),
        (21, 102, "over", "job"),
        (21, 103, "runtime exceeded maximum", "policy"),
        (21, 0, "The worker node is out of memory", "host"),
        (35, 0, "Cannot connect to the Docker daemon", "host"),
        (45, 0, "Singularity test failed: could not open image /x.sif", "job"),
        (1023, 0, "DAG Abort: DAG is exiting and writing rescue file. (by user alice)", "policy"),
    ],
)
def test_a_code_that_stands_for_several_causes(code, subcode, reason, cause):
    assert cause_of(code, subcode, reason, Cause.UNKNOWN) == cause


def starter(message, code=None, log=None):
    codes = f"\n\tCode {code} Subcode 0" if code else ""
    return (log or running()).starter_error(20, message=message + codes)


PERIODIC = "The job attribute PeriodicHold expression 'NumJobStarts > 3' evaluated to TRUE"
MOVING = "Error from slot1@wn1: Rescheduling self-checkpoint job after checkpoint upload because ..."


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (starter("stat failed: No such file or directory").evicted(20, 1007), ("error", "host", 1007)),
        (starter("stat failed: No such file or directory").evicted(20), ("error", "host", None)),
        (running().evicted(20, reason="Error from slot1@wn1: Permission denied"), ("evicted", "host", None)),
        (starter("killed").evicted(20, 1013), ("error", "pool", 1013)),
        (starter("broken").evicted(20, 1007).held(25), ("error", "host", 1007)),
        (starter("broken").evicted(20).held(21, 3, PERIODIC), ("error", "host", None)),
        (starter("broken").evicted(20, 1007).aborted(21), ("error", "host", 1007)),
        (running().evicted(20, 1019).held(21), ("evicted", "pool", 1019)),
        (running().evicted(20, 1019).aborted(21), ("evicted", "pool", 1019)),
        (running().evicted(20).held(30, 3, PERIODIC), ("evicted", "pool", None)),
        (running().evicted(20).held(20, 3, PERIODIC), ("held", "policy", 3)),
        (running().evicted(20, 1009).held(25), ("held", "user", 1)),
        (running().evicted(20, 1009, "Claim deactivated").aborted(25), ("removed", "user", 1009)),
        (running().evicted(20).aborted(20, "Over the wall time"), ("removed", "policy", None)),
        (running().evicted(20, 1023).aborted(20, "Over the wall time"), ("removed", "policy", 1023)),
        (running().evicted(20, 1023).aborted(20, "Wrong input (by user bob)"), ("removed", "user", 1023)),
        (running().evicted(20).aborted(20, "Why " * 900 + "(by user bob)"), ("removed", "user", None)),
        (running().evicted(20, 1, subcode=19618).held(20, subcode=19618), ("held", "ledger", 1)),
        (running().evicted(20, 1002, "Connection reset"), ("evicted", "network", 1002)),
        (running().evicted(20, 1099, "a code of the future"), ("evicted", "pool", 1099)),
        (running().reconnect_failed(20).evicted(20, 1008), ("disconnected", "network", 1008)),
        # Whichever side failed, an error before the start is in the input, and one after it in the output.
        (starter("failed", 12, JobLog().submit()).evicted(20), ("error", "job", 13)),
        (starter("failed", 13, JobLog().submit()).evicted(20), ("error", "job", 13)),
        (starter("failed", 13).evicted(20), ("error", "job", 12)),
        (starter("failed", 13).evicted(20, 12).held(20, 12, "no file"), ("held", "job", 12)),
        (starter("moving", 1025), ("rescheduled", "pool", 1025)),
        (starter("moving", 1025).evicted(20, 1025).held(21), ("rescheduled", "pool", 1025)),
        (running().evicted(20, reason=MOVING), ("rescheduled", "pool", None)),
        (running().shadow_exception(20, MOVING), ("rescheduled", "pool", None)),
    ],
)
def test_all_events_of_an_ending_are_weighed(events, expected):
    assert ending(events) == expected


@pytest.mark.parametrize(
    ("reason", "cause"),
    [
        ("disk usage exceeded request_disk", "job"),
        ("Memory limit of 512 MB passed", "job"),
        ("This job needs too much memory", "job"),
        ("Jobs may run for 2 hours here", "policy"),
    ],
)
def test_a_job_that_outgrows_its_slot_is_the_cause_whoever_enforces_the_limit(reason, cause):
    assert cause_of(21, 0, f"Error from slot1@wn1: {reason}", Cause.UNKNOWN) == cause


def test_an_old_versions_hold_code_is_worded_by_who_was_sending():
    reason = "Error from slot1@wn1: STARTER at 192.0.2.7 failed to send file(s) to <192.0.2.1:9618>"
    assert code_words(13, 2, reason).startswith("output transfer failed")
    assert code_words(13, 2, "Transfer input files failure").startswith("input transfer failed")
