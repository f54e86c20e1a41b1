"""How long a running job has made no CPU progress, or left its GPUs idle, by its starter's reports.

How it works. The starter reports the job's CPU time every 5 minutes, and the shadow passes the latest report
on to the queue every 15. So figures that stand still prove nothing. But each report has the age of the job
at which it was made, StatsLifetimeStarter. Only the time between two reports is counted, and not if the job
was suspended, disconnected or transferring in between. `follow` takes a `Watch` from one look at the ad to
the next. The reconciler keeps it in memory, and stores it when a stall passes a round length or ends.

GPU use comes as an average since the start, so average times age is the GPU time. The average can be older
than its report, which leaves that product in doubt, the more so the busier the GPUs have been.

What it assumes. HTCondor sees all of the job's processes. The GPU average is at most `GPU_LAG_SECONDS` old.

How it can fail. Without cgroups HTCondor misses processes that live for a second or so, and nothing in
the job's ad tells such a host, so a rule acts on CPU time only with `trust_cpu_time`. A GPU monitor that
dies while the average is exactly 0 looks like idle GPUs. Owners can edit the figures, or just burn CPU.
"""

from typing import NamedTuple

from msgspec.structs import replace

from condor_ledger.record.observations import Figures, GpuSpell, Pauses, StarterReport, Watch

IDLE_SHARE = 0.01  # of a core or a GPU. A hung job still polls, and logs that it is waiting
# The GPU time of a stall is proven to be under this share. To prove 1% would take most of a day.
_DOUBTFUL_SHARE = 0.05
GPU_LAG_SECONDS = 600  # twice the startd's default UPDATE_INTERVAL, at which it hands the average on
_ROUNDING_SECONDS = 2  # user and system time each come in whole seconds
_SHORTEST_SECONDS = 30  # without cgroups, HTCondor samples CPU time only every 15 s
_LONGEST_TRICKLE_SECONDS = 3600  # or a long time between two looks could hide real work at its end
# Up to each length, a stall is stored at every multiple of a step. So a round limit is passed on time.
_STEPS = ((60, 10), (900, 60), (3600, 300), (7200, 900), (21600, 1800), (86400, 3600), (259200, 21600))
_LONGEST_STEP = 86400
_AT_THE_START = StarterReport(0, 0)
_NO_PAUSES = Pauses()


class Look(NamedTuple):
    """What one look at a running job's ad gives."""

    report: StarterReport
    figures: Figures
    is_running: bool  # by its status
    has_gpus: bool
    asks_for_gpus: bool

    @property
    def pauses(self) -> Pauses:
        figures = self.figures
        return Pauses(
            not self.is_running or bool(figures.transferring_since or figures.disconnected_since),
            figures.suspended_seconds,
            figures.saved_at,
            figures.checkpoint_number,
            figures.reconnect_tries,
            figures.shadow_starts or 1,
        )


class Stall(NamedTuple):
    since: int  # the job's age at its beginning
    seconds: int
    of_gpus: bool = False


def stall_of(watch: Watch) -> Stall | None:
    """A job with GPUs may need no CPU, so it is stalled only if they are idle."""
    if not watch.has_gpus:
        stall = Stall(watch.cpu_since, watch.cpu_seconds)
    elif (gpus := watch.gpus) is None:
        return None
    elif watch.asks_for_gpus:
        stall = Stall(gpus.since, gpus.idle, of_gpus=True)
    else:
        stall = Stall(watch.cpu_since, min(watch.cpu_seconds, gpus.idle))
    return stall if stall.seconds >= _SHORTEST_SECONDS else None


def is_worth_storing(watch: Watch, stored: Watch | None) -> bool:
    return _rounded(stall_of(watch)) != _rounded(stall_of(stored) if stored else None)


def _rounded(stall: Stall | None) -> tuple[int, int] | None:
    if stall is None:
        return None
    step = next((step for up_to, step in _STEPS if stall.seconds < up_to), _LONGEST_STEP)
    return stall.since, stall.seconds - stall.seconds % step


def follow(last: Watch | None, look: Look) -> Watch:
    """`last` is from an earlier look at the same attempt."""
    report, pauses = look.report, look.pauses
    if last is None:
        if pauses != _NO_PAUSES:  # the report can be from before a pause, or from an earlier attempt
            return Watch(report, pauses, False, look.has_gpus, look.asks_for_gpus, cpu_since=report.age)
        last = Watch(_AT_THE_START, pauses, is_unbroken=True, gpus=GpuSpell(0, 0))
    is_unbroken = pauses == last.pauses and not pauses.is_paused
    is_overtaken = last.is_unbroken and report.age < last.report.age and report.cpu <= last.report.cpu
    if report.age == last.report.age or is_overtaken:
        # A shadow that reconnects sets the CPU time to 0 until the next report.
        return replace(last, pauses=pauses, is_unbroken=last.is_unbroken and is_unbroken)
    passed = report.age - last.report.age
    counted = passed if last.is_unbroken and is_unbroken and passed > 0 else 0
    watch = Watch(report, pauses, is_unbroken, look.has_gpus, look.asks_for_gpus, cpu_since=report.age)
    used = report.cpu - last.report.cpu
    excess = max(0, last.cpu_excess + used - _trickle(counted))
    if passed > 0 and used >= 0 and excess <= min(_ROUNDING_SECONDS, _trickle(last.cpu_seconds)):
        watch.cpu_since, watch.cpu_excess = last.cpu_since, excess
        watch.cpu_seconds = last.cpu_seconds + counted
    if look.has_gpus:
        watch.gpus = _follow_gpus(last, look, counted)
    return watch


def _trickle(seconds: int) -> float:
    return IDLE_SHARE * min(seconds, _LONGEST_TRICKLE_SECONDS)


def _follow_gpus(last: Watch, look: Look, counted: int) -> GpuSpell | None:
    age, average, spell = look.report.age, look.report.gpu_average, last.gpus
    before = last.report.gpu_average
    # On a host that does not monitor its GPUs, the ad keeps the average of an earlier attempt.
    if average is None or (spell is None and average == before and look.figures.job_starts > 1):
        return None
    anew = GpuSpell(age, average)
    if spell is None or age < last.report.age:
        return anew
    if average > (before or 0) and average * age - (before or 0) * last.report.age > _trickle(counted):
        return anew
    seconds, used = spell.seconds + counted, average * age - spell.average * spell.since
    if used - average * GPU_LAG_SECONDS > IDLE_SHARE * seconds:
        return anew
    if average == before != 0:  # it would fall if it were fresh
        return replace(spell, seconds=seconds)
    measured = max(0, seconds - GPU_LAG_SECONDS)
    is_proven = used + spell.average * GPU_LAG_SECONDS <= _DOUBTFUL_SHARE * measured
    return replace(spell, seconds=seconds, idle=measured if is_proven else 0)
