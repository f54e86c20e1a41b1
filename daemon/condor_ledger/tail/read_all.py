"""Reading sources to their end, for `import` and `--log`."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence

from condor_ledger.errors import LedgerError
from condor_ledger.events.parse import parse
from condor_ledger.tail.cursor import Parser
from condor_ledger.tail.discovery import Search, check_sources, is_stream, unite
from condor_ledger.tail.files import Target, cannot_read
from condor_ledger.tail.log import Log, Progress
from condor_ledger.tail.model import Batch, LogFile, Source
from condor_ledger.tail.spool import Spool
from condor_ledger.tail.trust import Trust

logger = logging.getLogger(__name__)

_RETRY_SECONDS = 0.02
_RETRIES = 500


def read_to_end(
    sources: Sequence[Source],
    known: Iterable[LogFile],
    trust: Trust,
    *,
    named: Sequence[str] = (),
    parser: Parser = parse,
    batch_bytes: int = 8 << 20,
    on_total: Callable[[int], None] = lambda total: None,
    on_skip: Callable[[str], None] = lambda path: None,
) -> Iterator[Batch]:
    """Yield what the sources hold beyond the `known` positions.

    `on_total` gets the number of bytes to read before the first batch, and a new number whenever a
    saved copy has been converted. `on_skip` gets the path of each file that is passed over.
    `named` are the site's attributes, to be kept of each ad in a history.
    """
    check_sources(sources, must_exist=True)
    files_by_log: dict[str, list[LogFile]] = {}
    for file in known:
        files_by_log.setdefault(file.log, []).append(file)

    with contextlib.ExitStack() as stack:
        spools: dict[str, Spool] = {}
        targets = _find_files(sources, trust, on_skip)
        for source in {source.path: source for source in sources if is_stream(source.path)}.values():
            spool = stack.enter_context(Spool.of_stream(source))
            spools[spool.target.log] = spool
            targets.append(spool.target)

        def open_log(target: Target) -> tuple[Log, Spool]:
            spool = spools.get(target.log) or stack.enter_context(Spool.of_files(target))
            log = Log(
                target, files_by_log.get(target.log, ()), trust, files=spool, named=named, parser=parser
            )
            # Reads nothing, but sizes the work, and fails for a named log before any other is read.
            poll = log.match()
            if poll.progress is Progress.FAILED and target.named:
                raise LedgerError(poll.problem)
            return log, spool

        targets = unite(targets)
        # Saved copies wait their turn, as each is kept open, and is unpacked to learn its size.
        logs = {(each.log, each.is_history): open_log(each) for each in targets if not each.saved_as}
        total = sum(log.lag_bytes for log, _ in logs.values())
        on_total(total)
        for target in targets:
            log, spool = logs.get((target.log, target.is_history)) or open_log(target)
            if target.saved_as:
                total += log.lag_bytes
                on_total(total)
            with spool:
                yield from _read(log, batch_bytes)


def _find_files(sources: Sequence[Source], trust: Trust, on_skip: Callable[[str], None]) -> list[Target]:
    targets: list[Target] = []
    skipped: set[str] = set()
    for source in sources:
        if is_stream(source.path):
            continue
        try:
            found = Search(source, trust).run()
        except OSError as error:
            raise LedgerError(cannot_read(source.path, error)) from None
        targets += found.targets
        skipped.update(found.passed_over, found.empty, found.unreadable)
        for problem in found.unreadable.values():
            logger.warning("%s", problem)
    for path in sorted(skipped):
        on_skip(path)
    return targets


def _read(log: Log, batch_bytes: int) -> Iterator[Batch]:
    retries = 0
    while True:
        poll = log.poll(batch_bytes, thorough=False)
        yield from poll.batches
        if poll.progress is Progress.FAILED and log.target.named:
            raise LedgerError(poll.problem)
        if poll.progress in (Progress.FAILED, Progress.CAUGHT_UP):
            if poll.problem:
                logger.warning("%s", poll.problem)
            return
        retries = 0 if poll.batches else retries + 1
        if retries > _RETRIES:
            raise LedgerError(f"cannot read {log.target.log}: its files keep being renamed")
        if poll.progress is Progress.RENAMING:
            time.sleep(_RETRY_SECONDS)
