import pytest

from condor_ledger.enforce.episodes import confirms, guard_for
from condor_ledger.schedd.guard import Guard
from condor_ledger.schedd.messages import QueueAd
from tests.support.logtext import T0, JobLog
from tests.support.record import job_from


def ad(status, since, **attributes):
    start_date = T0 + since if status == 2 else None
    return QueueAd(1, 0, status, T0, T0 + since, start_date, None, None, None, None, None, attributes)


def second_attempt():
    return JobLog().submit().execute(10).evicted(50).input_started(60).execute(90)


@pytest.mark.parametrize(
    ("log", "queue", "confirmed"),
    [
        (second_attempt(), ad(2, 59), True),
        (second_attempt(), ad(2, 9), False),
        (second_attempt(), ad(2, 95), False),
        (second_attempt(), ad(1, 59), False),
        (second_attempt().held(99), ad(5, 98), True),
        (second_attempt().held(99), ad(5, 195), False),
        (second_attempt().evicted(99), ad(1, 150), True),
        (second_attempt().evicted(99), ad(2, 59), False),
        (second_attempt(), ad(2, 86400), True),
        (second_attempt().held(99), ad(5, 86400), True),
    ],
)
def test_the_queue_must_show_the_same_episode(log, queue, confirmed):
    assert confirms(queue, job_from(log), T0 + 200) is confirmed


def test_the_guard_names_the_job_its_episode_and_the_values_used():
    guard = guard_for(ad(2, 59, GlobalJobId="ap#1.0#5", TIER="Low", Other=1), ["tier", "Absent"])
    assert guard.constraint() == (
        f"ClusterId == 1 && ProcId == 0 && JobStatus =?= 2 && JobCurrentStartDate =?= {T0 + 59} && "
        'GlobalJobId =?= "ap#1.0#5" && tier =?= "Low" && Absent =?= undefined'
    )


def test_the_emptiest_guard_still_names_one_job():
    assert Guard(3, 4, {}).constraint() == "ClusterId == 3 && ProcId == 4"
