"""The pages of a cluster and of a batch, in Chromium."""

import time

import pytest
from playwright.sync_api import expect

from tests.summary.sweeps import finished, started, write
from tests.support.browser import chromium
from tests.support.ledger import Daemon
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

MARKUP = "<img src=x id=injected>"
BATCH = f"a/b?c {MARKUP}"


def sweeps(start):
    of_batch = {"start": start, "JobBatchName": BATCH}
    logs = [finished(f"7.{n}", 600 + n, 900 + n, **of_batch) for n in range(120)]
    logs += [finished(f"7.{n}", exit_code=1, Err=f"e.{n}", Iwd="/home/alice", **of_batch) for n in (120, 121)]
    logs += [
        started(f"7.{n}", host=f"wn{n}", **of_batch).held(50, 12, f"{MARKUP} {n}") for n in (122, 123, 124)
    ]
    logs += [started("7.125", **of_batch), finished("8.0", **of_batch)]
    logs += [started("10.0", start=start, JobUniverse=7)]
    logs += [finished("11.0", start=start + 20, DAGNodeName="a", DAGManJobId=10, JobBatchName="w.dag+10")]
    logs += [finished(f"9.{n}", start=start) for n in range(2)]
    return logs + [finished(f"9.{n}", start=start + 60, exit_code=1, schedd="other.org") for n in range(3)]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    directory = tmp_path_factory.mktemp("groups")
    daemon = Daemon(directory, write(directory / "log", sweeps(time.time() - 7300)), "--timezone", "UTC")
    try:
        daemon.start()
        wait_until(lambda: len(daemon.rows("jobs")) == 134, "the log to be read")
        with chromium() as browser:
            yield browser.new_context(base_url=daemon.url).new_page()
    finally:
        daemon.close()


def listed(page):
    return page.get_by_role("group", name="Jobs", exact=True).locator("tbody th")


def test_a_cluster_s_page_leads_with_its_summary(page):
    page.goto("/jobs/7")
    expect(page.locator("h1")).to_contain_text("not done")
    problems = page.get_by_role("group", name="What went wrong").locator("tbody tr")
    expect(problems).to_contain_text([f"3 held {MARKUP} 122", "2 failed exit code 1"], use_inner_text=True)
    expect(problems.nth(1)).to_contain_text("stderr of 7.120: /home/alice/e.120")
    expect(page.get_by_role("listitem").filter(has_text="7.125")).to_contain_text("has run 2h")
    expect(page.locator("pre")).to_contain_text("request_memory = 1280 MB")  # a fifth over 1,018 MB
    expect(page.locator("#injected")).to_have_count(0)


def test_a_count_leads_to_its_jobs_and_the_summary_stays_whole(page):
    page.goto("/jobs/7")
    expect(listed(page)).to_have_count(100)
    page.locator(".figures div", has_text="Held").get_by_role("link").click()
    expect(listed(page)).to_have_text(["7.122", "7.123", "7.124"])
    page.locator(".figures div", has_text="Failed").get_by_role("link").click()
    expect(listed(page)).to_have_text(["7.120", "7.121"])
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    assert len(download.value.path().read_text().splitlines()) == 3
    assert page.goto("/jobs/7?state=hled").status == 400
    expect(page.get_by_role("alert")).to_contain_text("hled")


def test_clusters_of_two_schedds_are_shown_apart(page):
    page.goto("/jobs/9")
    expect(page.get_by_role("status")).to_contain_text("2 different clusters have had the id 9")
    expect(page.locator("h1")).to_contain_text(["3 did not succeed", "all succeeded"])
    expect(listed(page)).to_have_text(["9.0", "9.1", "9.2", "9.0", "9.1"])


def test_a_batch_s_page_lists_its_clusters(page):
    page.goto("/jobs/7")
    page.get_by_role("link", name="its batch").click()
    expect(page.locator("h1")).to_contain_text(f"Batch {BATCH}")
    expect(page.get_by_role("group", name="Clusters").locator("tbody th")).to_have_text(["8", "7"])
    assert page.goto("/batches/nothing").status == 404


@pytest.mark.parametrize(
    "path", ["/search?q=10", "/search?q=w.dag%2B10", "/batches/w.dag%2B10", "/jobs/10.0"]
)
def test_dagman_s_id_and_its_batch_lead_to_the_dag(page, path):
    page.goto(path)
    if path.startswith("/jobs"):
        page.get_by_role("link", name="The DAG's page").click()
    expect(page.locator("h1")).to_contain_text("DAG w.dag")


def test_nothing_runs_off_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    for path in ("/jobs/7", "/jobs/9"):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
