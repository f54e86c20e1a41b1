"""Run many seeds, or tell the story of one: python -m tests.simulation FIRST [LAST]"""

import asyncio
import logging
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from tests.simulation.scenario import Scenario


def simulate(seed):
    """The count of actions, what went wrong, and the story."""
    with tempfile.TemporaryDirectory() as directory:
        scenario = Scenario(seed, Path(directory))
        try:
            return asyncio.run(scenario.run()), None, scenario.tale()
        except Exception as error:
            return 0, repr(error), scenario.tale()


def main(first, last=None):
    os.environ["TZ"] = "UTC"
    time.tzset()
    logging.disable()
    seeds = range(first, (last or first) + 1)
    actions = failures = 0
    with ProcessPoolExecutor() as workers:
        for seed, (count, problem, tale) in zip(seeds, workers.map(simulate, seeds), strict=True):
            actions, failures = actions + count, failures + bool(problem)
            if last is None:
                print(tale)
            if problem:
                print(f"seed {seed}: {problem}", flush=True)
    print(f"{len(seeds):,} seeds, {actions:,} actions, {failures:,} failures")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
