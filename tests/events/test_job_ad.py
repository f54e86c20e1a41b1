from condor_ledger.events.job_ad import read_attributes, split_job_attributes
from tests.events.reading import only_event, record


def test_an_ending_s_usage_is_not_the_job_s():
    own = {"RemoteHost": "slot1@wn", "RequestWalltime": 9, "NetworkUsage": 1, "MachineAttrCpus0": 1}
    table = {"Cpus": 1, "RequestCpus": 1, "GPUs": 0, "TimeExecuteUsage": 3, "Fpga": 1, "RequestFpga": 1}
    assert split_job_attributes({**own, **table, "ReturnValue": 0, "TriggerEventTypeNumber": 5}) == (5, own)


def test_a_name_is_dropped_only_under_the_trigger_that_has_it():
    assert split_job_attributes({"HoldReason": "x", "TriggerEventTypeNumber": 12}) == (12, {})
    assert split_job_attributes({"HoldReason": "x", "TriggerEventTypeNumber": 13}) == (
        13,
        {"HoldReason": "x"},
    )


def test_event_time_supplies_the_milliseconds():
    log = record(28, 'Job ad information event triggered.\nEventTime = "2024-03-05T10:00:00.416"')
    assert only_event(log).millis == 416


def test_a_string_may_run_over_lines():
    assert read_attributes('A = "one\nB = 2\nthree"\nstray\nC = 3') == (
        {"A": "one\nB = 2\nthree", "C": 3},
        ("stray",),
    )
