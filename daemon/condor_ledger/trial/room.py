"""`make_room` in a replay. No slot ads are stored, so any victim's slot is taken to suit any waiting job."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from condor_ledger.record.model import Job
from condor_ledger.rules import room
from condor_ledger.rules.decisions import Decision
from condor_ledger.rules.engine import Engine
from condor_ledger.trial.playback import Playback

Served = dict[tuple[str, str], int]  # by rule and job key: when the spell of waiting began

_SHORTEST_REST_SECONDS = 2
_LONGEST_REST_SECONDS = 300
_JOBS_PER_SECOND = 5


def seconds_between_passes(jobs: int) -> int:
    """A pass looks at the whole queue, so, as in the daemon, a larger one is passed over less often."""
    return min(max(_SHORTEST_REST_SECONDS, jobs // _JOBS_PER_SECOND), _LONGEST_REST_SECONDS)


def one_pass(
    engine: Engine, queue: Sequence[Playback], served: Served, now: float
) -> Iterator[tuple[Job, Playback, Decision]]:
    """Each waiting job with its victim. Remember each decision before asking for the next."""
    rule = engine.rules[0]
    by_schedd: defaultdict[str | None, dict[str, Playback]] = defaultdict(dict)
    for each in queue:
        if each.job.running or served.get((rule.name, each.job.key)) != each.job.state_since:
            by_schedd[each.story.schedd][each.job.key] = each
    for playbacks in by_schedd.values():
        for waiting, victims in room.pairings(engine, rule, [each.job for each in playbacks.values()], now):
            views = (engine.view(job, now) for job in victims)
            victim = next((view for view in views if room.may_be_victim(engine, rule, view)), None)
            if victim and (decision := room.decide(engine, rule, engine.view(waiting, now), victim)):
                served[rule.name, waiting.key] = waiting.state_since
                yield waiting, playbacks[victim.job.key], decision
