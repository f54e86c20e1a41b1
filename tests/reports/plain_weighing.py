"""What reports/host_peers.py works out in arrays, done for one failure at a time, with no care for speed."""

import math
from collections import Counter
from functools import cached_property

from condor_ledger.reports.host_model import Standing


def weigh(attempts):
    """Fills in the last fields of each failure. The attempts are in order of opening."""
    stages = [Stage(attempts, of_start) for of_start in (True, False)]
    for stage, other in (stages, stages[::-1]):
        for failure in filter(stage.is_failure, attempts):
            failures, tried = stage.rate(stage.usual, failure)
            other_failures, other_tried = other.rate(other.usual, failure)
            usual = (failures + 0.5) / (tried + 1) + other_failures / (other_tried + 1)
            stage.weigh(failure, min(1.0, max(0.02, usual)))
    discount_repeats(attempts)


def elsewhere(attempts, failure):
    return [each for each in attempts if each.place != failure.place]


def of_work(attempts, failure):
    return [each for each in attempts if each.work == failure.work]


def of_job(attempts, failure):
    return [each for each in attempts if each.job_key == failure.job_key]


class Stage:
    """Failures to start, or else failures after a start."""

    def __init__(self, attempts, of_start):
        self.of_start = of_start
        self.failures = list(filter(self.is_failure, attempts))
        self.passed = [a for a in attempts if a.started and (of_start or a.kind == "success")]
        self.lasted = [a for a in attempts if a.started and not a.failed and not a.is_fast]
        places = Counter(work for work, _ in {(each.work, each.place) for each in self.failures})
        self.broken = {work for work, number in places.items() if number > 1}
        self.broken -= {each.work for each in self.passed + self.lasted}
        tried = [a for a in attempts if (a.started or (of_start and a.failed)) and a.work not in self.broken]
        self.pool = self.yardstick(tried)
        self.by_end = self.yardstick(sorted((a for a in tried if a.kind != "running"), key=lambda a: a.at))

    def is_failure(self, attempt):
        return attempt.failed and attempt.started != self.of_start

    def yardstick(self, attempts):
        chosen, has_failed = [], {}
        for attempt in attempts:
            if not has_failed.get(attempt.place):
                chosen.append(attempt)
            has_failed[attempt.place] = self.is_failure(attempt)
        return chosen

    def rate(self, attempts, failure):
        others = elsewhere(attempts, failure)
        return sum(map(self.is_failure, others)), len(others)

    def nearby(self, attempts, failure):
        others = elsewhere(attempts, failure)
        before = sum(each.opened_at < failure.opened_at for each in others)
        return [self.rate(part, failure) for part in (others[:before][-50:], others[before:][:50])]

    @cached_property
    def usual(self):
        def is_excused(failure):
            failures, tried = self.rate(of_work(self.pool, failure), failure)
            return self.was_down_for(failure) or failures > (tried + 2) / 2

        return [each for each in self.pool if not (self.is_failure(each) and is_excused(each))]

    def was_down_for(self, failure):
        return (
            self.was_down(of_work(self.pool, failure), "opened_at", failure)
            or self.was_down(self.pool, "opened_at", failure)
            or (not failure.is_fast and self.was_down(self.by_end, "at", failure))
        )

    def was_down(self, yardstick, time, failure):
        needed = 3 if len({each.place for each in yardstick}) > 3 else 2
        edges, failing, good = [], [], []
        for attempt in yardstick:
            if self.is_failure(attempt):
                failing, good = [*failing, attempt], []
                if not len(edges) % 2 and len({each.place for each in failing}) >= needed:
                    edges.append(failing[0])
                continue
            failing = []
            if len(edges) % 2 and (self.of_start or attempt.kind == "success" or not attempt.is_fast):
                good.append(attempt)
                if len(good) == 3:
                    edges.append(good[0])
        return sum(getattr(edge, time) <= getattr(failure, time) for edge in edges) % 2

    def weigh(self, failure, usual):
        further = of_job(self.passed, failure)
        successes = [each for each in further if each.kind == "success"]
        failure.is_rescued = bool(elsewhere(further, failure))
        failure.succeeded_elsewhere = bool(elsewhere(successes[-1:], failure))
        failure.works_nowhere = failure.work in self.broken
        work = of_work(self.pool, failure)
        failures, tried = self.rate(work, failure)
        chances = [usual, (failures + 20 * usual) / (tried + 20)]
        if failure.kind == "own" and not failure.is_rescued and tried:
            chances.append(0.5 / (tried + 1))
        samples = [(failures, tried), *self.nearby(work, failure)]
        for bad, size in samples + (self.nearby(self.pool, failure) if tried < 50 else []):
            if bad > max(1, size * usual + 4 * math.sqrt(size * usual * (1 - usual))):
                chances.append((bad + usual) / (size + 1))
        struck_elsewhere = self.rate(of_job(self.pool, failure), failure)[0] and not failure.is_rescued
        if max(chances) > 0.5 or self.was_down_for(failure) or struck_elsewhere:
            failure.standing = Standing.EXCUSED
        elif elsewhere(of_work(self.passed + self.lasted * failure.is_fast, failure), failure):
            failure.standing, failure.chance = Standing.CONFIRMED, max(chances)
        elif elsewhere(of_work(self.failures, failure), failure):
            failure.standing = Standing.EXCUSED
        else:
            failure.standing, failure.chance = Standing.UNTRIED, max(chances)


def discount_repeats(attempts):
    tries, successes, counts_again = Counter(), Counter(), Counter()
    again = min(0.5, chance_of_failing_again(attempts))
    for attempt in attempts:
        place = attempt.place
        successes[place] += attempt.kind == "success"
        if attempt.standing is Standing.UNTRIED:
            if successes[place] < counts_again[place, attempt.owner]:
                attempt.chance = 0.0
            else:
                counts_again[place, attempt.owner] = successes[place] + 20
        elif attempt.chance and not attempt.is_rescued and (attempt.started or attempt.kind == "own"):
            tries[place, attempt.job_key] += 1
            if (tried := tries[place, attempt.job_key]) > 1:
                attempt.chance = max(attempt.chance, again) if tried <= 4 else 0.0


def chance_of_failing_again(attempts):
    has_failed, is_awaited, next_attempts = {}, {}, []
    for attempt in attempts:
        if is_awaited.get(attempt.job_key):
            is_awaited[attempt.job_key] = False
            next_attempts.append(attempt)
        if attempt.chance and attempt.started and not has_failed.get(attempt.place):
            is_awaited.setdefault(attempt.job_key, True)
        has_failed[attempt.place] = attempt.failed
    return (sum(each.failed for each in next_attempts) + 1) / (len(next_attempts) + 2)
