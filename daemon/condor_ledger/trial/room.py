"""`make_room` in a replay. No slot ads are stored, so any victim's slot is taken to suit any waiting job."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from condor_ledger.record.model import Job
from condor_ledger.rules import room
from condor_ledger.rules.decisions import Decision
from condor_ledger.rules.engine import Engine
from condor_ledger.rules.rule import Rule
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
        jobs = [each.job for each in playbacks.values()]
        if not _any_pair_passes(engine, rule, jobs, now):
            continue
        for waiting, victims in room.pairings(engine, rule, jobs, now):
            views = (engine.view(job, now) for job in victims)
            victim = next((view for view in views if room.may_be_victim(engine, rule, view)), None)
            if victim and (decision := room.decide(engine, rule, engine.view(waiting, now), victim)):
                served[rule.name, waiting.key] = waiting.state_since
                yield waiting, playbacks[victim.job.key], decision


def _any_pair_passes(engine: Engine, rule: Rule, jobs: Sequence[Job], now: float) -> bool:
    """Most passes end here: trying `for_job` on each kind of job costs far less than judging victims."""
    assert rule.for_job is not None
    idle = (engine.view(job, now) for job in jobs if job.running is None)
    waiting = {tuple(map(v.my, rule.for_job.my_names)): v for v in idle if room.has_waited(rule, v)}
    on_slots = (engine.view(job, now) for job in jobs if waiting and job.running)
    running = {tuple(map(view.my, rule.for_job.target_names)): view for view in on_slots}
    return any(rule.serves(one, other) for one in waiting.values() for other in running.values())
