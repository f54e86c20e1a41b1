import math


def sizes(hook):
    return [request.json["count"] for request in hook.requests]


async def test_a_cluster_that_is_decided_over_some_seconds_is_one_small_message(office, hook):
    office.configure(webhook=hook.url)
    for count in (2000, 2000, 1000):
        await office.decide(count)
        assert await office.after(4) == 1
    assert await office.after(1) == math.inf
    [request] = hook.requests
    assert request.json["summary"] == [
        {"rule": "runaway", "action": "hold", "state": "done", "owner": "alice", "count": 5000}
    ]
    assert len(request.json["actions"]) == 10
    assert "and 4,990 more" in request.json["text"]
    assert len(request.body) < 5000
    assert office.counts() == (1, 0, 0)


async def test_a_trickle_is_sent_after_max_wait_and_then_once_per_cool_down(office, hook):
    office.configure(webhook=hook.url, max_wait="12s", cool_down="40s")
    for _ in range(23):
        await office.decide()
        await office.after(4)
    assert sizes(hook) == [3, 10, 10]


async def test_news_gathers_behind_an_undelivered_message(office, hook):
    office.configure(webhook=hook.url)
    hook.answers += [503] * 4
    for _ in range(5):
        await office.decide()
        await office.after(3600)
    await office.after(300)
    assert sizes(hook) == [1] * 5 + [4]


async def test_a_restart_in_the_middle_of_a_cluster_still_gives_one_message(office, hook):
    office.configure(webhook=hook.url)
    await office.decide(3)
    office.now += 600
    await office.restart()
    await office.after(1)
    await office.decide(2)
    await office.after(5)
    assert sizes(hook) == [5]


async def test_a_target_that_a_rule_names_twice_hears_once(office, hook):
    office.configure(webhook=hook.url)
    await office.decide(targets=["ops", "ops"])
    await office.after(5)
    assert sizes(hook) == [1]


async def test_many_owners_keep_a_message_small_and_failures_come_first(office, hook):
    office.configure(webhook=hook.url, sentences=1)
    for number in range(50):
        await office.decide(owner=f"user{number}")
    await office.decide(state="failed", detail="permission denied")
    await office.after(5)
    body = hook.requests[0].json
    assert (body["count"], len(body["summary"])) == (51, 20)
    assert body["text"].startswith("condor-ledger: 51 decisions by runaway (1 failed)\n")
    assert "and 31 other decisions" in body["text"]
    assert "the limit is 24h (permission denied)" in body["text"]


async def test_a_message_says_that_a_rule_only_observed(office, hook):
    office.configure(webhook=hook.url, sentences=1)
    await office.decide(2, state="observed")
    await office.after(5)
    assert hook.requests[0].json["observed_only"] is True
    assert hook.requests[0].json["text"].splitlines() == [
        "condor-ledger: 2 decisions by runaway (observed only)",
        "",
        "runaway: hold observed for 2 jobs of alice (the rule only observes: nothing was done)",
        "",
        "job 1.1 of alice, hold observed: runaway: attempt 1 has run 24h 0m on wn1; the limit is 24h",
        "and 1 more",
        "",
        "To list them all: condor-ledger actions --since 2026-09-21T14:13:20Z --rule runaway",
    ]
