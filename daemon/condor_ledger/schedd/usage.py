"""Following the starters' reports in the ads of running jobs. See `record/stalls.py`. No I/O."""

from collections.abc import Callable, Collection, Sequence

from condor_ledger.events.model import Event
from condor_ledger.record.attributes import as_number, look_up
from condor_ledger.record.fold.ads import running_since
from condor_ledger.record.model import Job
from condor_ledger.record.observations import JobStatus, Stalled, StarterReport, Watch
from condor_ledger.record.stalls import Look, follow, is_worth_storing
from condor_ledger.schedd.messages import QueueAd

USAGE = ("StatsLifetimeStarter", "RemoteUserCpu", "RemoteSysCpu", "GPUsAverageUsage", "RequestGPUs")
_MOST = 2**37  # anything more is an owner's edit


def take_looks(ads: Sequence[QueueAd], unwanted: Collection[str]) -> list[tuple[QueueAd, Look]]:
    """It takes the `unwanted` attributes out of the ads, as each change of them would be stored."""
    looks = []
    for ad in ads:
        if ad.executing_date and (look := _look_at(ad)):
            looks.append((ad, look))
        for name in unwanted:
            ad.attributes.pop(name, None)
    return looks


def _look_at(ad: QueueAd) -> Look | None:
    values = (as_number(look_up(ad.attributes, name)) for name in USAGE)
    age, user, system, average, gpus = (
        each if each is None or 0 <= each < _MOST else None for each in values
    )
    if age is None or user is None or system is None:
        return None
    report = StarterReport(int(age), int(user + system), average)
    return Look(report, ad.figures, ad.status == JobStatus.RUNNING, bool(gpus), bool(gpus))


class UsageWatcher:
    """A `Watch` for each running job. After a restart, a stall goes on from where it was last stored."""

    def __init__(self) -> None:
        self._by_job: dict[tuple[int, int], tuple[str | None, Watch]] = {}  # with the attempt's key

    def news(
        self, looks: Sequence[tuple[QueueAd, Look]], job_of: Callable[[QueueAd], Job | None], now: int
    ) -> list[Event]:
        events: list[Event] = []
        for ad, look in looks:
            job = job_of(ad)
            attempt = running_since(job, ad.start_date or 0) if job else None
            if not (job and job.queued_at and attempt):
                continue
            if job.universe == "parallel":  # its ad has the age of one node, and the CPU time of all
                continue
            key, last = self._by_job.get((ad.cluster, ad.proc), (None, None))
            if attempt.gpus:
                look = look._replace(has_gpus=True)
            watch = follow(last if key == job.running_key else attempt.watch, look)
            self._by_job[ad.cluster, ad.proc] = job.running_key, watch
            if is_worth_storing(watch, attempt.watch):
                told = Stalled(ad.cluster, ad.proc, 0, now, queued_at=job.queued_at)
                told.start_date, told.watch = ad.start_date or 0, watch
                events.append(told)
        return events

    def keep_only(self, job_ids: Collection[tuple[int, int]]) -> None:
        self._by_job = {job_id: each for job_id, each in self._by_job.items() if job_id in job_ids}
