import json

import pytest

from tests.support.logtext import JobLog
from tests.support.paths import RECORDINGS
from tests.web.test_pages import words

pytestmark = pytest.mark.slow


def test_the_routes_group_and_filter_by_result(start_daemon):
    daemon = start_daemon(RECORDINGS / "cases" / "every-job-fails.log")
    [row] = json.loads(daemon.get("/api/v1/reports/waste?by=result&result=failed")[1])
    assert (row["result"], row["lost_core_hours"], row["at_least"]) == ("failed", 16, False)
    assert "failed 4 0 16 100%" in words(daemon, "/reports/waste?by=result")
    for name in ("waste", "hosts", "preemption", "claims"):
        assert daemon.get(f"/api/v1/reports/{name}?result=succeeded") == (200, "[]")


def test_pages_say_at_least_of_a_total_with_a_lower_bound(tmp_path, start_daemon):
    log = JobLog().submit().execute(0, Cpus=1).image_size(3600).execute(7200, Cpus=2).terminated(14400)
    daemon = start_daemon(log.write(tmp_path / "job.log"))
    page = words(daemon, "/reports/waste?by=outcome")
    assert "vanished 1 0 at least 1 100% completed 1 4 0 0% All 2 at least 4 at least 1 20%" in page
    assert "At least 4 kept and at least 1 lost" in words(daemon, "/")
