"""A slow part of a page is remembered or left out."""

import asyncio
import itertools
from contextlib import closing

import pytest

from condor_ledger.reports import activity
from condor_ledger.reports.catalog import REPORTS
from condor_ledger.reports.sql import Sql, fetch
from condor_ledger.web.pages import summaries
from condor_ledger.web.queries import Panels, Queries
from tests.reports.asking import database_of
from tests.support.logtext import JobLog
from tests.web.test_access import FOREVER, client_of


@pytest.fixture
def database(tmp_path):
    return database_of(tmp_path, JobLog().submit().ad(0, 0, Owner="alice").execute(1, "wn1").terminated(60))


def test_only_a_slow_answer_is_reused_and_only_for_a_minute():
    now, serial = [0.0], itertools.count()
    panels = Panels(lambda: now[0])

    def slow():
        now[0] += 1
        return next(serial)

    assert [panels.answer("quick", lambda: next(serial)) for _ in range(2)] == [0, 1]
    assert [panels.answer(key, slow) for key in ("slow", "slow", "other")] == [2, 2, 3]
    now[0] += 60
    assert panels.answer("slow", slow) == 4


@pytest.mark.parametrize(
    ("path", "left_out"), [("/", 2), ("/hosts/wn1", 3), ("/owners/alice", 2), ("/reports/hosts", 0)]
)
async def test_a_page_outlives_its_slow_panels(database, monkeypatch, path, left_out):
    now, tries = [0.0], []

    def endless(ledger, question, *kind):
        def tick():
            now[0] += 1e-5

        tries.append(question)
        ledger.create_function("tick", 0, tick)
        list(fetch(ledger, Sql(FOREVER.replace("count(*)", "count(tick())"))))

    monkeypatch.setitem(REPORTS, "hosts", endless)
    monkeypatch.setattr(summaries, "verdict_view", endless)
    monkeypatch.setitem(REPORTS, "waste", endless)
    monkeypatch.setattr(activity, "endings", endless)
    with closing(Queries(database, 10, clock=lambda: now[0])) as queries:
        async with client_of(queries, on_loopback=True) as client:
            answer = await client.get(path)
            assert answer.status == (200 if left_out else 503)
            assert (await answer.text()).count("took too long") == left_out
            if left_out:
                assert (await client.get(path)).status == 200
                assert len(tries) == left_out


@pytest.mark.parametrize("path", ["/", "/hosts/wn1"])
async def test_the_end_of_a_window_that_is_too_large_is_judged_and_the_page_says_so(
    tmp_path, monkeypatch, path
):
    jobs = [
        JobLog(f"{n}.0").submit().execute(600 * n, f"wn{n % 2}").terminated(600 * n + 60) for n in range(9)
    ]
    with closing(Queries(await asyncio.to_thread(database_of, tmp_path, *jobs), 10)) as queries:
        async with client_of(queries, on_loopback=True) as client:
            whole = await (await client.get(path)).text()
            monkeypatch.setattr(summaries, "_TOO_MANY_TO_JUDGE", 9)
            monkeypatch.setattr(summaries, "_JUDGED_INSTEAD", 6)
            end = await (await client.get(f"{path}?since=")).text()
    assert ("too many attempts" in whole, "too many attempts" in end) == (False, True)
    if path != "/":
        assert "0 of 4 attempts failed" in whole
        assert "0 of 3 attempts failed" in end
