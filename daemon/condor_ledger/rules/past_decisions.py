"""What has been decided about the jobs in the queue, so that a rule fires once in each episode."""

from bisect import insort
from collections.abc import Sequence

from condor_ledger.record.model import Job
from condor_ledger.rules.actions import ACTIONS, Call
from condor_ledger.rules.decisions import DROP_AVOID_LIST, Action, ActionState

_TOOK_PLACE = frozenset({ActionState.PENDING, ActionState.DONE})


class PastDecisions:
    def __init__(self) -> None:
        self.resumed_at = 0.0
        self._actions: dict[str, list[Action]] = {}  # by job key, oldest first
        self._serving: dict[str, list[Action]] = {}  # the victims' actions, by the waiting job's key
        self._keys: dict[str | None, str] = {}  # job keys by GlobalJobId
        self._unselected: dict[str, set[str]] = {}  # by job key: the rules whose `where` has been false
        self._avoiding: set[str] = set()  # the keys of the jobs that a decision has told to avoid hosts

    def remember(self, action: Action) -> None:
        self._actions.setdefault(action.job_key, []).append(action)
        self._keys[action.global_job_id] = action.job_key
        if ACTIONS[action.action].call is Call.AVOID_HOSTS:
            self._avoiding.add(action.job_key)
        if action.for_job_key:
            self._serving.setdefault(action.for_job_key, []).append(action)

    def forget(self, job_key: str) -> None:
        for action in self._actions.pop(job_key, ()):
            self._keys.pop(action.global_job_id, None)
        self._serving.pop(job_key, None)
        self._unselected.pop(job_key, None)
        self._avoiding.discard(job_key)

    def note_unselected(self, job_key: str, rule: str) -> None:
        self._unselected.setdefault(job_key, set()).add(rule)

    def was_unselected(self, job_key: str, rule: str) -> bool:
        return rule in self._unselected.get(job_key, ())

    def move(self, removed_key: str, job: Job) -> None:
        """A job has turned out to be part of this one, which has then had its decisions too."""
        if removed_key in self._avoiding:
            self._avoiding.remove(removed_key)
            self._avoiding.add(job.key)
        for action in self._actions.pop(removed_key, ()):
            action.move_to(job)
            self._keys[action.global_job_id] = job.key
            insort(self._actions.setdefault(job.key, []), action, key=lambda each: each.action_id)

    def other_key_of(self, job: Job) -> str | None:
        """A key depends on what was read first, so after a restore a job can get another."""
        key = self._keys.get(job.global_job_id) if job.global_job_id and job.trusted else None
        return key if key and key != job.key and key.startswith(f"{job.job_id}-") else None

    def of(self, job_key: str) -> Sequence[Action]:
        return self._actions.get(job_key, ())

    def last_in_force(
        self, job_key: str, rule: str, *, enforce: bool, step: str | None = None
    ) -> Action | None:
        """The rule's last decision, or its last such step, unless there is reason to decide again."""
        for action in reversed(self.of(job_key)):
            if action.rule == rule and _step_of(action) == step:
                return action if self.is_in_force(action, enforce=enforce) else None
        return None

    def is_in_force(self, action: Action, *, enforce: bool) -> bool:
        return not (
            action.state is ActionState.STALE
            or (_waits_for_resume(action) and (action.finished_at or 0) < self.resumed_at)
            or (action.state is ActionState.OBSERVED and enforce and ACTIONS[action.action].call is not None)
        )

    def is_served(self, waiting: Job, *, enforce: bool) -> bool:
        """One hand-over for each spell of waiting. A decision that went stale took no victim."""
        return any(
            action.decided_at >= waiting.state_since and self.is_in_force(action, enforce=enforce)
            for action in self._serving.get(waiting.key, ())
        )

    def hand_overs(self) -> list[Action]:
        return [action for actions in self._serving.values() for action in actions]

    def times(self, job_key: str, rule: str, name: str, *, enforce: bool) -> int:
        """How often the action was taken; for a rule that only observes, how often it would have been."""
        states = _TOOK_PLACE if enforce else {ActionState.OBSERVED}
        return sum(a.rule == rule and a.action == name and a.state in states for a in self.of(job_key))

    def retries_in_force(self, job_key: str) -> list[Action]:
        """Those whose hosts may be on the job's avoid list, even if the vacate then failed."""
        retries: list[Action] = []
        for action in self.of(job_key) if job_key in self._avoiding else ():
            avoids = ACTIONS[action.action].call is Call.AVOID_HOSTS
            if avoids and (action.tries or action.state is ActionState.PENDING):
                retries.append(action)
            elif action.action == DROP_AVOID_LIST and action.state is ActionState.DONE:
                retries = []
        return retries


def _step_of(action: Action) -> str | None:
    return action.action if ACTIONS[action.action].is_step else None


def _waits_for_resume(action: Action) -> bool:
    """The cause of a refusal can be mended."""
    failed = action.state is ActionState.FAILED and ACTIONS[action.action].repeatable
    return failed or (action.state is ActionState.BLOCKED and not action.is_withheld)
