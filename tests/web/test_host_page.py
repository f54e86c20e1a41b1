"""What a host's page says of its quarantine, and of failures that prove nothing yet."""

import re
import sqlite3
import time
from contextlib import closing

import pytest

from condor_ledger.rules.quarantine import Quarantine, Stage
from condor_ledger.store.quarantines import save_quarantines
from condor_ledger.web.queries import Queries
from tests.reports.asking import case
from tests.web.test_access import client_of

HOST = "wn1.example.org"
MARKUP = "<img src=x>"


@pytest.fixture
def database(tmp_path):
    return case(tmp_path, "every-job-fails")


async def page(database, path):
    with closing(Queries(database, 10)) as queries:
        async with client_of(queries, on_loopback=True) as client:
            answer = await client.get(path)
            assert answer.status == 200
            return await answer.text()


def quarantine(database, host=HOST, stage=Stage.CLOSED, enforced=True, age=0, detail=None):
    """Closed for ten minutes, and then probed for ten."""
    since = int(time.time()) - age
    entry = Quarantine(host, stage, enforced, 1, since, since + 600, since + 1200, MARKUP, "1.0-0", 0, detail)
    with closing(sqlite3.connect(database)) as db, db:
        db.executemany(*save_quarantines([entry]))


@pytest.mark.parametrize(
    ("how", "heading", "words"),
    [
        ({}, "In quarantine now", "It is closed until"),
        ({"age": 700}, "In quarantine now", "A few jobs may probe it"),
        ({"enforced": False}, "Not in quarantine", "only observes"),
        ({"stage": Stage.BLOCKED, "detail": "rules are paused"}, "Not in quarantine", "Rules are paused"),
        ({"detail": MARKUP}, "Not in quarantine", "The schedd has not taken the change"),
    ],
)
@pytest.mark.parametrize("path", [f"/hosts/{HOST}", "/hosts/WN1?since=1m"])
async def test_it_says_what_quarantine_does_with_the_host(database, path, how, heading, words):
    quarantine(database, **how)
    text = await page(database, path)
    assert heading in text
    assert words in text
    assert MARKUP not in text
    assert "&lt;img src=x&gt;" in text


@pytest.mark.parametrize("how", [{"age": 1300}, {"host": "wn10.example.org"}])
async def test_it_says_nothing_of_one_that_is_over_or_another_hosts(database, how):
    quarantine(database, **how)
    assert "quarantine" not in await page(database, "/hosts/wn1")


async def test_failures_that_leave_it_with_no_verdict_are_shown(database):
    text = await page(database, f"/hosts/{HOST}")
    assert "Its last 4 attempts failed" in text
    table = text.partition("Its last failures")[2].partition("</table>")[0]
    assert sorted(re.findall(r"(?:exit code|signal) \d+", table)) == [
        *("exit code 1", "exit code 255", "signal 11", "signal 9")
    ]
