"""Who is blamed for each of HTCondor's codes."""

import pytest

from condor_ledger.events.codes import hold_code_words
from condor_ledger.record.causes import cause_of
from condor_ledger.record.model import Cause


def test_exactly_the_known_codes_have_a_cause_but_for_faults_of_the_submit_side():
    known = {code for code in range(1100) if hold_code_words(code, None)}
    judged = {code for code in range(1100) if cause_of(code, 0, None, Cause.UNKNOWN) is not Cause.UNKNOWN}
    assert known ^ judged == {2, 24, 38, 39, 48, 1002}


@pytest.mark.parametrize(
    ("code", "cause"),
    [(20, "job"), (23, "host"), (18, "network"), (1025, "pool"), (1029, "pool"), (1031, "host")],
)
def test_a_host_is_blamed_only_for_its_own_faults(code, cause):
    assert cause_of(code, 0, None, Cause.UNKNOWN) == cause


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
