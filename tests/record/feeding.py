"""Handing events to the real pipeline in chosen pieces, with restarts."""

import asyncio
from dataclasses import dataclass

from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.store.database import open_database
from condor_ledger.tail.model import Batch, LogFile

RESTART = "restart"
LONG_AFTER = 2_000_000_000


@dataclass
class File:
    log: str
    events: list
    rank: int = 0
    trusted: bool = True
    is_global: bool = False
    owner: str = "alice"
    schedd: str | None = None
    gaps: tuple = ()

    def batch(self, start=0, end=None):
        standing = self.owner, self.trusted, self.is_global, self.schedd
        position = LogFile(self.log, self.rank, 0, self.rank, self.log, *standing, start, 0, False, b"")
        return Batch(position, self.events[start:end], gaps=[] if start else list(self.gaps))


def at_once(files):
    return [[file.batch() for file in files]]


def in_pieces(chance, files, restarts=0.15):
    """Commits of small batches. Each file is read in its own order; nothing else is in order."""
    unread, steps = [[file, 0] for file in files], []
    while unread := [each for each in unread if each[1] < len(each[0].events)]:
        each = chance.choice(unread)
        file, start = each
        each[1] += chance.choice((1, 1, 2, 3, 8))
        if steps and chance.random() < restarts:
            steps += [RESTART, []]
        elif not steps or chance.random() < 0.8:
            steps.append([])
        steps[-1].append(file.batch(start, each[1]))
    return steps


def feed(path, steps, daemon=False, after_each=None, settle=True):
    async def start(database):
        pipeline = await Pipeline.open(database, (lambda: LONG_AFTER) if daemon else None)
        if daemon:
            await pipeline.load_live_jobs()
        return pipeline

    async def run():
        async with open_database(path, "import", scratch=True) as database:
            pipeline = await start(database)
            for step in steps:
                if step == RESTART:
                    pipeline = await start(database)
                    continue
                await pipeline.ingest(step)
                await pipeline.fold_stale()
                if after_each:
                    await after_each(pipeline)
            if daemon and settle:
                await pipeline.settle(lambda history: LONG_AFTER)
                await pipeline.settle_nodes(LONG_AFTER, lambda jobs: None)

    asyncio.run(run())
    return path


def keep_up(path, chore, *arguments):
    async def run():
        async with open_database(path, "import", scratch=True) as database:
            await chore(database, *arguments)

    asyncio.run(run())
