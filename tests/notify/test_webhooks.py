import asyncio
import logging
import math
from email.utils import formatdate

import pytest

from condor_ledger.config import convert
from condor_ledger.notify.settings import NotifySettings
from tests.support.receivers import GARBAGE, HANG, SECRET, WebhookReceiver
from tests.support.waiting import wait_until


async def test_each_retry_is_identical_and_waits_longer_also_after_a_restart(office, hook):
    office.configure(webhook=hook.url)
    hook.answers += [500] * 9
    await office.decide()
    delays = [5]
    while (delay := await office.after(delays[-1])) < math.inf:
        delays.append(delay)
        await office.restart()
        assert office.counts() == (0, 0, 1)
    assert delays[1:] == [5, 10, 20, 40, 80, 160, 320, 600, 600]
    first = hook.requests[0]
    assert hook.requests == [first] * 10
    assert first.key == first.json["idempotency_key"]
    assert office.counts() == (1, 0, 0)


@pytest.mark.parametrize(
    ("header", "delay"), [("120", 120), ("date", 95), ("soon", 5), ("-3", 5), ("9" * 400, 86395)]
)
async def test_retry_after_is_honoured(office, hook, header, delay):
    office.configure(webhook=hook.url)
    value = formatdate(office.now + 100, usegmt=True) if header == "date" else header
    hook.answers.append((429, {"Retry-After": value}))
    await office.decide()
    assert await office.after(5) == delay


@pytest.mark.parametrize("status", [301, 307, 400, 404, 410])
async def test_a_refusal_or_a_redirect_is_given_up(office, hook, caplog, status):
    office.configure(webhook=hook.url)
    hook.answers.append((status, {"Location": hook.url + "/moved"}))
    await office.decide()
    assert await office.after(5) == math.inf
    [request] = hook.requests
    assert f"gave up message {request.key} (1 decision): HTTP {status}" in caplog.text
    assert office.counts() == (0, 1, 0)


async def test_an_old_message_is_given_up(office, hook, caplog):
    office.configure(webhook=hook.url)
    hook.answers.append(503)
    await office.decide()
    await office.after(5)
    assert await office.after(86400) == math.inf
    assert "it is older than 24h" in caplog.text
    assert (len(hook.requests), office.counts()) == (1, (0, 1, 0))


async def test_no_failure_gives_the_url_away(office, caplog, tmp_path):
    caplog.set_level(logging.INFO)
    hook = WebhookReceiver()
    office.configure(webhook=hook.url, timeout="0.5s")
    await office.decide()
    await office.after(5)
    hook.answers += [GARBAGE, HANG]
    with hook:
        await office.after(5)
        await office.after(10)
    assert "Connection refused; trying again in 5s" in caplog.text
    assert "no answer within 0.5s; trying again in 20s" in caplog.text
    assert SECRET not in caplog.text + repr(office.target)
    assert not any(SECRET.encode() in file.read_bytes() for file in tmp_path.glob("ledger.db*"))


async def test_the_url_can_come_from_a_file_that_is_mended_later(office, hook, tmp_path, caplog):
    file = tmp_path / "url"
    office.configure(webhook_file=str(file))
    await office.decide()
    await office.after(5)
    assert f"cannot read webhook_file {file}: No such file" in caplog.text
    file.write_text(SECRET)
    await office.after(5)
    assert "does not hold an http" in caplog.text
    file.write_text(hook.url + "\n")
    await office.after(10)
    assert len(hook.requests) == 1


async def test_https_needs_a_trusted_certificate(office, certificate, caplog):
    context, ca_file = certificate
    with WebhookReceiver(context) as hook:
        office.configure(webhook=hook.url)
        await office.decide()
        await office.after(5)
        assert "certificate is not trusted" in caplog.text
        office.configure(webhook=hook.url, ca_file=ca_file)
        await office.after(5)
    assert len(hook.requests) == 1


@pytest.mark.parametrize("format", ["json", "slack"])
async def test_a_job_s_text_makes_no_mention_link_or_line(office, hook, format):
    office.configure(webhook=hook.url, format=format)
    text = "<!channel> @here <https://a.test|b> [c](d) www.e.test\nforged\u202e & " + "<" * 9000
    await office.decide(10, owner=text, explanation=text, detail=text)
    await office.after(5)
    body = hook.requests[0].json
    blocks = [block["text"] for block in body.get("blocks", [])]
    assert bool(blocks) == (format == "slack")
    assert all(block["type"] == "plain_text" and len(block["text"]) <= 3000 for block in blocks)
    shown = body["text"] + "".join(block["text"] for block in blocks)
    assert "&lt;!channel&gt;" in shown
    assert [bad for bad in ("<", "@here", "://", "](", "www.", "\nforged", "\u202e") if bad in shown] == []


async def test_a_changed_url_gets_the_waiting_message_but_a_mailbox_does_not(office, hook, smtp, caplog):
    office.configure(webhook=hook.url)
    hook.answers += [503, 503]
    await office.decide()
    await office.after(5)
    office.configure(webhook=hook.url + "/new")
    await office.after(5)
    assert hook.requests[1].path.endswith("/new")
    office.configure(email="ops@example.org", **smtp.settings)
    await office.after(10)
    assert "changed between mail and webhook" in caplog.text
    assert (smtp.mails, office.counts()) == ([], (0, 1, 0))


async def run_until(office, condition, what):
    running = asyncio.create_task(office.outbox.run())
    try:
        await asyncio.to_thread(wait_until, condition, what, 30)
        assert not running.done()
    finally:
        running.cancel()
        await asyncio.wait([running])


async def test_a_target_that_left_the_configuration_is_cleared_at_the_start(office, hook, caplog):
    office.configure(webhook=hook.url)
    hook.answers.append(503)
    await office.decide()
    await office.after(5)
    await office.decide(2)
    await office.restart()
    office.outbox.configure({})
    await run_until(office, lambda: office.counts() == (0, 2, 0), "both to be given up")
    assert "gave up news of 2 decisions: the target has left the configuration" in caplog.text
    assert await office.after(3600) == math.inf


async def test_a_hung_target_delays_no_other(office, hook):
    with WebhookReceiver() as hung:
        hung.answers.append(HANG)
        keys = {"quiet": "0s", "cool_down": "0s", "timeout": "1h"}
        targets = {"hung": convert({"webhook": hung.url, **keys}, NotifySettings)}
        office.outbox.configure(targets)
        await office.decide(targets=["hung"])

        async def add_a_target():
            await asyncio.to_thread(wait_until, lambda: hung.requests, "the first request")
            office.outbox.configure(targets | {"ops": convert({"webhook": hook.url, **keys}, NotifySettings)})
            await office.decide(targets=["hung", "ops"])

        await asyncio.gather(add_a_target(), run_until(office, lambda: office.counts()[0], "the message"))
    assert (len(hung.requests), len(hook.requests)) == (1, 1)
