"""Reasons, downloads, windows and lasting links, in Chromium."""

import csv
import json
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest
from playwright.sync_api import expect

from condor_ledger.reports.catalog import REPORTS
from tests.support.browser import chromium
from tests.support.ledger import Daemon
from tests.support.logtext import JobLog
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

DAY = 86400
MIDNIGHT = int(time.time()) // DAY * DAY
NO_INPUT = "Transfer input files failure: reading from file /data/in.dat: (errno 2) No such file"


def day(ago):
    return f"{datetime.fromtimestamp(MIDNIGHT - ago * DAY, UTC):%Y-%m-%d}"


def job(job_id, days_ago, owner, **ad):
    return JobLog(job_id, MIDNIGHT - days_ago * DAY).submit().ad(0, 0, Owner=owner, **ad)


def jobs():
    """Every run that ends has two cores."""
    yield job("1.0", 25, "long").execute(0, "wn9").terminated(250 * 3600)
    for proc in range(20):  # a black hole, 20 days ago
        log = job(f"2.{proc}", 20, f"u{proc % 2}")
        yield log.shadow_exception(5, "Error from slot1@broken: no scratch").execute(10).terminated(3610)
    yield job("3.0", 20, "u0").execute(0, "wn2").terminated(3600)
    yield job("4.0", 2, "u0").execute(0).terminated(3600)
    yield job("5.0", 2, "bob").input_started(5, "wn7").held(6, 13, NO_INPUT, 2)
    looping = job("6.0", 2, "bob", DAGNodeName="align", DAGManJobId=60, JobBatchName="wf.dag+60")
    for start in range(0, 6000, 100):
        looping.execute(start, f"h{start // 100 + 1}").checkpointed(start + 20).checkpointed(start + 40)
        looping.evicted(start + 50)
    yield looping
    yield (
        job("7.0", 2, "carol", JobBatchName="my sweep")
        .execute(0)
        .image_size(600)
        .execute(900)
        .terminated(999)
    )
    for proc in range(130):
        yield job(f"8.{proc}", 2, "dave")


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    logs = tmp_path_factory.mktemp("logs")
    (logs / "jobs.log").write_text("".join(log.text for log in jobs()))
    running = Daemon(tmp_path_factory.mktemp("pages"), logs, "--timezone", "UTC")
    try:
        running.start()
        running.logs = logs
        yield running
    finally:
        running.close()


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser, daemon):
    with browser.new_context(base_url=daemon.url) as context:
        yield context.new_page()


def downloaded(page, kind):
    with page.expect_download() as started:
        page.get_by_role("link", name=kind, exact=True).click()
    assert started.value.suggested_filename.endswith(f".{kind.lower()}")
    return Path(started.value.path()).read_text()


@pytest.mark.parametrize("width", [360, 1100])
def test_a_list_says_why_a_job_is_held_and_where_it_never_started(page, width):
    page.set_viewport_size({"width": width, "height": 1000})
    page.goto("/jobs?state=held")
    expect(page.get_by_text(NO_INPUT)).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("link", name="wn7")).to_be_visible()


def test_the_second_page_of_a_list_downloads_all_of_it_in_its_order(page):
    page.goto("/jobs?owner=dave")
    page.get_by_role("link", name="Next page").click()
    expected = [f"8.{proc}" for proc in range(129, -1, -1)]
    assert [row["job_id"] for row in csv.DictReader(downloaded(page, "CSV").splitlines())] == expected
    assert [row["job_id"] for row in json.loads(downloaded(page, "JSON"))] == expected


def test_a_long_report_begins_with_its_latest_hour_and_pages_to_its_first(page):
    page.goto("/reports/waste?owner=long&by=hour&since=30d")
    hours = page.get_by_role("rowheader")
    expect(hours.first).to_have_text(f"{day(15)} 09:00 UTC")  # 250 hours are 10 days and 10 hours
    page.get_by_role("link", name="Next page").first.click()
    expect(page.get_by_text("Rows 201 to 250 of 250").first).to_be_visible()
    expect(hours.nth(49)).to_have_text(f"{day(25)} 00:00 UTC")
    assert len(downloaded(page, "CSV").splitlines()) == 251
    page.get_by_role("link", name="day", exact=True).click()
    assert "page=" not in page.url


def test_an_owner_has_the_totals_of_the_report_that_led_there(page):
    page.goto(f"/reports/waste?since={day(21)}&until={day(19)}&host=wn1")
    page.get_by_role("link", name="u0").click()
    expect(page.get_by_text("20 kept and 0 lost")).to_be_visible()  # neither 3.0 nor 4.0
    expect(page.get_by_label("Until")).to_have_value(day(19))
    page.get_by_role("link", name="All jobs").click()
    expect(page.get_by_role("rowheader")).to_have_count(10)


def test_a_cluster_in_a_report_leads_to_its_page_with_the_window(page):
    page.goto("/reports/resources?since=30d&by=cluster")
    page.get_by_role("link", name="2", exact=True).first.click()
    assert page.url.endswith("/jobs/2?since=30d")


def test_a_black_hole_is_still_one_on_its_own_page(page):
    page.goto("/")
    page.get_by_role("link", name="30 days").click()
    page.get_by_role("link", name="broken").click()
    expect(page.get_by_role("heading", name="black hole")).to_be_visible()
    assert page.url.endswith("/hosts/broken?since=30d")
    page.goto("/hosts/broken")  # as from an old job's page
    expect(page.get_by_role("heading", name="black hole")).to_be_visible()


@pytest.mark.parametrize("path", ["/", "/hosts/wn2", "/owners/u0", "/reports/waste"])
def test_every_page_with_a_window_has_date_fields(page, daemon, path):
    page.goto(path)
    page.get_by_label("Since").fill("soon")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("'soon' is not a time")
    page.get_by_label("Since").fill(f"{day(20)} 0:30")
    page.get_by_label("Until").fill(day(19))
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name=f"Since {day(20)} 0:30 until {day(19)}")).to_be_visible()
    assert page.url.startswith(f"{daemon.url}{path}?")


def test_a_lower_bound_is_explained_wherever_it_appears(page):
    for path in ("/", "/owners/carol", "/hosts/wn1", "/reports/waste"):
        page.goto(path)
        expect(page.get_by_text("The logs lack the end of 1 attempt")).to_be_visible()
    for path in ("/jobs?owner=carol", "/jobs/7.0"):
        page.goto(path)
        expect(page.get_by_text("marks a lower bound")).to_be_visible()
    page.goto("/jobs/4.0")
    expect(page.get_by_text("marks a lower bound")).to_have_count(0)


@pytest.mark.parametrize(
    ("text", "path"),
    [
        ("2.", "/jobs/2"),
        ("(004.000.000)", "/jobs/4.0"),
        ("2.3-5", "/jobs?job=2.3-5"),
        ("align", "/jobs?dag_node=align"),
        ("my sweep", "/batches/my%20sweep"),
        ("wf.dag", "/dags/wf.dag"),
    ],
)
def test_the_search_takes_what_people_paste(page, daemon, text, path):
    page.goto("/reports")
    page.get_by_role("searchbox").fill(text)
    page.keyboard.press("Enter")
    expect(page).to_have_url(daemon.url + path)


def test_a_job_leads_to_its_cluster_batch_and_dag(page):
    page.goto("/jobs/6.0")
    for name, address in {
        "6": "../jobs/6",
        "wf.dag+60": "../batches/wf.dag%2B60",
        "60": "../dags/60",
    }.items():
        expect(page.locator(".facts").get_by_role("link", name=name, exact=True)).to_have_attribute(
            "href", address
        )


def test_each_report_is_reached_from_the_list_and_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    for name in REPORTS:
        page.goto("/reports?since=30d")
        page.get_by_role("link", name=name.capitalize(), exact=True).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(name.capitalize())
        expect(page.get_by_label("Since")).to_have_value("30d")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, name


def test_an_attempts_link_outlasts_more_attempts_and_the_reuse_of_its_id(page, daemon):
    page.goto("/jobs/6.0")
    expect(page.locator("#attempt-37")).to_contain_text(f"to {day(2)} 01:00:50")
    expect(page.locator("#attempt-37")).to_contain_text(f"Last checkpoint {day(2)} 01:00:40")
    page.get_by_role("link", name="Attempt 37").click()
    expect(page.get_by_role("heading", name="Attempt 37 of 60")).to_be_in_viewport()

    later = JobLog("6.0", MIDNIGHT - 2 * DAY)
    for start in range(6000, 9000, 100):
        later.execute(start).evicted(start + 50)
    later.aborted(9000).submit(DAY).execute(DAY + 5).append_to(daemon.logs / "jobs.log")
    wait_until(lambda: len(daemon.rows("jobs", "6.0")) == 2, "the id to be used again")
    page.reload()
    expect(page.get_by_role("heading", name="Attempt 37 of 90")).to_be_in_viewport()
    for text in ("h37", f"{day(2)} 01:00:20", f"{day(2)} 01:00:40", f"{day(2)} 01:00:50"):
        expect(page.locator("#chosen")).to_contain_text(text)
    expect(page.locator("tr[aria-current]")).to_contain_text("h37")
    page.goto(f"{page.url}0")
    expect(page.get_by_role("alert")).to_contain_text("no attempt with that key")
