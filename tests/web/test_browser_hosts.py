"""The pages of a broken host and a broken site, in Chromium."""

import csv
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.ledger import Daemon
from tests.support.logtext import JobLog
from tests.support.paths import RECORDINGS

pytestmark = pytest.mark.slow

START = 1_772_438_400  # 2026-03-02 08:00 UTC, the day of bad-site.log
MARKUP = "<img src=x id=injected>"
ADDRESS = "198.51.100.7"


def job(job_id, seconds):
    return JobLog(job_id, START + seconds).submit().ad(0, 0, Owner="alice")


def jobs():
    """The host `sick` breaks, is repaired, and breaks again. The second time, only its address is logged."""
    for proc in range(12):
        log = job(f"5.{proc}", 10 * proc).shadow_exception(2, f"Error from slot1@sick: {MARKUP}")
        yield log.execute(5, "well").terminated(900)
    for proc in range(12, 20):
        yield job(f"5.{proc}", 100 * proc).execute(1, "sick").terminated(50)
    for proc in range(20, 32):
        yield job(f"5.{proc}", 200 * proc).execute(1, "by-address").terminated(3, exit_code=127)
        yield job(f"5.{proc + 20}", 200 * proc).execute(1, "well").terminated(100)


def as_an_old_log(text):
    for name, written in (("sick", f"{ADDRESS}:9618?alias=sick"), ("by-address", f"{ADDRESS}:9618")):
        lines = text.splitlines(keepends=True)
        for number, line in enumerate(lines):
            if "Job executing on host" in line and name in line + lines[number + 1]:
                lines[number] = f"{line.partition('<')[0]}<{written}>\n"
        text = "".join(line for line in lines if "@by-address" not in line)
    return text


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    logs = tmp_path_factory.mktemp("logs")
    (logs / "jobs.log").write_text(as_an_old_log("".join(log.text for log in jobs())))
    shutil.copy(RECORDINGS / "cases" / "bad-site.log", logs)
    running = Daemon(tmp_path_factory.mktemp("pages"), logs, "--timezone", "UTC")
    try:
        running.start()
        yield running
    finally:
        running.close()


@pytest.fixture
def page(daemon):
    with chromium() as browser, browser.new_context(base_url=daemon.url) as context:
        yield context.new_page()


def rows_of(page, table):
    return page.get_by_role("table", name=table, exact=True).locator("tbody tr")


@pytest.mark.parametrize("width", [360, 1100])
def test_a_hosts_page_shows_what_is_behind_its_verdict(page, width):
    page.set_viewport_size({"width": width, "height": 1000})
    page.goto("/hosts/sick")
    expect(page.get_by_role("heading", name="black hole since 2026-03-02 09:06:43")).to_be_visible()
    expect(page.get_by_text("12 failures of 12 jobs; the latest 10 jobs")).to_be_visible()
    expect(rows_of(page, "Failures behind the verdict")).to_contain_text(["exit code 127"] * 10)
    expect(rows_of(page, "Past episodes")).to_contain_text([MARKUP])
    expect(page.locator("#injected")).to_have_count(0)
    expect(page.get_by_text("24 jobs killed: 12 must be submitted again")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= width

    with page.expect_download() as started:
        page.get_by_role("link", name="Killed jobs as CSV").click()
    killed = csv.DictReader(Path(started.value.path()).read_text().splitlines())
    assert [row["job_id"] for row in killed if row["needs"]] == [f"5.{proc}" for proc in range(20, 32)]
    rows_of(page, "Failures behind the verdict").first.get_by_role("link", name="5.31").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("5.31")


def test_the_overview_leads_to_a_broken_site(page):
    page.goto("/")
    page.get_by_role("link", name="Site-Bad").click()
    expect(page.get_by_role("heading", name="black hole since")).to_be_visible()
    expect(rows_of(page, "Failures behind the verdict").first).to_contain_text("bad11.example.org")
    page.get_by_role("link", name="All 12").click()
    expect(rows_of(page, "Jobs that were killed")).to_have_count(12)
