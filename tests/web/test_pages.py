"""What the pages say, where no browser is needed to tell."""

import re
import shutil

import pytest

from tests.support.http import ask
from tests.support.logtext import JobLog
from tests.support.paths import RECORDINGS
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow


def words(daemon, path, status=200):
    answer = ask(daemon, path)
    assert (answer.status, answer.headers["Content-Type"]) == (status, "text/html; charset=utf-8"), path
    return " ".join(re.sub("<[^>]*>", " ", answer.text).split())


def test_an_empty_record_says_what_to_do(tmp_path, start_daemon):
    daemon = start_daemon(tmp_path)
    assert "No log has been read yet" in words(daemon, "/")
    assert "No job is recorded yet" in words(daemon, "/jobs")
    assert "No rule has fired yet" in words(daemon, "/actions")
    for report in ("waste", "hosts", "preemption", "claims"):
        assert "Look at the whole record" in words(daemon, f"/reports/{report}")
    for path in ("/jobs/1.0", "/jobs/1", "/hosts/wn1", "/owners/alice", "/search?q=%00%ff"):
        assert "is not in the record" in words(daemon, path, 404)


def test_mistakes_in_the_address_are_explained(tmp_path, start_daemon):
    daemon = start_daemon(JobLog().submit().execute(1).write(tmp_path / "job.log"))
    assert "names no job" in words(daemon, "/jobs/twelve", 400)
    assert "must be a whole number" in words(daemon, "/jobs/1.0?attempt=last", 400)
    assert "is not a time" in words(daemon, "/?since=soon", 400)
    assert "no parameter" in words(daemon, "/hosts/wn1?ownr=alice", 400)
    assert "cannot be grouped" in words(daemon, "/reports/hosts?by=day", 400)
    assert "nothing at this address" in words(daemon, "/reports/gossip", 404)
    assert "Jobs with the same id" in words(daemon, "/jobs/ap%231.0%23123", 404)


def test_an_old_record_opens_on_its_own_last_week_and_names_its_black_hole(tmp_path, start_daemon):
    logs = [JobLog(f"1.{proc}", 1_600_000_000).submit().ad(0, 0, Owner=f"u{proc % 3}") for proc in range(20)]
    for log in logs:
        log.shadow_exception(5, "Error from slot1@broken: no scratch").execute(10).terminated(3610)
    (tmp_path / "jobs.log").write_text("".join(log.text for log in logs))
    overview = words(start_daemon(tmp_path), "/")
    assert "Since 2020-09-06" in overview
    assert "40 kept and 0 lost" in overview  # 20 jobs, an hour each, on 2 cores
    assert "broken black hole" in overview


@pytest.mark.parametrize("recording", ["lifecycle", "scenarios", "parallel", "restart-and-move"])
def test_every_recorded_job_has_a_lane_and_a_row_for_each_attempt(recording, tmp_path, start_daemon):
    daemon = start_daemon(shutil.copy(RECORDINGS / recording / "EventLog", tmp_path))
    jobs = daemon.rows("jobs")
    assert jobs
    for job in jobs:
        page = ask(daemon, f"/jobs/{job['job_key']}").text
        assert (
            page.count('<tr id="attempt-')
            == page.count('<span class="ordinal">') - page.count('<span class="ordinal"></span>')
            == job["attempts"]
        )
        assert "<figure" in page


def test_jobs_are_listed_from_the_highest_id_and_a_cluster_from_its_first(tmp_path, start_daemon):
    ids = [f"{cluster}.{proc}" for cluster in (9, 10) for proc in range(3)]
    (tmp_path / "jobs.log").write_text("".join(JobLog(job_id).submit().text for job_id in ids))
    daemon = start_daemon(tmp_path)
    assert re.findall(r"(\d+\.\d) unknown", words(daemon, "/jobs")) == ids[::-1]
    assert re.findall(r"(\d+\.\d) unknown", words(daemon, "/jobs/10")) == ids[3:]


def test_no_page_shows_a_failure_as_a_success(tmp_path, start_daemon):
    for case in ("every-job-fails", "post-script-fails"):
        shutil.copy(RECORDINGS / "cases" / f"{case}.log", tmp_path)
    daemon = start_daemon(tmp_path)
    jobs = ask(daemon, "/api/v1/jobs?result=failed").json
    assert len(jobs) == 7
    assert ask(daemon, "/api/v1/attempts?result=succeeded").json == []
    for path in (
        "/jobs?result=failed",
        "/jobs/1",
        "/hosts/wn1?since=",
        *(f"/jobs/{j['job_key']}" for j in jobs),
    ):
        content = ask(daemon, path).text.partition("<main")[2]
        assert 'badge bad">failed' in content, path
        assert not re.search(
            r'good">(?!ok)|rect class="kept" x="(?!0.00%" width="100)|[^n]>completed', content
        ), path
    assert "failed: SIGSEGV" in words(daemon, "/jobs")
    assert "failed, as its POST script returned 2" in words(daemon, "/hosts/wn1?since=")


def test_each_time_has_its_own_zone_and_a_total_stays_a_lower_bound(tmp_path, start_daemon):
    clocks_go_back = 1_761_440_400  # 2025-10-26 01:00 UTC
    log = (
        JobLog("1.0", clocks_go_back - 7200)
        .submit()
        .execute(0)
        .image_size(600)
        .execute(3600)
        .terminated(14400)
    )
    daemon = start_daemon(log.write(tmp_path / "job.log"), "--timezone", "UTC", env={"TZ": "Europe/London"})
    page = words(daemon, "/jobs/1.0")
    assert "on 2025-10-26 00:00:00 BST" in page
    assert "Left the queue 2025-10-26 03:00:00 GMT" in page
    assert "00:00 26 Oct, BST 01:00 01:00 GMT 02:00 03:00" in page
    assert "Run time ≥ 3h 10m Kept ≥ 3h 0m Lost ≥ 10m 0s" in page
    assert "≥ 3h 0m ≥ 10m 0s" in words(daemon, "/jobs")
    assert re.search(r"At least \S+ kept and at least \S+ lost", words(daemon, "/"))
    assert "guess" not in page
    for path in ("/", "/reports/waste?by=hour"):
        assert [hour in words(daemon, path) for hour in ("00:00 BST", "01:00 BST/GMT", "02:00 GMT")] == [
            True
        ] * 3


def test_a_guessed_year_is_marked_on_every_page_that_shows_it(tmp_path, start_daemon):
    daemon = start_daemon(shutil.copy(RECORDINGS / "cases" / "no-year.log", tmp_path))
    (attempt, *_) = daemon.rows("attempts")
    for path in (
        "/",
        "/jobs",
        f"/jobs/{attempt['job_id']}",
        f"/hosts/{attempt['host']}",
        "/reports/waste?by=day",
    ):
        assert "--year" in words(daemon, path), path


def test_an_attempts_link_outlasts_the_reading_of_an_older_log(tmp_path, start_daemon):
    logs = tmp_path / "logs"
    logs.mkdir()
    JobLog().execute(500, "later").terminated(600).write(logs / "new.log")
    daemon = start_daemon(logs, "--timezone", "UTC")
    (attempt,) = daemon.rows("attempts")
    assert "Attempt 1 of 1" in words(daemon, f"/jobs/{attempt['attempt_key']}")
    JobLog().submit().execute(5, "earlier").evicted(100).write(logs / "old.log")
    wait_until(lambda: len(daemon.rows("attempts")) == 2, "the older log to be read")
    assert re.search("Attempt 2 of 2 .* Host later Took", words(daemon, f"/jobs/{attempt['attempt_key']}"))
