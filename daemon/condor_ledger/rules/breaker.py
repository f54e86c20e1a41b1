"""Stopping a rule that hits too many jobs, as a mistaken one would."""

from collections import Counter, defaultdict, deque

from condor_ledger.durations import format_limit
from condor_ledger.rules.settings import BreakerSettings

EVERYONE = ""

BreakerKey = tuple[str, str]  # rule and owner


class Breaker:
    """One owner's jobs open it for that owner alone, and what it then blocks counts towards nothing."""

    def __init__(self, settings: BreakerSettings, opened: dict[BreakerKey, float]) -> None:
        self.settings = settings
        self.opened = opened
        self._recent: defaultdict[str, deque[tuple[float, str]]] = defaultdict(deque)
        self._counts: Counter[BreakerKey] = Counter()

    @property
    def window(self) -> float:
        return self.settings.window

    def count(self, rule: str, owner: str | None, time: float) -> None:
        self._recent[rule].append((time, _named(owner)))
        self._counts[rule, _named(owner)] += 1

    def take_back(self, rule: str, owner: str | None, time: float) -> None:
        """The decision of that time changed nothing, and the one that replaces it will be counted."""
        if (entry := (time, _named(owner))) in self._recent[rule]:
            self._recent[rule].remove(entry)
            self._counts[rule, _named(owner)] -= 1

    def admit(self, rule: str, owner: str | None, now: float) -> str | None:
        """Count one more action, or say why there must be none."""
        self._forget_before(rule, now - self.window)
        within = f"within {format_limit(self.window)}; `condor-ledger rules resume` closes it"
        if (rule, EVERYONE) in self.opened or len(self._recent[rule]) >= self.settings.overall:
            self.opened.setdefault((rule, EVERYONE), now)
            return f"the breaker is open: this rule went past {self.settings.overall} actions {within}"
        key = (rule, _named(owner))
        if key in self.opened or self._counts[key] >= self.settings.per_owner:
            self.opened.setdefault(key, now)
            most = self.settings.per_owner
            return f"the breaker is open for {key[1]}: this rule went past {most} actions {within}"
        self.count(rule, owner, now)
        return None

    def close(self, resumed_at: float) -> None:
        self.opened = {key: time for key, time in self.opened.items() if time > resumed_at}
        for rule in self._recent:
            self._forget_before(rule, resumed_at)

    def _forget_before(self, rule: str, time: float) -> None:
        recent = self._recent[rule]
        while recent and recent[0][0] < time:
            self._counts[rule, recent.popleft()[1]] -= 1


def _named(owner: str | None) -> str:
    return owner or "an unknown owner"
