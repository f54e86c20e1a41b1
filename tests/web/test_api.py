import re
import shutil
import time
from urllib.parse import quote

import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from tests.support.http import ask
from tests.support.ledger import Daemon
from tests.support.logtext import JobLog
from tests.support.paths import RECORDINGS
from tests.support.rules import rule, wait_for_states
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    directory = tmp_path_factory.mktemp("api")
    logs = directory / "logs"
    logs.mkdir()
    shutil.copy(RECORDINGS / "lifecycle" / "EventLog", logs)
    JobLog("2.0").submit(schedd="other.example.org").write(logs / "other.log")
    idle = [
        JobLog(f"90.{proc}", time.time() - 99).submit(schedd="live.example.org").held(99) for proc in range(3)
    ]
    (logs / "live.log").write_text("".join(log.text for log in idle))
    config = rule("held", "notify", "held", "0.1s", enforce=False, where="ClusterId == 90")
    running = Daemon(directory, logs, "--timezone", "UTC", config=config)
    try:
        running.start()
        wait_for_states(running, ["observed"] * 3)
        yield running
    finally:
        running.close()


def pages(daemon, path):
    while path:
        answer = ask(daemon, path)
        assert answer.status == 200, answer.text
        yield answer.json
        link = re.fullmatch(rf'<{daemon.url}(\S+)>; rel="next"', answer.headers.get("Link", ""))
        path = link and link[1]


@pytest.mark.parametrize("kind", ["jobs", "attempts", "actions"])
def test_the_pages_add_up_to_the_command_line_s_list(daemon, kind):
    found = list(pages(daemon, f"/api/v1/{kind}?limit=2"))
    assert len(found) > 1
    assert {len(page) for page in found[:-1]} == {2}
    assert [row for page in found for row in page] == daemon.rows(kind)


@pytest.mark.parametrize(
    ("query", "options"),
    [
        ("owner=bob", ["--owner", "bob"]),
        (
            "host=node-a&outcome=evicted&outcome=held",
            ["--host", "node-a", "--outcome", "evicted", "--outcome", "held"],
        ),
        ("outcome=EVICTED&cause=Pool", ["--outcome", "Evicted", "--cause", "POOL"]),
        ("attr=TIER%3DLow&min_attempts=2", ["--attr", "TIER=Low", "--min-attempts", "2"]),
        ("job=11&state=completed&since=", ["11", "--state", "completed"]),
        ("until=2026-12-25T10:16:20Z", ["--until", "2026-12-25T10:16:20Z"]),
    ],
)
def test_filters_are_those_of_the_command_line(daemon, query, options):
    expected = daemon.rows("attempts", *options)
    assert 0 < len(expected) < len(daemon.rows("attempts"))
    assert [row for page in pages(daemon, f"/api/v1/attempts?{query}&limit=3") for row in page] == expected


def test_a_job_that_arrives_between_two_pages_shifts_nothing(tmp_path, start_daemon):
    path = tmp_path / "job.log"
    path.write_text("".join(JobLog(f"{cluster}.0").submit().text for cluster in (2, 3, 10)))
    daemon = start_daemon(path)
    paging = pages(daemon, "/api/v1/jobs?limit=2")
    assert [job["job_id"] for job in next(paging)] == ["2.0", "3.0"]
    JobLog("1.0").submit().append_to(path)
    wait_until(lambda: len(daemon.rows("jobs")) == 4, "the new job")
    assert [job["job_id"] for job in next(paging)] == ["10.0"]


def test_a_job_by_any_name_and_an_ambiguous_one(daemon):
    ambiguous = ask(daemon, "/api/v1/jobs/2.0")
    assert ambiguous.status == 409
    (ours,) = [job for job in ambiguous.json["candidates"] if job["schedd"] == "ap.pool.test"]
    for name in (ours["job_key"], quote(ours["global_job_id"])):
        assert [ask(daemon, f"/api/v1/jobs/{name}").json] == daemon.rows("show", ours["job_key"])


@pytest.mark.parametrize("name", ["waste", "hosts", "preemption", "claims"])
def test_reports_are_those_of_the_command_line(daemon, name):
    answer = ask(daemon, f"/api/v1/reports/{name}?owner=alice")
    assert answer.json == daemon.rows("report", name, "--owner", "alice")
    assert name != "claims" or "PublicClaimId" in " ".join(answer.headers.get_all("Ledger-Note"))


@pytest.mark.parametrize(
    ("path", "status", "message"),
    [
        ("jobs?ownr=bob", 400, "there is no parameter 'ownr'"),
        ("jobs?state=lost", 400, "there is no state 'lost'"),
        ("jobs?since=soon", 400, "'soon'"),
        ("jobs?since=1h&since=2h", 400, "too often"),
        ("jobs?limit=0", 400, "limit must be"),
        ("jobs?limit=-1", 400, "whole number"),
        ("jobs?cursor=AAAA", 400, "cursor"),
        ("jobs?cursor=%C3%A9", 400, "cursor"),
        ("jobs?job=1%27%20OR%201=1", 400, "names no job"),
        ("jobs/999.0", 404, "there is no job 999.0"),
        ("reports/gossip", 404, "choose from waste"),
        ("nothing", 404, "nothing at this address"),
    ],
)
def test_errors_are_json(daemon, path, status, message):
    answer = ask(daemon, f"/api/v1/{path}")
    assert (answer.status, answer.json["status"]) == (status, status)
    assert message in answer.json["error"]


def test_nothing_can_be_written_and_text_stays_text_in_sql(daemon):
    assert ask(daemon, "/api/v1/jobs", "DELETE").json["status"] == 405
    assert ask(daemon, "/api/v1/jobs?owner=" + quote("x' OR '1'='1")).json == []


def test_the_openapi_document_is_valid_and_describes_the_answers(daemon):
    document = ask(daemon, "/api/v1/openapi.json").json
    validate(document)
    attempt = document["components"]["schemas"]["AttemptRow"]["properties"]
    assert attempt["result"]["enum"] == ["succeeded", "failed", None]
    assert "rescheduled" in attempt["outcome"]["enum"]
    assert ask(daemon, "/api/v1/jobs/5.0").json["hold_list"]
    wait_until(lambda: ask(daemon, "/api/v1/over-limit").json, "jobs over the limit")
    for component in document["components"]["schemas"].values():
        component["additionalProperties"] = False  # so that a field that is not declared fails
    asked = [(path, path.format(job="5.0", name="waste"), "200") for path in document["paths"]]
    for path, address, status in [*asked, ("/jobs/{job}", "/jobs/2.0", "default")]:
        body = ask(daemon, f"/api/v1{address}").json
        schema = document["paths"][path]["get"]["responses"][status]["content"]["application/json"]["schema"]
        assert body
        Draft202012Validator(schema | {"components": document["components"]}).validate(body)
