from contextlib import closing

import pytest

from condor_ledger.reports.filters import Filters
from condor_ledger.reports.lists import list_jobs
from condor_ledger.reports.story import read_stories
from condor_ledger.store.reader import open_for_queries
from condor_ledger.web.pages.timeline import (
    Axis,
    read_suspensions,
    ticks_of,
    timeline_by_attempt,
    timeline_by_host,
)
from tests.support.ledger import ledger
from tests.support.logtext import T0, JobLog

DAY = 86400


def eventful():
    log = JobLog("1.0").submit().input_started(10).input_finished(20).execute(20).checkpointed(60)
    log.suspended(70).unsuspended(80).evicted(100).held(100).released(120).shadow_exception(130)
    return log.execute(140, "wn2").terminated(200)


def looping():
    log = JobLog("2.0").submit()
    for number in range(2000):
        log.execute(60 * number + 10, f"wn{number % 40}").evicted(60 * number + 20)
    return log


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """Each job's story and suspensions."""
    logs = [
        eventful(),
        looping(),
        JobLog("3.0").submit().execute(7 * DAY).terminated(7 * DAY + 5),
        JobLog("4.0").submit().held(5),
        JobLog("5.0").image_size(10).evicted(50),
        JobLog("6.0").submit().execute(5).checkpointed(20).image_size(50),
    ]
    directory = tmp_path_factory.mktemp("timeline")
    (directory / "jobs.log").write_text("".join(log.text for log in logs))
    ledger("import", directory / "jobs.log", "--db", directory / "ledger.db")
    with closing(open_for_queries(directory / "ledger.db")) as record:
        stories = list(read_stories(record, list(list_jobs(record, Filters()))))
        return {story.job.job_id: (story, read_suspensions(record, story.job.job_key)) for story in stories}


def whole(job, now=None):
    return timeline_by_attempt(*job, now, range(len(job[0].attempts)))


def spans(lane):
    return {bar.span.kind: (bar.span.begin - T0, bar.span.end - T0) for bar in lane.bars}


def marks(lane):
    return [(mark.moment.kind, mark.moment.at - T0) for mark in lane.marks]


def test_each_attempt_has_a_lane_with_the_wait_before_it(jobs):
    first, second, third = whole(jobs["1.0"]).lanes
    assert spans(first) == {
        "waiting": (0, 10),
        "transfer": (10, 20),
        "kept": (20, 60),
        "lost": (60, 100),
        "suspended": (70, 80),
    }
    assert marks(first) == [("checkpoint", 60)]
    assert spans(second) == {"waiting": (100, 130), "held": (100, 120), "transfer": (130, 130)}
    assert marks(second) == [("no-start", 130)]
    assert spans(third) == {"waiting": (130, 140), "kept": (140, 200)}
    assert (third.bars[-1].left, third.bars[-1].width) == (70, 30)


def test_a_short_attempt_after_a_long_wait_gets_most_of_the_axis(jobs):
    timeline = whole(jobs["3.0"])
    assert timeline.axis.cuts == [(T0, T0 + 7 * DAY)]
    assert timeline.lanes[0].bars[-1].width == pytest.approx(70)


def test_a_hold_lasts_until_now_only_while_the_job_is_followed(jobs):
    assert spans(whole(jobs["4.0"], T0 + 500).lanes[0]) == {"waiting": (0, 500), "held": (5, 500)}
    assert spans(whole(jobs["4.0"]).lanes[0]) == {"waiting": (0, 5), "held": (5, 5)}


def test_time_with_no_known_start_is_neither_kept_nor_lost(jobs):
    assert spans(whole(jobs["5.0"]).lanes[0]) == {"unknown": (10, 50)}


def test_a_running_attempt_has_lost_nothing_yet(jobs):
    assert spans(whole(jobs["6.0"]).lanes[0]) == {"waiting": (0, 5), "kept": (5, 20), "unsaved": (20, 50)}


def test_thousands_of_attempts_fit_a_few_lanes_and_none_is_dropped(jobs):
    timeline = timeline_by_host(*jobs["2.0"])
    bars = [bar for lane in timeline.lanes for bar in lane.bars]
    assert [len(lane.attempts) for lane in timeline.lanes] == [50] * 12 + [1400]
    assert len(bars) < 1000
    assert all(bar.left >= 0 and bar.width > 0.39 and bar.left + bar.width < 100.01 for bar in bars)
    assert timeline.axis.cuts == []


@pytest.mark.parametrize("seconds", [0, 1, 7, 59, 3600, DAY, 5 * DAY, 400 * DAY])
def test_an_axis_of_any_length_has_a_few_distinct_labels(seconds):
    ticks = ticks_of(Axis(T0, T0 + seconds, [(T0, T0 + seconds)]))
    assert 2 <= len({(tick.time, tick.day) for tick in ticks}) == len(ticks) <= 7
    assert all(0 <= tick.left <= 100 for tick in ticks)
