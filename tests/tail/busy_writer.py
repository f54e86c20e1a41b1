"""Writes the lives of many jobs to a rotating global log, and ends them all once its input closes.

python -m tests.tail.busy_writer PATH
"""

import itertools
import random
import select
import sys
import time

from tests.record.stories import life
from tests.tail.rotating_writer import RotatingWriter

JOBS_AT_ONCE = 30
SECONDS_BETWEEN_EVENTS = 0.003
RACES = 0.2


class BusyWriter(RotatingWriter):
    record = ""

    def next_event(self):
        return self.record.encode()


def main(path):
    chance = random.Random(0)
    # Dated ahead, so that an ending settles by the events that follow it, however slow the reader is.
    start = int(time.time()) + 86400
    writer = BusyWriter(path, "iso", max_rotations=1000, now=start)
    clusters, jobs, submitting = itertools.count(1), [], True
    while submitting or jobs:
        submitting = submitting and not select.select([sys.stdin], [], [], SECONDS_BETWEEN_EVENTS)[0]
        if submitting and len(jobs) < JOBS_AT_ONCE:
            cluster = next(clusters)
            writer.now = start + cluster
            jobs.append(life(chance, f"{cluster}.0", writer.now, pauses=(1, 2, 45), ads=cluster % 2).records)
        if not jobs:
            break
        job = chance.choice(jobs)
        writer.record = job.pop(0)
        jobs = [job for job in jobs if job]
        if writer.path.exists() and writer.path.stat().st_size > 30_000:
            writer.rotate(reset=chance.random() < RACES)
            writer.begin(doubled=chance.random() < RACES)
            if writer.record.startswith(("006", "028")):
                writer.write_late()
                continue
        writer.write()


if __name__ == "__main__":
    main(sys.argv[1])
