"""Whether a user log that was deleted, moved away or replaced has left a gap.

Users clear away their logs all the time, and that loses nothing once the jobs have left the queue. So a
lost file gets a gap only if one of its jobs is still in the queue, or if it had bytes that were not read.
The gap begins at the file's last event, and ends with the first news in a file that takes its name.

The gap is taken back if the file returns. It is also taken back if the file has been open all along and
its jobs have ended: a shadow goes on writing to a deleted file, so all of it was read.

It is stored a moment after the file's loss. If the daemon dies in between, its next start makes up for it.
What cannot be seen is a job that came and went while the daemon was down, in a log that is gone.
"""

from collections.abc import Iterable, Sequence

from condor_ledger.events.model import Submit
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.store.files import StoredFile
from condor_ledger.tail.cursor import has_header, is_lost
from condor_ledger.tail.model import Batch, Gap, LogFile

_REMEDY = "so events may be lost; leave a log in place while jobs write to it"


class LostLogs:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._catalog = pipeline, pipeline.catalog
        # For each lost file by its id, the numbers of its jobs that are still in the queue.
        self._open_jobs: dict[int, set[int]] = {}

    async def resume(self) -> set[str]:
        """Returns the user logs that the last daemon followed and whose jobs are still in the queue."""
        logs = {
            file.position.log
            for file in self._catalog.files
            if file.counts.followed_since and not file.counts.is_history
        }
        files = self._user_files(logs)
        await self._review(files)
        open_jobs = self._find_open_jobs(files)
        return {file.position.log for file in files if open_jobs[file.file_id]}

    async def ingest(self, batches: Sequence[Batch]) -> None:
        """Store the batches. A loss is judged before the next file of that log can end the jobs."""
        losing: set[str] = set()
        first: list[Batch] = []
        later: list[Batch] = []
        for batch in batches:
            (later if batch.file.log in losing else first).append(batch)
            if not batch.file.is_global and is_lost(batch.file):
                losing.add(batch.file.log)
        if not first:
            return
        for batch in first:
            if batch.gaps and self._is_settled_here(batch):
                batch.gaps = []
        await self._pipeline.ingest(first)
        await self._review(self._user_files({b.file.log for b in first if not b.file.is_global}))
        await self.ingest(later)

    def _user_files(self, logs: Iterable[str]) -> list[StoredFile]:
        each_log = map(self._catalog.files_of, logs)
        return [f for files in each_log if not any(has_header(f.position) for f in files) for f in files]

    def _is_settled_here(self, batch: Batch) -> bool:
        """The reader suspects a gap before each new file. It stands if that begins in the middle of a job."""
        files = self._user_files([batch.file.log])
        if not files or has_header(batch.file):
            return False
        is_reported = any(gap.before is None for file in files for gap in file.gaps)
        return is_reported or not batch.events or isinstance(batch.events[0], Submit)

    async def _review(self, files: list[StoredFile]) -> None:
        lost = {file.file_id: file for file in files if is_lost(file.position)}
        newly_lost = [file for file_id, file in lost.items() if file_id not in self._open_jobs]
        self._open_jobs |= self._find_open_jobs(newly_lost)
        changes = []
        for file in files:
            position, explanation = file.position, _explanation(file.position)
            others = [gap for gap in file.gaps if gap.explanation != explanation]
            if file.file_id in lost:
                jobs = self._open_jobs[file.file_id]
                jobs -= {number for number in jobs if number not in self._pipeline.live}
            else:
                jobs = set()
                self._open_jobs.pop(file.file_id, None)
            if others != file.gaps:
                if not jobs and not position.retired:
                    changes.append(Batch(position, revised_gaps=others))
            elif jobs or (position.retired and position.offset < position.size):
                gap = Gap(file.last_as_read, None, False, explanation)
                # A revision is neither counted nor logged, so it raises no alarm.
                quiet = Batch(position, revised_gaps=[*others, gap])
                changes.append(quiet if self._are_in_global_log(jobs) else Batch(position, gaps=[gap]))
        if changes:
            await self._pipeline.ingest(changes)

    def _find_open_jobs(self, files: list[StoredFile]) -> dict[int, set[int]]:
        found: dict[int, set[int]] = {file.file_id: set() for file in files}
        by_place = {self._catalog.place_of(file_id): numbers for file_id, numbers in found.items()}
        for number, history in self._pipeline.live.items() if files else ():
            for place, latest in history.latest.items():
                # The file may know only an earlier job of the same id.
                if place in by_place and any(
                    job.in_queue and job.first_seen_at <= latest for job in history.jobs
                ):
                    by_place[place].add(number)
        return found

    def _are_in_global_log(self, jobs: set[int]) -> bool:
        """Then their records lack nothing, whatever becomes of their own log."""
        return bool(jobs) and all(
            any(chain.is_global and chain.followed_since for chain, _ in self._pipeline.live[number].latest)
            for number in jobs
        )


def _explanation(file: LogFile) -> str:
    return f"{file.log} was deleted, moved or rewritten while it was in use, {_REMEDY}"
