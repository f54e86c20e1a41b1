import pytest

from tests.support.logtext import T0, JobLog
from tests.support.record import job_from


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
        (uploaded().aborted(101), [100]),
        (uploaded().terminated(160), []),
        (uploaded().terminated(161), [100]),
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
