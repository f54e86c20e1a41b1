"""A seeded record with a little of everything that the verdicts on hosts tell apart."""

from tests.reports.samples import NOON, Sample

_GOOD = [("completed", "job", "succeeded")] * 8 + [
    *[("evicted", "pool", None), ("rescheduled", "pool", None), ("removed", "user", None)],
    ("running", None, None),
]
_BAD = [("completed", "job", "failed"), ("error", "host", None), ("disconnected", "network", None)]


def unruly_pool(rng, jobs):
    """Some hosts, some clusters and one stretch of time fail far more often than the rest."""
    sample, seconds = Sample(), rng.choice([200, 20_000])
    hosts = [f"wn{number}" for number in range(rng.choice([2, 4, 8, 20]))]
    hosts += rng.choice([[], [], ["192.0.2.1", "192.0.2.99", None]])
    clusters, usual = rng.choice([1, 4, jobs // 3]), rng.choice([0.02, 0.1, 0.25])
    faults = {name: rng.choice([0] * 4 + [0.5, 1]) for name in [*hosts[:4], *range(1, clusters)]}
    outage, mended = rng.random(), rng.choice([0.5, 2])
    endings = rng.choice([_BAD, _BAD[:1], _BAD[1:2]])

    def attempt(cluster, host, at):
        fault = max(faults.get(host, 0) * (at < mended), faults.get(cluster, 0), outage < at < outage + 0.05)
        outcome, cause, result = rng.choice(endings if rng.random() < max(usual, fault) else _GOOD)
        opened, wall = NOON + int(at * seconds), rng.choice([3, 3, 20, 400])
        started = outcome != "error" and (outcome != "running" or rng.random() < 0.7)
        number = hosts.index(host)
        return {
            **{"outcome": outcome, "cause": cause, "result": result, "reason": rng.choice("aab")},
            **{"opened_at": opened, "ended_at": None if outcome == "running" else opened + wall},
            **{"executed": started, "started_at": opened if started else None},
            "wall_seconds": wall if started else None,
            "host": host,
            "address": None if number % 5 == 4 else f"192.0.2.{number}",
            "site": rng.choice([f"site{number % 3}"] * 3 + [None]),
            "node_hosts": [host, *rng.sample(hosts, 2)] if rng.random() < 0.02 else None,
            "trusted": rng.random() < 0.99,
        }

    for proc in range(jobs):
        cluster, at, own = rng.randrange(clusters), rng.random(), rng.sample(hosts, rng.choice([1, 2]))
        attempts = [attempt(cluster, rng.choice(own), at + n / 200) for n in range(rng.choice([1, 1, 2, 7]))]
        transfer = [[NOON, NOON + int(at * seconds), own[0], "failed", "host", "no space", 0, 0]]
        sample.job(
            f"{cluster}.{proc}",
            *attempts,
            owner=["alice", "bob", None][cluster % 3],
            common_transfers=transfer if rng.random() < 0.02 else None,
        )
    return sample.connection
