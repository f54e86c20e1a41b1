"""Lists and reports as downloads."""

import asyncio
import csv
import io
import itertools
import json
import re
from contextlib import aclosing, closing

import aiohttp
import pytest

from condor_ledger.errors import LedgerError
from condor_ledger.reports import lists
from condor_ledger.reports.catalog import REPORTS
from condor_ledger.web.pages import exports
from condor_ledger.web.queries import Queries, QueryTooSlow
from tests.reports.samples import Sample
from tests.web.test_access import client_of

FORMULA = '=HYPERLINK("x")'


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    """Alice has 1.0 to 1.1499, of which the even ones ran on wn2; bob has 2.0, with two attempts."""
    sample = Sample(tmp_path_factory.mktemp("downloads") / "ledger.db")
    for proc in range(1500):
        sample.job(f"1.{proc}", {"host": "wn1" if proc % 2 else "wn2"})
    key = sample.job(
        "2.0", {}, {}, owner="bob", reason=FORMULA, batch_name='a"\r\nb', dag_job_id="9.0", dag_node="A"
    )
    for number in range(130):
        sample.action(key, owner="bob", rule="even" if number % 2 else "odd")
    sample.connection.close()
    return sample.path


@pytest.fixture
async def client(database):
    with closing(Queries(database, 30)) as queries:
        async with client_of(queries, on_loopback=True) as opened:
            yield opened


async def table(client, path):
    answer = await client.get(path)
    assert (answer.status, answer.content_type) == (200, "text/csv"), await answer.text()
    assert re.fullmatch(r'attachment; filename="[\w.+-]+\.csv"', answer.headers["Content-Disposition"])
    assert answer.headers["X-Content-Type-Options"] == "nosniff"
    return list(csv.DictReader(io.StringIO(await answer.text())))


@pytest.mark.parametrize(
    ("path", "count"),
    [
        ("/jobs?", 1501),
        ("/jobs?owner=alice&host=wn2&since=&", 750),
        ("/jobs/1?host=wn1&", 750),
        ("/jobs/2.0?", 2),
        ("/batches/a%22%0D%0Ab?", 1),
        ("/dags/9?page=2&", 1),
        ("/dags/9?nodes=succeeded&", 0),
        ("/actions?rule=odd&", 65),
        ("/over-limit?", 0),
        ("/hosts/wn2?since=&", 750),
        ("/owners/bob?", 2),
        ("/reports/waste?since=&by=host&", 3),
        ("/api/v1/jobs?", 1501),
        ("/api/v1/jobs?limit=1200&", 1200),
        ("/api/v1/jobs/2.0?", 2),
        ("/api/v1/attempts?", 1502),
        ("/api/v1/actions?", 130),
        ("/api/v1/over-limit?", 0),
        ("/api/v1/reports/waste?owner=bob&", 1),
    ],
)
async def test_a_download_has_all_the_rows_that_pass_the_filters(client, path, count):
    assert len(await table(client, f"{path}format=csv")) == count


@pytest.mark.parametrize("name", REPORTS)
async def test_each_report_downloads_as_the_api_gives_it(client, name):
    expected = await (await client.get(f"/api/v1/reports/{name}")).json()
    assert await (await client.get(f"/reports/{name}?since=&format=json")).json() == expected
    rows = await table(client, f"/reports/{name}?since=&format=csv")
    assert [list(row) for row in rows] == [list(row) for row in expected]


async def test_json_begins_with_the_rows_of_the_page(client):
    actions = json.loads(await (await client.get("/actions?format=json")).text())
    assert [action["action_id"] for action in actions] == list(range(130, 0, -1))


async def test_a_formula_is_text_in_csv_and_exact_in_json(client):
    assert (await table(client, "/jobs?owner=bob&format=csv"))[0]["reason"] == f"'{FORMULA}"
    assert (await (await client.get("/jobs?owner=bob&format=json")).json())[0]["reason"] == FORMULA


async def test_a_reports_notes_come_with_its_download(client):
    answer = await client.get("/reports/waste?since=&format=csv")
    assert "lower bounds" in " ".join(answer.headers.getall("Ledger-Note"))


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/jobs?format=xls", 400),
        ("/jobs?format=csv&since=soon", 400),
        ("/jobs?format=csv&job=nobody", 400),
        ("/?format=csv", 400),
        ("/jobs/7.0?format=csv", 404),
        ("/dags/7?format=csv", 404),
        ("/reports/gossip?format=csv", 404),
        ("/api/v1/attempts?format=csv&ownr=bob", 400),
    ],
)
async def test_a_mistake_is_an_error_and_not_a_file(client, path, status):
    answer = await client.get(path)
    assert (answer.status, answer.headers.get("Content-Disposition")) == (status, None)


async def test_a_download_that_breaks_off_does_not_pass_for_whole(client, monkeypatch):
    def breaking(db, filters):
        yield from itertools.islice(lists.list_jobs(db, filters), 1000)
        raise LedgerError("cannot read the database")

    monkeypatch.setattr(exports, "list_jobs", breaking)
    with pytest.raises(aiohttp.ClientError):
        await (await client.get("/jobs?format=csv")).read()


async def test_a_stream_outlasts_the_time_limit_and_reads_no_further_than_it_is_taken(database):
    now, taken = [0.0], []

    def slow(db):
        for number in range(1, 100):
            now[0] += 6
            taken.append(number)
            yield number

    with closing(Queries(database, 10, clock=lambda: now[0])) as queries:
        async with aclosing(queries.stream(slow)) as stream:
            assert [await anext(stream) for _ in range(5)] == taken == [1, 2, 3, 4, 5]


async def test_stalled_downloads_keep_no_thread_and_give_up_their_places(database):
    with closing(Queries(database, 1, clock=lambda: 0)) as queries:
        streams = [queries.stream(lambda db: itertools.count()) for _ in range(6)]
        assert [await anext(stream) for stream in streams[:4]] == [0] * 4
        assert await queries.run(lambda db: "answered") == "answered"
        with pytest.raises(QueryTooSlow, match="4 other downloads"):
            await anext(streams[4])
        await streams[0].aclose()
        assert await anext(streams[5]) == 0
        await asyncio.gather(*(stream.aclose() for stream in streams))
