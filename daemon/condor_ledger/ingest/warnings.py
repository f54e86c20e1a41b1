"""Telling the user what was wrong with a log, without letting one log flood the journal."""

import logging

from msgspec.structs import replace

from condor_ledger.durations import format_limit
from condor_ledger.record.dates.alignment import constant_offset
from condor_ledger.record.history import History
from condor_ledger.record.model import Job
from condor_ledger.tail.model import Batch
from condor_ledger.text import counted

log = logging.getLogger(__name__)

_DAMAGE_SHOWN_PER_LOG = 10


class Warnings:
    def __init__(self) -> None:
        self._damage_shown: dict[str, int] = {}
        self._offsets: set[int] = set()
        self._untrusted_global_logs: set[str] = set()

    def about_batch(self, batch: Batch) -> None:
        file = batch.file
        if batch.has_header and not file.trusted and file.log not in self._untrusted_global_logs:
            self._untrusted_global_logs.add(file.log)
            log.warning(
                "%s looks like a schedd's EventLog, but is not trusted, so it speaks only for the jobs of "
                "its owner, %s. If only HTCondor can write it, give its [[source]] `trusted = true`",
                file.path,
                file.owner,
            )
        for gap in batch.gaps:
            log.warning("%s", gap.explanation)
        for damage in batch.damage:
            shown = self._damage_shown[file.path] = self._damage_shown.get(file.path, 0) + 1
            if shown <= _DAMAGE_SHOWN_PER_LOG:
                log.warning(
                    "%s: skipped %s at offset %d: %s",
                    file.path,
                    counted(damage.length, "byte"),
                    damage.offset,
                    damage.problem,
                )
            elif shown == _DAMAGE_SHOWN_PER_LOG + 1:
                log.warning("%s: more damaged records follow; `condor-ledger status` counts them", file.path)

    def about_history(self, history: History) -> None:
        offset = constant_offset(history.jobs)
        if offset is not None and offset not in self._offsets:
            self._offsets.add(offset)
            log.warning(
                "job %s appears twice, exactly %s apart: one of %s was probably read in the wrong time "
                "zone or year. `condor-ledger forget` it, and read it again with --timezone or --year",
                history.jobs[0].job_id,
                format_limit(offset),
                ", ".join(sorted(history.logs)),
            )

    def about_ad(self, created: int, job: Job, logs: set[str]) -> None:
        """The queue corrects a guessed zone by itself, but neither a named one nor a year."""
        offset = constant_offset(
            [job, replace(job, submitted_at=None, queued_at=created + job.moves.submission, attempts=[])]
        )
        if offset is not None and offset not in self._offsets:
            self._offsets.add(offset)
            log.warning(
                "job %s was submitted exactly %s apart in the queue and in its log: one of %s was probably "
                "read in the wrong time zone or year. `condor-ledger forget` it, and read it again with "
                "--timezone or --year",
                job.job_id,
                format_limit(offset),
                ", ".join(sorted(logs)),
            )
