"""The pages of a real daemon, in Chromium."""

import shutil
import time
from urllib.parse import quote, urljoin

import pytest
from playwright.sync_api import expect

from condor_ledger.store.switches import Switches
from tests.support.browser import chromium
from tests.support.http import ask
from tests.support.ledger import Daemon, ledger
from tests.support.logtext import JobLog
from tests.support.paths import RECORDINGS
from tests.support.rules import rule, wait_for_states
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

MARKUP = "</title></svg><img src=x id=injected onerror=alert(1)>&amp;{{7*7}}"
OWNER = "a/b?c#d%41'<b id=injected>"
HOST = "<i/id=injected>" + "w" * 90
PAGES = [
    *("/", "/jobs", "/actions", "/over-limit", "/jobs/11", "/jobs/2.0", "/jobs/70.0", "/jobs/71.0"),
    *("/jobs/72.0", "/hosts/node-a.pool.test", f"/hosts/{quote(HOST, safe='')}", "/owners/alice"),
    *(f"/owners/{quote(OWNER, safe='')}", "/reports/waste?by=owner,host,TIER", "/reports/hosts"),
    *("/reports/preemption", "/reports/claims"),
]


def write_logs(logs):
    shutil.copy(RECORDINGS / "lifecycle" / "EventLog", logs)
    JobLog("2.0").submit(schedd="other.example.org").aborted(5).write(logs / "other.log")
    start = time.time() - 9000
    hostile = JobLog("70.0", start).submit().ad(0, 0, Owner=OWNER, TIER=MARKUP).execute(5, HOST)
    hostile.held(60, reason=f"{MARKUP}\u202e").released(70).execute(80, HOST).image_size(8999)
    looping = JobLog("71.0", start).submit().ad(0, 0, Owner="carol", TIER="Low")
    for number in range(2000):
        looping.execute(4 * number + 1, f"wn{number % 3}").evicted(4 * number + 3)
    idle = [JobLog(f"72.{proc}", start).submit() for proc in range(130)]
    (logs / "live.log").write_text("".join(log.text for log in (*idle, looping, hostile)))


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pages")
    logs = tmp_path_factory.mktemp("logs")
    write_logs(logs)
    config = 'attributes = ["TIER"]\n' + rule(limit="1h", enforce=False)
    running = Daemon(directory, logs, "--timezone", "UTC", config=config)
    try:
        running.start()
        wait_for_states(running, ["observed"])
        wait_until(lambda: "runaway" in running.get("/over-limit")[1], "the job to be over its limit")
        yield running
    finally:
        running.close()


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser, daemon):
    """Fails the test if anything is asked of another origin, or breaks the content security policy."""
    context = browser.new_context(base_url=daemon.url)
    opened, faults = context.new_page(), []
    ours = (f"{daemon.url}/", "data:")
    opened.on("request", lambda request: request.url.startswith(ours) or faults.append(request.url))
    opened.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    yield opened
    context.close()
    assert faults == []


def heading(page):
    return page.get_by_role("heading", level=1)


def test_the_link_opens_a_private_record_and_its_other_pages(browser, tmp_path, start_daemon):
    private = start_daemon(JobLog().submit().execute(5).write(tmp_path / "job.log"), public=False)
    assert private.get("/jobs/1.0")[0] == 401
    with browser.new_context() as context:
        page, statuses = context.new_page(), {}
        page.on("response", lambda response: statuses.update({response.url: response.status}))
        page.goto(ledger("link", "--db", private.database).stdout.strip())
        page.goto(f"{private.url}/jobs/1.0")  # as from an alert, with no token in it
        expect(heading(page)).to_contain_text("1.0")
    assert any("style.css" in url for url in statuses)
    assert set(statuses.values()) <= {200, 304}


def test_every_page_fits_a_phone_and_keeps_users_text_as_text(page):
    page.set_viewport_size({"width": 360, "height": 740})
    for path in [*PAGES, "/search?q=%22><script>", f"/jobs?since={quote(MARKUP)}", "/nothing"]:
        assert page.goto(path).status in ([200] if path in PAGES else [400, 404]), path
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert page.locator("#injected, script, [style]").count() == 0, path
        assert page.locator("figure svg:not([aria-label], [aria-hidden], svg svg)").count() == 0, path


@pytest.mark.parametrize("width", [360, 1100])
def test_the_reports_hide_no_column(page, width):
    page.set_viewport_size({"width": width, "height": 740})
    for report in ("waste", "hosts", "preemption"):
        page.goto(f"/reports/{report}")
        assert page.locator(".scroll").first.evaluate("box => box.scrollWidth <= box.clientWidth"), report


def test_hostile_names_lead_to_their_own_pages(page):
    page.goto("/jobs/70.0")
    expect(page.locator("#attempt-1")).to_contain_text(f"{MARKUP}\\u202e")
    page.get_by_role("link", name=OWNER).click()
    expect(heading(page)).to_have_text(f"Owner {OWNER}")
    page.get_by_role("link", name=HOST).first.click()
    expect(heading(page)).to_have_text(f"Host {HOST}")


def test_the_search_box_takes_every_kind_of_name(page, daemon):
    (job,) = ask(daemon, "/api/v1/jobs?job=3.0").json
    page.goto("/jobs/3.0")
    for text, title in {
        " 3.0 ": "Job 3.0",
        "11": "Cluster 11",
        job["global_job_id"]: "Job 3.0",
        "NODE-A": "Host node-a",
        job["job_key"]: "Job 3.0",
        "alice": "Owner alice",
        "nobody": "is not in the record",
        "TIER=Low": "Jobs",
    }.items():
        page.get_by_role("searchbox").fill(text)
        page.keyboard.press("Enter")
        expect(heading(page)).to_contain_text(title)
    expect(page.get_by_role("rowheader", name="71.0")).to_be_visible()
    expect(page.get_by_role("rowheader", name="70.0")).to_have_count(0)


def test_an_ambiguous_id_offers_its_jobs(page):
    page.goto("/jobs/2.0")
    expect(heading(page)).to_have_text("2 jobs have the id 2.0")
    page.get_by_role("row").filter(has_text="ap.pool.test").get_by_role("link").first.click()
    lanes = page.locator("li.lane")
    expect(lanes).to_contain_text(["node-b.pool.test", "node-a.pool.test"])
    expect(lanes.first.locator("path.checkpoint")).to_have_count(3)


def test_the_keyboard_leads_from_the_overview_to_a_runaway_job(page):
    page.goto("/")
    page.keyboard.press("Tab")
    expect(page.get_by_role("link", name="Skip to the content")).to_be_focused()
    page.keyboard.press("Enter")
    for _ in range(15):
        page.keyboard.press("Tab")
        if page.locator(":focus").inner_text() == "70.0":
            break
    expect(page.locator(":focus")).to_have_css("outline-style", "solid")
    page.keyboard.press("Enter")
    expect(heading(page)).to_contain_text("Job 70.0")
    expect(page.locator("li.lane path.action")).to_contain_text("runaway: attempt 2 has run")


def test_each_of_two_thousand_attempts_can_be_reached(page):
    page.goto("/jobs/71.0")
    expect(page.get_by_role("heading", name="All 2,000 attempts, by host")).to_be_visible()
    expect(page.locator("tr[id^=attempt-]")).to_have_count(25)
    page.get_by_role("link", name="Earlier").click()
    expect(page.get_by_role("heading", name="Timeline of attempts 1951 to 1975")).to_be_visible()
    page.goto("/jobs/71.0?attempt=777#attempt-777")
    expect(page.locator("#attempt-777")).to_be_in_viewport()


def test_a_filter_holds_across_pages_and_a_mistake_keeps_the_form(page):
    page.goto("/jobs?job=72")
    page.get_by_label("State").select_option("idle")
    page.get_by_role("button", name="Apply").click()
    page.wait_for_url("**/*state=idle*")
    page.get_by_role("link", name="Next page").click()
    expect(page.get_by_role("rowheader")).to_have_text([f"72.{proc}" for proc in range(29, -1, -1)])
    page.get_by_label("Since").fill("soon")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("'soon' is not a time")
    expect(page.get_by_label("Since")).to_have_value("soon")


def test_a_report_keeps_its_window_when_it_is_regrouped(page):
    page.goto("/reports/waste?owner=carol")
    page.get_by_role("link", name="24 hours").click()
    page.get_by_role("link", name="host", exact=True).click()
    expect(page.get_by_role("table").first.get_by_role("rowheader")).to_have_text(
        ["wn0", "wn1", "wn2", "All"]
    )
    assert page.url.endswith("/reports/waste?owner=carol&since=24h&by=host")


def test_dark_follows_the_system(page):
    page.goto("/jobs/3.0")
    expect(page.locator("body")).to_have_css("background-color", "rgb(246, 245, 241)")
    page.emulate_media(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(18, 23, 27)")


def test_every_link_works_and_stays_under_a_proxys_prefix(page, daemon):
    prefix, targets = f"{daemon.url}/prefix", {}
    for path in ("/", "/jobs/70.0", "/hosts/node-a.pool.test", "/reports/waste"):
        page.goto(path)
        written = "all => all.map(each => each.getAttribute('href') ?? each.getAttribute('action'))"
        for link in page.locator("a, form, link[rel=stylesheet]").evaluate_all(written):
            target = urljoin(prefix + path, link)
            assert target.startswith(f"{prefix}/"), link
            targets[target.removeprefix(prefix).partition("#")[0]] = None
    assert {path: status for path in targets if (status := ask(daemon, path).status) >= 400} == {}


def test_a_pause_shows_on_every_page_while_it_lasts(page, daemon):
    switches, notice = Switches(daemon.database), page.get_by_role("status")
    switches.pause()
    try:
        for path in (*PAGES, "/search?q=nothing", "/nowhere", "/jobs?state=none"):
            page.goto(path)
            expect(notice).to_contain_text("Rules are paused")
            expect(notice).to_be_in_viewport()
    finally:
        switches.resume()
    page.goto("/")
    expect(notice).to_have_count(0)
