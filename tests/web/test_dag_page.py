"""The page of a DAG, in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.support.browser import chromium
from tests.support.dags import DagLog, planted
from tests.support.ledger import Daemon
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

MARKUP = "</title></svg><img/src=x/id=injected>{{7*7}}" + "w" * 90


def write_log(path):
    wide = DagLog(100, file="wide.dag").node(101, MARKUP, 1, 5)
    for n in range(120):
        wide.node(102 + n, f"n{n}", 6, 10 + n, MARKUP, exit_code=3 if n == 119 else 0)
    anew = DagLog(300, 500, file="wide.dag").node(301, MARKUP, 501, 505, None)
    path.write_text("".join(log.text for log in (*planted(), wide.end(130, 1), anew.end(506))))


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    write_log(log := tmp_path_factory.mktemp("logs") / "EventLog")
    running = Daemon(tmp_path_factory.mktemp("pages"), log, "--timezone", "UTC")
    try:
        running.start()
        wait_until(lambda: running.get("/dags/300")[0] == 200, "the log to be read")
        yield running
    finally:
        running.close()


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser, daemon):
    context = browser.new_context(base_url=daemon.url)
    opened, faults = context.new_page(), []
    opened.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    yield opened
    context.close()
    assert faults == []


def test_the_timeline_draws_the_planted_path_to_scale(page):
    page.goto("/dags/6")
    expect(page.locator("h1")).to_contain_text("DAG wf.dag")
    expect(page.locator("#path h2")).to_contain_text("3m 50s")
    expect(page.locator("#path .legend li")).to_contain_text(
        [
            "Running 1m 15s",
            "Waiting 10s",
            "Held 10s",
            "Lost 16s",
            "DAGMan and scripts 19s",
            "rescue run 1m 40s",
        ]
    )
    lanes = page.locator("#path li.lane")
    expect(lanes.locator("a")).to_contain_text(
        ["a 2.0", "b 4.0", "b 5.0", "inner/slow 8.0", "c 9.0", "d 12.0"]
    )
    held, ran = (lanes.first.locator(f"rect.{kind}").bounding_box() for kind in ("held", "kept"))
    assert ran["width"] == pytest.approx(2 * held["width"], rel=0.1)
    assert held["x"] + held["width"] < ran["x"]
    expect(page.get_by_role("row", name="c succeeded")).to_contain_text(
        "9.0 exit 0, POST 1; 11.0 exit 0, POST 0"
    )
    lanes.get_by_text("inner/slow").click()
    expect(page.locator("h1")).to_contain_text("8.0")


def test_the_nodes_are_paged_with_the_failed_first(page):
    page.goto("/dags/100")
    rows = page.locator("#nodes tbody th")
    expect(rows).to_have_count(50)
    expect(rows.first).to_have_text("n119")
    page.get_by_role("link", name="Next page").click()
    page.get_by_role("link", name="Next page").click()
    expect(rows).to_have_count(21)
    page.locator("#nodes").get_by_role("link", name="failed").click()
    expect(rows).to_have_text(["n119"])
    expect(page.locator("#nodes").get_by_role("link", name="CSV")).to_have_attribute(
        "href", "?nodes=failed&format=csv"
    )


def test_a_file_s_name_gives_its_latest_dag_and_leads_to_the_others(page):
    page.goto("/dags/wide.dag")
    expect(page.locator("#unknown")).to_contain_text("no edges")
    expect(page.locator("#path")).to_have_count(0)
    page.get_by_role("link", name="100.0", exact=True).click()
    expect(page.locator("main > .heading")).to_contain_text("121 nodes")


@pytest.mark.parametrize("path", ["/dags/1", "/dags/100", "/dags/300"])
def test_names_stay_text_and_fit_a_phone(page, path):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(path)
    expect(page.locator("img")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


@pytest.mark.parametrize(
    ("path", "status"), [("2", 404), ("1?key=x", 404), ("1?page=x", 400), ("1?page=99", 200)]
)
def test_a_wrong_address_is_answered(daemon, path, status):
    assert daemon.get(f"/dags/{path}")[0] == status
