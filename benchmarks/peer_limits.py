"""How well the limit learned from siblings finds hung jobs, in sweeps that are replayed in time.

The hangs are planted: each job has a chance of 1% of never ending. A sweep's jobs take its slots in turn, and
one is held when it passes the limit that follows from what is known at that moment. A held job is never
released, so the estimate learns nothing from its mistakes.
"""

import csv
import heapq
import math
import os
from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from random import Random
from statistics import fmean
from typing import NamedTuple

from benchmarks.results import Result, at_least, at_most
from condor_ledger.durations import format_duration
from condor_ledger.rules.peer_limit import LEAST_LIMIT_SECONDS, estimate, has_turned_longer

TRACE_VARIABLE = "CONDOR_LEDGER_BENCH_LOBSTER"
SEED = 2028  # the estimate was tuned on the seeds 1 to 3
HANGS, LEAST_CAUGHT, MOST_HIT = 0.01, 0.95, 0.002
SWEEP_SIZES, FEWEST_SLOTS = (50, 2000), 10
MEDIANS = (120, 4 * 3600)
# As in the daemon, an estimate is made anew once this share of the jobs has changed or of the limit passed.
CHANGED_SHARE, PASSED_SHARE = 1 / 32, 0.1

Draw = Callable[[], float]


class Sweep(NamedTuple):
    run_times: list[float]  # in the order of starting; infinite for a hang
    slots: int


@dataclass
class Tally:
    good: int = 0
    hit: int = 0
    hangs: int = 0
    caught_after: list[float] = field(default_factory=list)


def replay(sweep: Sweep, tally: Tally) -> None:
    """A hang is missed if it is still running when nothing else is, and there is no limit."""
    hangs = sweep.run_times.count(math.inf)
    tally.hangs, tally.good = tally.hangs + hangs, tally.good + len(sweep.run_times) - hangs
    started: dict[int, float] = {}  # of the running jobs, oldest first
    endings: list[tuple[float, int]] = []
    succeeded: list[float] = []
    succeeded_at: list[float] = []
    now, limit, estimated_at, changes, following = 0.0, math.inf, 0.0, 0, 0
    while True:
        while len(started) < sweep.slots and following < len(sweep.run_times):
            started[following] = now
            heapq.heappush(endings, (now + sweep.run_times[following], following))
            following += 1
        if not started:
            return
        while endings[0][1] not in started:
            heapq.heappop(endings)
        oldest = next(iter(started))
        ends_at, passes_at = endings[0][0], max(now, started[oldest] + limit)
        rest = PASSED_SHARE * (
            max(LEAST_LIMIT_SECONDS, now - started[oldest]) if limit == math.inf else limit
        )
        has_settled = ends_at == math.inf and not changes and now - started[oldest] > _longest(succeeded)
        looks_at = math.inf if has_settled else estimated_at + rest
        if (now := min(ends_at, passes_at, max(now, looks_at))) == math.inf:
            return
        if now == ends_at:
            job = heapq.heappop(endings)[1]
            insort(succeeded, sweep.run_times[job])
            succeeded_at.append(now)
            del started[job]
            changes += 1
        elif now == passes_at:
            if sweep.run_times[oldest] == math.inf:
                tally.caught_after.append(now - started[oldest])
            else:
                tally.hit += 1
            del started[oldest]
            changes += 1
        if now >= looks_at or changes >= CHANGED_SHARE * (len(succeeded) + len(started)):
            found = estimate(succeeded, [now - start for start in reversed(started.values())])
            running = ((start, now - start) for start in started.values())
            if found and has_turned_longer(found.limit, running, succeeded_at):
                found = None
            limit, estimated_at, changes = found.limit if found else math.inf, now, 0


def _longest(succeeded: Sequence[float]) -> float:
    """Beyond this age, the passing of time tells the estimate nothing new."""
    return 100 * succeeded[-1] if succeeded else 0


def _between(chance: Random, least: float, most: float) -> float:
    """Each factor of ten is as likely as any other."""
    return least * (most / least) ** chance.random()


def _planted(chance: Random, run_times: Sequence[float]) -> Sweep:
    slots = round(_between(chance, min(FEWEST_SLOTS, len(run_times)), len(run_times)))
    return Sweep([math.inf if chance.random() < HANGS else seconds for seconds in run_times], slots)


def sweeps(chance: Random, jobs: int, kind: Callable[[Random], Draw]) -> list[Sweep]:
    """`kind` chooses the distribution of one sweep."""
    made = []
    while jobs > 0:
        draw, size = kind(chance), round(_between(chance, *SWEEP_SIZES))
        made.append(_planted(chance, [draw() for _ in range(size)]))
        jobs -= size
    return made


def _lognormal(least: float, most: float) -> Callable[[Random], Draw]:
    def kind(chance: Random) -> Draw:
        median, sigma = _between(chance, *MEDIANS), chance.uniform(least, most)
        return lambda: median * chance.lognormvariate(0, sigma)

    return kind


def _pareto(chance: Random) -> Draw:
    median, alpha = _between(chance, *MEDIANS), chance.uniform(1.5, 3)
    return lambda: median * chance.paretovariate(alpha) / 2 ** (1 / alpha)


def _two_peaks(least: float, most: float) -> Callable[[Random], Draw]:
    def kind(chance: Random) -> Draw:
        quick, factor, share = (
            _between(chance, *MEDIANS),
            _between(chance, 3, 20),
            chance.uniform(least, most),
        )
        return lambda: quick * (factor if chance.random() < share else 1) * chance.lognormvariate(0, 0.25)

    return kind


def _in_order(chance: Random) -> Draw:
    """As in a sweep over sizes, the long jobs come last. A small sweep may end before them."""
    quick, factor = _between(chance, *MEDIANS), _between(chance, 3, 20)
    first_long, numbers = _between(chance, *SWEEP_SIZES), count()
    return lambda: quick * (factor if next(numbers) >= first_long else 1) * chance.lognormvariate(0, 0.25)


WORKLOADS = {
    "alike (lognormal, sigma 0.1 to 0.5)": _lognormal(0.1, 0.5),
    "heavy-tailed (lognormal, sigma 0.5 to 1.5)": _lognormal(0.5, 1.5),
    "heavy-tailed (Pareto, alpha 1.5 to 3)": _pareto,
    "two-peaked (5% to 50% take 3 to 20 times as long)": _two_peaks(0.05, 0.5),
    "two-peaked (1% to 5% do)": _two_peaks(0.01, 0.05),
    "in order (the later jobs take 3 to 20 times as long)": _in_order,
}


def read_trace(path: Path) -> list[list[float]]:
    """The run times of each category of task, in the file's order."""
    by_category = defaultdict(list)
    with path.open(newline="") as file:
        for row in csv.DictReader(file):
            by_category[row["category"]].append(float(row["wall_time"]))
    return list(by_category.values())


def drawn_from(categories: Sequence[list[float]]) -> Callable[[Random], Draw]:
    def kind(chance: Random) -> Draw:
        (run_times,) = chance.choices(categories, map(len, categories))
        return lambda: chance.choice(run_times)

    return kind


def best_fixed_limit(workload: Sequence[Sweep]) -> float:
    """The lowest that hits no more good jobs than the target allows. Only hindsight can choose it."""
    good = sorted(seconds for sweep in workload for seconds in sweep.run_times if seconds < math.inf)
    return good[-1 - int(MOST_HIT * len(good))]


def _results(name: str, workload: Sequence[Sweep]) -> Iterator[Result]:
    tally = Tally()
    for sweep in workload:
        replay(sweep, tally)
    caught = 100 * len(tally.caught_after) / max(1, tally.hangs)
    yield at_least(
        f"Learned limit, {name}: caught of {tally.hangs:,} planted hangs", caught, 100 * LEAST_CAUGHT, "%"
    )
    yield at_most(f"- hit of {tally.good:,} good jobs", 100 * tally.hit / tally.good, 100 * MOST_HIT, "%", 3)
    learned, fixed = map(format_duration, (fmean(tally.caught_after or [0]), best_fixed_limit(workload)))
    yield Result("- mean run time of a caught hang", f"{learned}; with the best fixed limit {fixed}")


def planted_hangs(directory: Path, jobs: int) -> Iterator[Result]:
    for name, kind in WORKLOADS.items():
        yield from _results(name, sweeps(Random(SEED), jobs, kind))
    if not (path := os.environ.get(TRACE_VARIABLE)) or not Path(path).is_file():
        yield Result(
            "Learned limit, CMS simulation", f"not run: {TRACE_VARIABLE} names no lobsterCMSsimulation.csv"
        )
        return
    categories, chance = read_trace(Path(path)), Random(SEED)
    yield from _results("sweeps drawn from the CMS simulation", sweeps(chance, jobs, drawn_from(categories)))
    rounds = math.ceil(jobs / sum(map(len, categories)))
    whole = [_planted(chance, run_times) for run_times in categories * rounds]
    yield from _results("the CMS simulation in its own order", whole)
