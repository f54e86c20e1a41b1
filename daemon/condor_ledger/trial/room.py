"""`make_room` in a replay.

No slot ads are stored. So a waiting job is taken to need the cores and GPUs that it got in the end, or else
one core, and any host is taken to suit it and to have the memory, but no core free.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from condor_ledger.record.model import Job
from condor_ledger.rules import room
from condor_ledger.rules.decisions import Decision
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.fitting import Offer, cheapest, price
from condor_ledger.trial.playback import Playback

_LONGEST_REST_SECONDS = 300
_JOBS_PER_SECOND = 5


def seconds_between_passes(jobs: int) -> int:
    """A pass looks at the whole queue, so, as in the daemon, a larger one is passed over less often."""
    return min(max(room.SHORTEST_REST_SECONDS, jobs // _JOBS_PER_SECOND), _LONGEST_REST_SECONDS)


def one_pass(
    engine: Engine, queue: Sequence[Playback], now: float
) -> Iterator[tuple[Job, Playback, Decision]]:
    """Each waiting job with each of its victims. Remember each decision before asking for the next."""
    rule = engine.rules[0]
    by_schedd: defaultdict[str | None, dict[str, Playback]] = defaultdict(dict)
    for each in queue:
        by_schedd[each.story.schedd][each.job.key] = each
    for playbacks in by_schedd.values():
        for waiting, victims in room.pairings(engine, rule, [each.job for each in playbacks.values()], now):
            slots = room.slots_of(engine, rule, victims, now)
            chosen = [playbacks[offer.name] for offer in _cheapest(playbacks[waiting.key].story.final, slots)]
            views = [engine.view(each.job, now) for each in chosen]
            decisions = room.decide(engine, rule, engine.view(waiting, now), views)
            for victim, decision in zip(chosen, decisions, strict=False):
                yield waiting, victim, decision


def _cheapest(waiting: Job, slots: Iterable[tuple[str, Job, float]]) -> list[Offer]:
    cores, gpus = next(((each.cpus, each.gpus or 0) for each in waiting.attempts if each.cpus), (1, 0))
    sizes: dict[str, tuple[float, float]] = {}
    by_host: defaultdict[str | None, list[Offer]] = defaultdict(list)
    for _, job, cost in slots:
        attempt = job.attempts[-1]
        sizes[job.key] = attempt.cpus or 1, attempt.gpus or 0
        by_host[attempt.host].append(Offer(job.key, cost, sizes[job.key]))

    def is_enough(offers: Sequence[Offer]) -> bool:
        freed = [sizes[offer.name] for offer in offers]
        return sum(size[0] for size in freed) >= cores and sum(size[1] for size in freed) >= gpus

    return min(filter(None, (cheapest(each, is_enough) for each in by_host.values())), key=price, default=[])
