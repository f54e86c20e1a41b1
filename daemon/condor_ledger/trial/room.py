"""`make_room` in a replay. No slot ads are stored, so any victim's slot is taken to suit any waiting job."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

from condor_ledger.record.model import Job
from condor_ledger.rules import room
from condor_ledger.rules.decisions import Decision
from condor_ledger.rules.engine import Engine
from condor_ledger.trial.playback import Playback

_LONGEST_REST_SECONDS = 300
_JOBS_PER_SECOND = 5


def seconds_between_passes(jobs: int) -> int:
    """A pass looks at the whole queue, so, as in the daemon, a larger one is passed over less often."""
    return min(max(room.SHORTEST_REST_SECONDS, jobs // _JOBS_PER_SECOND), _LONGEST_REST_SECONDS)


def one_pass(
    engine: Engine, queue: Sequence[Playback], now: float
) -> Iterator[tuple[Job, Playback, Decision]]:
    """Each waiting job with its victim. Remember each decision before asking for the next."""
    rule = engine.rules[0]
    by_schedd: defaultdict[str | None, dict[str, Playback]] = defaultdict(dict)
    for each in queue:
        by_schedd[each.story.schedd][each.job.key] = each
    for playbacks in by_schedd.values():
        for waiting, victims in room.pairings(engine, rule, [each.job for each in playbacks.values()], now):
            for _, victim in islice(room.slots_of(engine, rule, victims, now), 1):
                if decision := room.decide(engine, rule, engine.view(waiting, now), engine.view(victim, now)):
                    yield waiting, playbacks[victim.key], decision
