"""The clocks that a limit is measured on. Other modules ask `CLOCKS`, and never a clock's name."""

import re
from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from condor_ledger.durations import format_duration
from condor_ledger.record.fold.progress import SAME_START_SECONDS
from condor_ledger.record.model import Attempt, Job, State
from condor_ledger.record.stalls import stall_of
from condor_ledger.rules.facts import JobView
from condor_ledger.rules.proof import Proven, last_saved_at, run_seconds

ON_A_SLOT = frozenset({State.RUNNING, State.SUSPENDED})
_SPELL = re.compile(r"(?P<state>idle|held)@(?P<since>\d+)#\d+")


class ClockReading(Struct, gc=False):
    episode: str  # a rule fires once in each
    seconds: float
    rate: float = 1  # clock seconds in each real second, until the job's next event
    is_bound: bool = False  # it rests on an unread stretch, and the job may have used more
    sentence: str | None = None  # in place of the clock's


class Clock(Struct, frozen=True):
    states: frozenset[State]  # those in which it can exist
    read: Callable[[JobView], ClockReading | None]
    when: str  # ends "the rule acts when ...", with {} for the limit
    sentence: str  # with {time}, {attempt}, {on_host} and {now}
    # Only a clock that runs on across a rescheduling has this, and tells it from the first one on.
    sentence_for_run: str | None = None
    kind: str = "other"  # the metrics' label, which the shipped alerts go by
    adds_up: bool = False  # over all the job's attempts, rather than within one episode
    uses_speeds: bool = False  # so it can run faster than the job ages
    needs_queue: bool = False  # no log tells of it, so it can be replayed only where a daemon watched
    # Only a clock that rests on HTCondor's count of CPU time has this. It is the clock without that part.
    without_cpu_time: "Clock | None" = None

    @property
    def spans_slots(self) -> bool:
        return self.sentence_for_run is not None

    def tell(self, view: JobView, reading: ClockReading, time: str | None = None) -> str:
        """`time` takes the place of the reading."""
        job = view.job
        host = job.attempts[-1].host if job.attempts else None
        attempt, on_host = f"attempt {len(job.attempts)}", f" on {host}" if host else ""
        was_rescheduled = view.is_between_slots or len(view.run) > 1
        sentence = self.sentence_for_run if self.sentence_for_run and was_rescheduled else self.sentence
        return (reading.sentence or sentence).format(
            time=("at least " if reading.is_bound else "") + (time or format_duration(reading.seconds)),
            attempt=attempt,
            on_host=on_host,
            now=f"now in {attempt}{on_host}" if job.running else "now waiting for its next slot",
        )


def episode_of(job: Job, run: Sequence[Attempt] | None = None) -> str:
    """The run, or else the spell of being idle or held, that the job is in. Pass the run if it is at hand."""
    run = job.current_run if run is None else run
    return run[0].tag if run else spell_of(job)


def spell_of(job: Job) -> str:
    """The job's stay in its present state. A wait for the next slot is one too, within its run."""
    return f"{job.state}@{job.state_since}#{job.holds}"


def is_same_episode(decided: str, decided_at: float, episode: str) -> bool:
    """The queue, or a log that is read late, can date a spell a little otherwise and add earlier holds."""
    if decided == episode:
        return True
    old, new = _SPELL.fullmatch(decided), _SPELL.fullmatch(episode)
    if old is None or new is None or old["state"] != new["state"]:
        return False
    since = int(new["since"])
    return abs(since - int(old["since"])) <= SAME_START_SECONDS < decided_at - since


def _reading(episode: str, proven: Proven, rate: float = 1) -> ClockReading:
    return ClockReading(episode, proven.seconds, rate, proven.is_bound)


def _over_the_run(measure: Callable[[JobView], ClockReading]) -> Callable[[JobView], ClockReading | None]:
    """Between two slots such a clock stands still, so that a job that is over its limit stays so."""

    def read(view: JobView) -> ClockReading | None:
        attempt = view.job.running
        has_started = attempt is not None and attempt.started_at is not None
        if not (has_started or view.is_between_slots):
            return None
        reading = measure(view)
        if attempt is None or not has_started or attempt.suspended_since is not None:
            reading.rate = 0
        return reading

    return read


@_over_the_run
def _attempt(view: JobView) -> ClockReading:
    return _reading(view.run[0].tag, view.proof.of_run(view.run))


@_over_the_run
def _total(view: JobView) -> ClockReading:
    return _reading(view.run[0].tag, view.proof.total())


@_over_the_run
def _work(view: JobView) -> ClockReading:
    seconds = view.speeds.work_seconds(view.job, view.now, view.proof)
    return ClockReading(view.run[0].tag, seconds, view.speeds.factor(view.run[-1]), bool(view.proof.unread))


def _since_checkpoint(view: JobView) -> ClockReading | None:
    attempt = view.job.running
    if attempt is None or attempt.started_at is None:
        return None
    episode = f"{attempt.tag}@{last_saved_at(attempt) or ''}"
    return _reading(episode, view.proof.unsaved(attempt), 1 if attempt.suspended_since is None else 0)


def _in_state(view: JobView) -> ClockReading | None:
    job = view.job
    return _reading(spell_of(job), view.proof.in_state()) if job.state_known else None


def _while(began: Callable[[Attempt], int | None]) -> Callable[[JobView], ClockReading | None]:
    def read(view: JobView) -> ClockReading | None:
        attempt = view.job.running
        if attempt is None or (since := began(attempt)) is None:
            return None
        return _reading(f"{attempt.tag}@{since}", view.proof.in_spell(attempt, since))

    return read


def _stalled(view: JobView) -> ClockReading | None:
    """It stands still between two of the starter's reports, as only the next one can prove more."""
    attempt = view.job.running
    if attempt is None or attempt.watch is None or (stall := stall_of(attempt.watch)) is None:
        return None
    if attempt.suspended_since or attempt.disconnected_since or attempt.transferring_since:
        return None
    seconds = min(stall.seconds, run_seconds(attempt, view.now))  # the execute host's clock can step
    sentence = _GPUS_IDLE.sentence if stall.of_gpus else None
    return ClockReading(f"{attempt.tag}@stall{stall.since}", seconds, 0, True, sentence)


def _gpus_idle(view: JobView) -> ClockReading | None:
    watch = view.job.running.watch if view.job.running else None
    return _stalled(view) if watch and watch.asks_for_gpus else None


_GPUS_IDLE = Clock(
    frozenset({State.RUNNING}),
    _gpus_idle,
    "it has left its GPUs idle for {}",
    "{attempt} has left its GPUs idle for {time}{on_host}",
    needs_queue=True,
)
_IN_ALL = "the job has run {time} in all, {now}"
_REFERENCE_WORK = "the job has done {time} of reference work, {now}"
CLOCKS = {
    "attempt": Clock(
        ON_A_SLOT,
        _attempt,
        "its attempt has run for {}",
        "{attempt} has run {time}{on_host}",
        "the job has run {time} without a restart, {now}",
        kind="runaway",
    ),
    "total": Clock(
        ON_A_SLOT,
        _total,
        "it has run for {} over all its attempts",
        _IN_ALL,
        _IN_ALL,
        kind="runaway",
        adds_up=True,
    ),
    "since_checkpoint": Clock(
        ON_A_SLOT,
        _since_checkpoint,
        "it has run for {} with no checkpoint",
        "{attempt} has run {time}{on_host} with no checkpoint",
        kind="runaway",
    ),
    "work": Clock(
        ON_A_SLOT,
        _work,
        "it has done {} of reference work",
        _REFERENCE_WORK,
        _REFERENCE_WORK,
        kind="runaway",
        adds_up=True,
        uses_speeds=True,
    ),
    "idle": Clock(
        frozenset({State.IDLE}), _in_state, "it has been idle for {}", "the job has been idle for {time}"
    ),
    "held": Clock(
        frozenset({State.HELD}),
        _in_state,
        "it has been held for {}",
        "the job has been held for {time}",
        kind="held",
    ),
    "suspended": Clock(
        frozenset({State.SUSPENDED}),
        _while(lambda attempt: attempt.suspended_since),
        "it has been suspended for {}",
        "{attempt} has been suspended for {time}{on_host}",
    ),
    "disconnected": Clock(
        ON_A_SLOT,
        _while(lambda attempt: attempt.disconnected_since),
        "it has been disconnected for {}",
        "{attempt}{on_host} has been disconnected for {time}",
    ),
    "transfer": Clock(
        ON_A_SLOT,
        _while(lambda attempt: attempt.transferring_since),
        "it has been transferring files for {}",
        "{attempt}{on_host} has been transferring files for {time}",
    ),
    "stalled": replace(
        _GPUS_IDLE,
        read=_stalled,
        when="it has shown no CPU progress, or left its GPUs idle, for {}",
        sentence="{attempt} has shown no CPU progress for {time}{on_host}",
        without_cpu_time=_GPUS_IDLE,
    ),
}
