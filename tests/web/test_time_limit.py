"""`query_timeout` stops a query wherever it is."""

import asyncio
import sys
import time
from contextlib import closing, suppress
from importlib import import_module

import pytest

from condor_ledger.reports.catalog import REPORTS
from condor_ledger.reports.sql import Sql, fetch
from condor_ledger.web import alarms, commands
from condor_ledger.web.queries import Queries, QueryTooSlow
from tests.reports.asking import database_of
from tests.support.logtext import JobLog
from tests.web.test_access import client_of


@pytest.fixture
def database(tmp_path):
    return database_of(tmp_path, JobLog().submit().execute(1, "wn1").terminated(60))


class Spinner:
    """Python code that never ends. Each call of it takes seven seconds on the clock."""

    now = 0.0

    def __call__(self, *_):
        self.now += 7
        while True:
            pass


@pytest.mark.parametrize(
    "path", ["/reports/hosts", "/reports/hosts?format=csv", "/api/v1/reports/hosts", "/api/v1/reports/waste"]
)
async def test_a_query_is_stopped_in_python_code_and_its_thread_serves_on(database, monkeypatch, path):
    def within_sqlite(ledger, question):
        ledger.create_function("spin", 0, spinner)
        list(fetch(ledger, Sql("SELECT spin()")))

    monkeypatch.setitem(REPORTS, "hosts", spinner := Spinner())
    monkeypatch.setitem(REPORTS, "waste", within_sqlite)
    with closing(Queries(database, 5, clock=lambda: spinner.now)) as queries:
        async with client_of(queries, on_loopback=True) as client:
            for _ in range(4):  # more than there are threads
                answer = await client.get(path)
                assert answer.status == 503
                assert "stopped after 5s" in await answer.text()
            assert (await client.get("/api/v1/jobs")).status == 200


async def test_a_page_outlives_a_panel_that_is_stopped_and_keeps_its_own_limit(database):
    spinner, panels = Spinner(), []

    def page(ledger):
        panels.extend([queries.panel("slow", spinner), queries.panel("quick", lambda: 1)])
        spinner()

    with closing(Queries(database, 10, clock=lambda: spinner.now)) as queries, pytest.raises(QueryTooSlow):
        await queries.run(page)
    assert panels == [None, 1]


def test_work_is_stopped_though_an_alarm_was_lost(monkeypatch):
    def work():
        with suppress(alarms.Overdue):  # as Python does in a finalizer
            Spinner()()
        give_up_at = time.monotonic() + 30
        while time.monotonic() < give_up_at:
            pass

    monkeypatch.setattr(alarms, "_REPEAT_SECONDS", 0.2)
    with pytest.raises(alarms.Overdue):
        alarms.Alarms().run(work, lambda: True)


def test_an_import_is_left_to_finish(tmp_path, monkeypatch):
    looks = []

    def is_late():
        looks.extend([None] * ("slow_to_import" in sys.modules))
        return bool(looks)

    (tmp_path / "slow_to_import.py").write_text("import sys\nwhile len(sys.looks) < 3:\n    pass\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "looks", looks, raising=False)
    with pytest.raises(alarms.Overdue):
        alarms.Alarms().run(lambda: Spinner()(import_module("slow_to_import")), is_late)
    assert sys.modules.pop("slow_to_import")


@pytest.mark.parametrize(
    ("script", "is_stopped"), [("while :; do :; done", True), ("sleep 0.6; echo 123456789", False)]
)
async def test_a_command_is_stopped_for_its_work_and_not_for_its_waiting(script, is_stopped):
    child = await asyncio.create_subprocess_exec("sh", "-c", script, stdout=asyncio.subprocess.PIPE)
    try:
        (found,) = await asyncio.gather(
            commands._next_header(child.pid, child.stdout, 0.2), return_exceptions=True
        )
    finally:
        commands.kill(child)
        await child.communicate()
    assert isinstance(found, QueryTooSlow if is_stopped else bytes)
