"""Requests and use on the job's page, and the pages of the two reports, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.ledger import Daemon
from tests.support.logtext import JobLog
from tests.support.paths import RECORDINGS

pytestmark = pytest.mark.slow

MARKUP = "<b id=injected>"


@pytest.fixture(scope="module")
def visit(tmp_path_factory):
    logs = tmp_path_factory.mktemp("logs")
    for cluster, name in enumerate(["idle-gpu", "peak-carried-over", "memory-kill"], 1):
        text = (RECORDINGS / "cases" / f"{name}.log").read_text()
        (logs / f"{name}.log").write_text(text.replace("(001.000.000)", f"({cluster:03}.000.000)"))
    JobLog("4.0").submit().execute(5, GLIDEIN_Site=f'"{MARKUP}"').terminated(65).write(logs / "markup.log")
    daemon = Daemon(tmp_path_factory.mktemp("pages"), logs, "--timezone", "UTC")
    try:
        daemon.start()
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 375, "height": 800})

            def visit(path):
                assert page.goto(daemon.url + path).status == 200
                assert page.evaluate("document.documentElement.scrollWidth") <= 375
                return page

            yield visit
    finally:
        daemon.close()


def test_an_idle_gpu_is_on_a_phone_s_first_screen(visit):
    page = visit("/jobs/1.0")
    expect(page.locator("#idle-gpu")).to_be_in_viewport()
    expect(page.locator("#usage")).to_contain_text("at the site Site-A")
    expect(page.locator("#usage tr", has_text="Memory")).to_contain_text("900 MB 24,576 MB 4%")


def test_earlier_attempts_unfold(visit):
    page = visit("/jobs/2.0")
    expect(page.get_by_text("at least 4,090 MB")).to_be_visible()
    page.get_by_text("1 earlier attempt").click()
    expect(page.get_by_text("at least 9,000 MB")).to_be_visible()


def test_a_site_s_name_stays_text(visit):
    for path in ("/jobs/4.0", "/reports/resources?since=&by=site"):
        expect(visit(path).locator("main")).to_contain_text(MARKUP)


def test_the_holds_report_has_the_reason(visit):
    expect(visit("/reports/holds?since=").locator("main")).to_contain_text("Job has gone over cgroup memory")
