import asyncio
import sqlite3
from base64 import b64encode

import pytest
from aiohttp.test_utils import TestClient, TestServer
from prometheus_client import CollectorRegistry

from condor_ledger.config import HttpSettings
from condor_ledger.errors import LedgerError
from condor_ledger.web.access import Access
from condor_ledger.web.application import make_application
from condor_ledger.web.queries import Queries, QueryTooSlow
from tests.support.http import ask
from tests.support.ledger import ledger
from tests.support.paths import RECORDINGS
from tests.support.record import import_into

LOG = RECORDINGS / "lifecycle" / "ckpt.log"
TOKEN, METRICS_TOKEN = "correct-horse-battery", "staple-for-the-scraper"
FOREVER = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


def test_on_loopback_the_host_header_must_be_ours(start_daemon):
    daemon = start_daemon(LOG, config='[http]\nallowed_hosts = ["ledger.example.org"]')
    hosts = {
        "localhost:1": 200,
        "[::1]": 200,
        "Ledger.example.org": 200,
        "rebound.example.net": 421,
        "[": 421,
    }
    for path in ("/api/v1/jobs", "/metrics"):
        assert {host: ask(daemon, path, Host=host).status for host in hosts} == hosts


def test_tokens_are_read_from_files_and_again_on_sighup(tmp_path, start_daemon):
    (tmp_path / "token").write_text(TOKEN + "\n")
    (tmp_path / "scraper").write_text(METRICS_TOKEN)
    config = f'[http]\ntoken_file = "{tmp_path}/token"\nmetrics_token_file = "{tmp_path}/scraper"'
    daemon = start_daemon(LOG, config=config)

    def statuses(authorization):
        return [
            ask(daemon, path, Authorization=authorization).status for path in ("/api/v1/jobs", "/metrics")
        ]

    assert statuses("") == statuses("Bearer wrong") == statuses("Basic !") == [401, 401]
    assert (
        statuses(f"Bearer {TOKEN}")
        == statuses("Basic " + b64encode(f"me:{TOKEN}".encode()).decode())
        == [200, 401]
    )
    assert statuses(f"Bearer {METRICS_TOKEN}") == [401, 200]
    assert ask(daemon, "/").headers["WWW-Authenticate"].startswith("Basic")
    (tmp_path / "token").write_text(TOKEN[::-1])
    daemon.reload(config)
    assert (statuses(f"Bearer {TOKEN}")[0], statuses(f"Bearer {TOKEN[::-1]}")[0]) == (401, 200)
    assert TOKEN not in daemon.output()


@pytest.mark.parametrize(("content", "message"), [(None, "cannot read"), ("short", "at least 16 characters")])
def test_a_token_file_that_is_missing_or_weak(tmp_path, content, message):
    if content:
        (tmp_path / "token").write_text(content)
    (tmp_path / "config.toml").write_text('[http]\ntoken_file = "token"')
    refused = ledger("run", LOG, "--config", tmp_path / "config.toml", check=False)
    assert refused.returncode == 2
    assert message in refused.stderr


@pytest.fixture
def database(tmp_path):
    import_into(tmp_path / "db", LOG)
    return tmp_path / "db"


def client_of(queries, on_loopback):
    access = Access(HttpSettings())
    access.on_loopback = on_loopback
    return TestClient(TestServer(make_application(CollectorRegistry(), lambda: None, queries, access)))


async def test_beyond_loopback_only_metrics_and_probes_answer_without_a_token(database):
    async with client_of(Queries(database, 10), on_loopback=False) as client:
        expected = {"/": 403, "/jobs/2.0": 403, "/api/v1/jobs": 403, "/metrics": 200, "/readyz": 200}
        assert {path: (await client.get(path)).status for path in expected} == expected


async def test_a_slow_query_stalls_no_scrape_and_is_stopped_at_its_limit(database):
    now = [0.0]
    queries = Queries(database, 10, clock=lambda: now[0])
    async with client_of(queries, on_loopback=True) as client:
        slow = asyncio.create_task(queries.run(lambda ledger: ledger.execute(FOREVER).fetchall()))
        assert [(await client.get(path)).status for path in ("/metrics", "/api/v1/jobs")] == [200, 200]
        assert not slow.done()
        now[0] = 11
        with pytest.raises(QueryTooSlow, match="stopped after 10s"):
            await slow


async def test_a_query_cannot_write(database):
    with pytest.raises(LedgerError) as refusal:
        await Queries(database, 10).run(lambda ledger: ledger.execute("DELETE FROM job_records"))
    assert refusal.value.__cause__.sqlite_errorcode == sqlite3.SQLITE_READONLY


@pytest.mark.parametrize("host", ["localhost:port", "localhost:99999"])
def test_a_malformed_host_header_does_not_break_paging(start_daemon, host):
    daemon = start_daemon(LOG)
    answer = ask(daemon, "/api/v1/attempts?limit=1", Host=host)
    assert answer.status == 200
    assert answer.headers["Link"].startswith(f"<{daemon.url}/api/v1/attempts?")
