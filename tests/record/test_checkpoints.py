import pytest

from condor_ledger.record.history import history_of
from condor_ledger.record.observations import Observed
from condor_ledger.record.segments import Chain, EventChunk
from tests.support.logtext import T0, JobLog
from tests.support.record import events_of, job_from


def running():
    return JobLog().submit().execute(10)


def uploaded(at=100):
    return running().output_started(at - 1).output_finished(at)


@pytest.mark.parametrize(
    ("events", "times"),
    [
        (uploaded(), [100]),
        (uploaded().evicted(101), [100]),
        (uploaded().evicted(101).held(101), [100]),
        (uploaded().aborted(101), []),
        (uploaded().evicted(101).aborted(120), []),
        (uploaded().evicted(101, code=1023).aborted(101), []),
        (uploaded().evicted(101, code=1023), []),
        (uploaded().evicted(101, code=1023).aborted(200), []),  # a busy schedd
        (uploaded().evicted(114, code=1023).aborted(114), [100]),
        (uploaded().terminated(101), []),
        (uploaded().image_size(219).terminated(220), []),  # a busy schedd
        (uploaded().image_size(110).terminated(130), [100]),
        (uploaded().disconnected(105).reconnected(110).terminated(130), [100]),  # it logs no more transfers
        (uploaded().terminated(3600), [100]),
        (uploaded().disconnected(100).reconnect_failed(900), []),
        (uploaded().disconnected(130).reconnect_failed(900), [100]),
        (uploaded().held(101, 47, "too long"), [100]),
        (uploaded().held(101, 26, "site policy"), [100]),
        (uploaded().starter_error(101, message="too big\n\tCode 34 Subcode 102").evicted(101), [100]),
        (uploaded().shadow_exception(101).held(101, 21, "not here"), [100]),
        (uploaded().shadow_exception(130), [100]),
        (uploaded().starter_error(110, message="no file\n\tCode 13 Subcode 2").evicted(110), []),
        (uploaded().shadow_exception(130).held(130, 12, "no file"), []),
        (uploaded().starter_error(130, message="wrong exit\n\tCode 36 Subcode 256"), [100]),
        (uploaded().starter_error(100, message="moving\n\tCode 1025 Subcode 0").evicted(100, 1025), [100]),
        (uploaded().requeued(101), []),
        (uploaded().shadow_exception(101), []),
        (uploaded().starter_error(101).evicted(101), []),
        (uploaded().held(101, 3, "on exit"), []),
        (uploaded().output_finished(110).terminated(111), [100]),
        (uploaded().output_started(110).starter_error(111), [100]),
        (running().checkpointed(100).checkpointed(110), [100, 110]),
        (running().evicted(100, checkpointed=True), [100]),
        (running().evicted(100, code=1025), [100]),
        (uploaded().evicted(101, code=1025), [100]),
        (running().checkpointed(100).evicted(101, checkpointed=True), [100]),
        (uploaded().ad(100, 40, CheckpointNumber=0), [100]),
        (uploaded().ad(100, 40, CheckpointNumber=0).held(110, 3, "periodic"), [100]),
        (uploaded().held(110, 3, "periodic").ad(110, 12, CheckpointNumber=0), [100]),
        (uploaded().image_size(900).ad(900, 6, CheckpointNumber=0), [100]),
        (uploaded().output_finished(110).ad(110, 40, CheckpointNumber=0).terminated(110), [100]),
        (running().ad(99, 6, CheckpointNumber=0).output_finished(100), [99]),
        (
            running()
            .ad(50, 6, CheckpointNumber=0)
            .ad(60, 6, CheckpointNumber=0)
            .ad(70, 6, CheckpointNumber=3),
            [50, 70],
        ),
        (JobLog().execute(10).ad(10, 1, CheckpointNumber=7).ad(70, 6, CheckpointNumber=8), [70]),
    ],
)
def test_checkpoints_of_the_first_attempt(events, times):
    assert [point.taken_at - T0 for point in job_from(events).attempts[0].checkpoints] == times


def test_a_number_that_shows_only_in_the_next_attempt_belongs_to_the_one_that_ran():
    job = job_from(uploaded().evicted(101).input_started(200).ad(200, 40, CheckpointNumber=0))
    assert [len(attempt.checkpoints) for attempt in job.attempts] == [1, 0]


@pytest.mark.parametrize("fetched_at", [5, 150, 400])
@pytest.mark.parametrize(
    ("ad", "kept"),
    [
        ({"WantFTOnCheckpoint": None, "WantCheckpointSignal": None}, 0),
        ({"WantFTOnCheckpoint": False, "WantCheckpointSignal": None}, 0),
        ({"WantFTOnCheckpoint": True, "WantCheckpointSignal": None}, 90),
        ({"WantFTOnCheckpoint": None, "WantCheckpointSignal": True}, 90),
        ({"Owner": "alice"}, 90),  # nobody asked
    ],
)
def test_a_job_whose_ad_says_that_it_takes_no_checkpoints_gets_none(ad, kept, fetched_at):
    logged = EventChunk(Chain("log", "alice", True), 0, events_of(uploaded().evicted(100).execute(300)))
    seen = Observed(1, 0, 0, T0 + fetched_at, queued_at=T0, attributes=ad)
    (job,) = history_of([logged, EventChunk(Chain("queue:ap", "condor", True), 0, [seen])]).jobs
    assert job.attempts[0].kept_seconds == kept
