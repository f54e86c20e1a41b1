import pytest

from tests.support.logtext import JobLog
from tests.support.record import job_from

KILLED = "Error from slot1@wn1: Job has gone over cgroup memory limit of 2048 megabytes."


def after_300_mb():
    """The resource tables of these logs all say 300 MB."""
    return JobLog().submit().execute(10).evicted(20).execute(30)


@pytest.mark.parametrize(
    ("events", "peak"),
    [
        (after_300_mb().image_size(35, 300).terminated(40), None),
        (after_300_mb().image_size(35, 300).image_size(36, 450), 450),
        (after_300_mb().image_size(35, 120).held(40), 120),  # some versions begin again
        (after_300_mb().evicted(35).execute(36).terminated(40), None),
        (after_300_mb().shadow_exception(40, f"{KILLED} Peak usage: 250 megabytes."), 250),
        (after_300_mb().held(40, 34, f"{KILLED} Last measured usage: 2040 megabytes."), 2040),
        (after_300_mb().held(40, 34, f"{KILLED} Peak usage: 0 megabytes."), 2048),
        (after_300_mb().held(40, 34, "Docker job has gone over memory limit of 512 Mb"), 512),
    ],
)
def test_the_peak_of_a_later_attempt(events, peak):
    assert job_from(events).attempts[-1].peak_memory_mb == peak


def test_a_peak_that_is_only_the_limit_is_marked():
    assert job_from(after_300_mb().held(40, 34, KILLED)).attempts[-1].inferred == ("peak_memory_mb",)


def test_an_ending_with_no_table_has_the_requests_of_its_job_ad_events():
    events = JobLog().submit().execute(10).ad(10, 1, RequestCpus=4, RequestMemory=2000, RequestDisk=2048)
    (attempt,) = job_from(events.held(20).ad(20, 12, RequestMemory=9000)).attempts
    assert (attempt.request_cpus, attempt.request_memory_mb, attempt.request_disk_mb) == (4, 2000, 2)


@pytest.mark.parametrize(
    ("machine", "ad", "site"),
    [
        ({}, {}, None),
        ({"GLIDEIN_Site": '"B"', "GLIDEIN_ResourceName": '"B-CE1"'}, {}, "B-CE1"),
        ({"GLIDEIN_Site": '"B"'}, {"MATCH_EXP_JOBGLIDEIN_ResourceName": "C"}, "B"),
        ({}, {"MachineAttrGLIDEIN_Site0": "D", "MachineAttrGLIDEIN_Site1": "earlier"}, "D"),
        ({}, {"MATCH_EXP_JOBGLIDEIN_ResourceName": "C"}, "C"),
        ({}, {"JOBGLIDEIN_CMSSite": "$$([GLIDEIN_CMSSite])"}, None),
        ({}, {"JOB_GLIDEIN_Site": "Unknown"}, None),
    ],
)
def test_site(machine, ad, site):
    job = job_from(JobLog().submit().execute(10, **machine).ad(10, 1, **ad).evicted(20).execute(30))
    assert [attempt.site for attempt in job.attempts] == [site, None]
