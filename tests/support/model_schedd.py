"""A model of a schedd and of the logs that it writes, behind the interfaces of the client and the follower.

A job is a dictionary of attributes. Each thing that happens to it changes them as HTCondor does, and logs
the events that HTCondor 25 logs. Constraints and guards are evaluated by the real ClassAd library.
"""

from collections import defaultdict

import classad2
from msgspec import msgpack

from condor_ledger.events.history_ads import PROGRAM_ATTRIBUTES, history_ad
from condor_ledger.events.literals import ExpressionText
from condor_ledger.events.model import AdKind, Header
from condor_ledger.record.observations import ON_A_SLOT, JobStatus
from condor_ledger.schedd.client import ScheddUnavailable
from condor_ledger.schedd.figures import figures_of
from condor_ledger.schedd.guard import INTERRUPTIONS, RESCHEDULINGS, Guard
from condor_ledger.schedd.messages import (
    MOVED_ON,
    NO_LONGER_FITS,
    Configuration,
    Edited,
    HandedOver,
    HistoryAds,
    Queue,
    QueueAd,
    Restricted,
    Room,
    Totals,
)
from condor_ledger.schedd.slots import find_room
from condor_ledger.tail.cursor import Resume
from condor_ledger.tail.fingerprint import Fingerprint
from condor_ledger.tail.model import Batch, Gap, LogFile, LogStatus
from tests.support.logtext import JobLog, address, memory_table
from tests.support.record import events_of
from tests.support.rescheduling import reschedule

EVENT_LOG = "/model/EventLog"
RESOURCES = ("Cpus", "Memory")


class ModelLogs:
    """What is written to the logs. A position is a count of writes."""

    def __init__(self):
        self.events = defaultdict(list, {EVENT_LOG: []})  # by path
        self.stuck_at = {}  # by path: the log cannot be read beyond this position, and so is behind
        self.untrusted = set()
        self.is_on = True  # whether EVENT_LOG is set. A shadow that starts while it is not never logs
        self.is_followed = True  # else the daemon is given no event log at all
        self.kept_from = {}  # by path: the position and the time before which all is rotated away

    def write(self, log, path=EVENT_LOG):
        if self.is_on:
            self.events[path].append(log.text)

    def rotate_away(self, now, path=EVENT_LOG):
        """What has not been read by now never will be."""
        self.kept_from[path] = len(self.events[path]), int(now)

    def delay(self, path=EVENT_LOG):
        self.stuck_at.setdefault(path, len(self.events[path]))

    def deliver(self, path=EVENT_LOG):
        self.stuck_at.pop(path, None)


class ModelFollower:
    """It goes on from the committed positions, and never waits."""

    def __init__(self, logs, positions, clock):
        self._logs, self._clock = logs, clock
        self._offsets = {file.log: file.offset for file in positions}
        self._status = {}

    async def read(self):
        batches = []
        for path, written in self._logs.events.items() if self._logs.is_followed else ():
            start, end = self._offsets.get(path), self._logs.stuck_at.get(path, len(written))
            trusted = path not in self._logs.untrusted
            if start is None or start < end:
                kept, rotated_at = self._logs.kept_from.get(path, (0, None))
                gaps = []
                if start is not None and start < kept:
                    after = _events(written[start - 1 : start])[-1].time if start else None
                    gaps = [Gap(after, rotated_at, True, f"{path} lacks a file")]
                start, end = max(start or 0, kept), max(end, kept)
                owner = "condor" if trusted else "alice"
                standing = owner, trusted, path == EVENT_LOG, None
                resume = Resume(Fingerprint(header=Header(0) if path == EVENT_LOG else None))
                file = LogFile(path, 0, 0, 0, path, *standing, end, end, False, msgpack.encode(resume))
                batches.append(Batch(file, _events(written[start:end]), gaps=gaps))
                self._offsets[path] = end
            lag, before = len(written) - self._offsets[path], self._status.get(path)
            caught_up_at = (before and before.caught_up_at) if lag else self._clock()
            self._status[path] = LogStatus(path, trusted, lag, caught_up_at)
        return batches

    def status(self):
        return self._status

    def trusted_caught_up_at(self):
        times = [log.caught_up_at for log in self._status.values() if log.trusted]
        return None if None in times else min(times, default=self._clock())

    async def catch_up(self, logs):
        pass

    def check_for(self, logs):
        pass

    def follow_discovered(self, paths):
        pass


def _events(records):
    log = JobLog()
    log.records = records
    return events_of(log)


class ModelJob:
    def __init__(self, schedd, cluster, attributes, proc=0):
        self._schedd, self.job_id = schedd, f"{cluster}.{proc}"
        self._has_silent_shadow = False
        self._saved_at = None
        self.ad = {
            "ClusterId": cluster,
            "ProcId": proc,
            "QDate": self._now,
            "GlobalJobId": f"ap.example.org#{self.job_id}#{self._now}",
            "JobUniverse": 5,
            "Owner": "alice",
            "Requirements": "true",
            "NumJobStarts": 0,
            **attributes,
        }
        self._enter(JobStatus.IDLE)
        self._log(lambda log: log.submit())

    @property
    def status(self):
        return self.ad["JobStatus"]

    @property
    def avoided_hosts(self):
        is_in_force = "LedgerAvoidHosts" in self.ad["Requirements"]
        return list(filter(None, self.ad.get("LedgerAvoidHosts", "").split(","))) if is_in_force else []

    def request(self, resource):
        return self.ad.get(f"Request{resource}", {"Cpus": 1, "Memory": 128}[resource])

    def start(self, host="wn1", slot="slot1_1", **machine):
        if self.ad.get("TransferringInput"):
            host = self.ad["RemoteHost"].partition("@")[2]
            self.ad |= {"TransferringInput": False, "TransferInFinished": self._now}
            self._log(lambda log: log.input_finished(0))
        else:
            self._match(host)
        self.ad["RemoteHost"] = f"{slot}@{host}"
        self.ad["JobCurrentStartExecutingDate"] = self._now
        self._count("NumJobStarts")
        return self._log(lambda log: log.execute(0, host, slot, Cpus=self.request("Cpus"), **machine))

    def start_input(self, host="wn1"):
        """`start` ends the transfer."""
        self._match(host)
        self.ad |= {"TransferringInput": True, "TransferInStarted": self._now}
        return self._log(lambda log: log.input_started(0, host))

    def start_output(self):
        self.ad |= {"TransferringOutput": True, "TransferOutStarted": self._now}
        return self._log(lambda log: log.output_started(0))

    def checkpoint(self):
        """It ends `start_output`, if that came first. Submit the job with WantFTOnCheckpoint=True."""
        if not self.ad.get("TransferringOutput"):
            self.start_output()
        self.ad["TransferringOutput"] = False
        self._save()
        return self._log(lambda log: log.output_finished(0))

    def grow(self, memory=100):
        return self._log(lambda log: log.image_size(0, memory))

    def disconnect(self):
        self.ad["JobDisconnectedDate"] = self._now
        return self._log(lambda log: log.disconnected(0, self.ad["RemoteHost"].partition("@")[2]))

    def reconnect(self):
        del self.ad["JobDisconnectedDate"]
        return self._log(lambda log: log.reconnected(0, self.ad["RemoteHost"].partition("@")[2]))

    def inherit_shadow(self):
        """Its next start gets a shadow that is older than the event log."""
        self._schedd.logs.is_on, was_on = False, self._schedd.logs.is_on
        self.start()
        self._schedd.logs.is_on = was_on
        return self

    def get_new_shadow(self):
        """As after a restart of the schedd. Use `checkpoint_unlogged` from then on."""
        self._has_silent_shadow, self.ad["ShadowBday"] = False, self._now
        self._count("NumShadowStarts")
        return self.disconnect().reconnect()

    def checkpoint_unlogged(self):
        self._count("CheckpointNumber", by=1 if "CheckpointNumber" in self.ad else 0)
        self._saved_at = self._now
        return self

    def fetch_input(self, host="wn1"):
        self._match(host)
        return self._log(lambda log: log.input_started(0, host))

    def fail_to_start(self, host="wn9", names_host=True):
        self._match(host)
        self._leave_slot(JobStatus.IDLE, 1007)
        if not names_host:
            return self._log(lambda log: log.event(7, 0, "Shadow exception!\n\tFailed to activate claim"))
        message = "no execute directory\n\tCode 1007 Subcode 0"
        return self._log(lambda log: log.starter_error(0, host, message).evicted(0, code=1007))

    def evict(self, code=None, *, for_code=1005):
        """`code` is that in the log, and `for_code` that in the ad if the log has none."""
        self._leave_slot(JobStatus.IDLE, code or for_code)
        return self._log(lambda log: log.evicted(0, code=code))

    def start_with_memory(self, host="wn1"):
        """A partitionable slot rounds the request up."""
        self._asked_mb = _evaluate("RequestMemory", self.ad)
        self.ad["MemoryProvisioned"] = -(-self._asked_mb // 128) * 128
        return self.start(host, Memory=self.ad["MemoryProvisioned"])

    def outgrow(self, used, *, is_held=True):
        """As under the policy Hold_If_Memory_Exceeded, or else Preempt_If_Memory_Exceeded."""
        self.ad["MemoryUsage"] = used
        table = memory_table(used, self._asked_mb, self.ad["MemoryProvisioned"])
        code, subcode, reason = (
            (21, 102, "memory usage exceeded request_memory") if is_held else (1011, 0, None)
        )
        self._leave_slot(JobStatus.IDLE, code)
        self._log(lambda log: log.evicted(0, code, reason, subcode=subcode, table=table))
        return self.hold(reason, code, subcode) if is_held else self

    def reschedule(self):
        host = self.ad["RemoteHost"].partition("@")[2]
        self._save()
        self._leave_slot(JobStatus.IDLE, 1025)
        if self._schedd.counts_vacates:
            self._count("SuccessfulCheckpoint", self.ad.setdefault("NumVacatesByReason", {}))
        return self._log(lambda log: reschedule(log, 0, host))

    def suspend(self):
        self.ad |= {"JobStatus": int(JobStatus.SUSPENDED), "LastSuspensionTime": self._now}
        return self._log(lambda log: log.suspended(0))

    def unsuspend(self):
        self._count("CumulativeSuspensionTime", by=self._now - self.ad["LastSuspensionTime"])
        self.ad |= {"JobStatus": int(JobStatus.RUNNING), "LastSuspensionTime": 0}
        return self._log(lambda log: log.unsuspended(0))

    def hold(self, reason="via condor_hold (by user alice)", code=1, subcode=0):
        if "ShadowBday" in self.ad:
            if self._schedd.counts_vacates:
                self.ad |= {"VacateReason": reason, "VacateReasonSubCode": subcode}
            self.evict(for_code=code if self._schedd.counts_vacates else 0)
        self._enter(JobStatus.HELD)
        self._count("NumHolds")
        self.ad |= {"HoldReason": reason, "HoldReasonCode": code, "HoldReasonSubCode": subcode}
        return self._log(lambda log: log.held(0, code, reason, subcode))

    def release(self, reason="via condor_release (by user alice)"):
        self._enter(JobStatus.IDLE)
        self.ad["ReleaseReason"] = reason
        self._lift_hold()
        return self._log(lambda log: log.event(13, 0, f"Job was released.\n\t{reason}"))

    def remove(self, reason="via condor_rm (by user alice)"):
        last_status = self.status
        if "ShadowBday" in self.ad:
            self.evict(for_code=1023 if self._schedd.counts_vacates else 0)
        self._enter(JobStatus.REMOVED)
        self._lift_hold()
        self._leave_queue(LastJobStatus=last_status, RemoveReason=reason)
        return self._log(lambda log: log.aborted(0, reason))

    def finish(self, exit_code=0):
        self._count("NumJobCompletions")
        self.ad |= {"ExitBySignal": False, "ExitCode": exit_code}
        if "ShadowBday" in self.ad:
            self._write_epoch()
            self.ad["LastRemoteHost"] = self.ad["RemoteHost"]
        self._enter(JobStatus.COMPLETED)
        self._leave_queue(LastJobStatus=int(JobStatus.RUNNING), CompletionDate=self._now)
        return self._log(lambda log: log.terminated(0, exit_code))

    @property
    def _now(self):
        return int(self._schedd.clock())

    def _log(self, write):
        if not self._has_silent_shadow:
            self._schedd.logs.write(write(JobLog(self.job_id, self._now)))
        self._has_silent_shadow &= self.status in ON_A_SLOT
        return self

    def _enter(self, status):
        self.ad |= {"JobStatus": int(status), "EnteredCurrentStatus": self._now}

    def _count(self, name, counts=None, by=1):
        counts = self.ad if counts is None else counts
        counts[name] = counts.get(name, 0) + by

    def _match(self, host):
        self._enter(JobStatus.RUNNING)
        self._count("NumShadowStarts")
        self._count("NumJobMatches")
        for name in ("VacateReason", "VacateReasonCode", "VacateReasonSubCode"):
            self.ad.pop(name, None)
        self._has_silent_shadow = not self._schedd.logs.is_on
        self.ad |= {
            "JobCurrentStartDate": self._now,
            "ShadowBday": self._now,
            "RemoteHost": f"slot1_1@{host}",
        }

    def _save(self):
        self.ad |= {
            "TransferOutFinished": self._now,
            "CheckpointNumber": self.ad.get("CheckpointNumber", -1) + 1,
        }
        self._saved_at = self._now

    def _lift_hold(self):
        for name in ("HoldReason", "HoldReasonCode", "HoldReasonSubCode"):
            if name in self.ad:
                self.ad[f"Last{name}"] = self.ad.pop(name)

    def _write_epoch(self):
        own = {"EpochWriteDate": self._now, "JobLastCheckpointTime": self._saved_at}
        self._schedd.write_history(AdKind.EPOCH, self.ad | own)
        self.ad["LastRemoteWallClockTime"] = seconds = self._now - self.ad["ShadowBday"]
        self._count("RemoteWallClockTime", by=seconds)

    def _leave_queue(self, **last):
        self._schedd.write_history(AdKind.FINAL, self.ad | last)
        del self._schedd.jobs[self.job_id]

    def _leave_slot(self, status, vacate_code):
        self.ad |= {"VacateReasonCode": vacate_code, "LastVacateTime": self._now}
        self._write_epoch()
        self._enter(status)
        for name in ("TransferringInput", "TransferringOutput", "LastSuspensionTime"):
            self.ad.pop(name, None)
        self.ad["LastRemoteHost"] = self.ad.pop("RemoteHost")
        del self.ad["ShadowBday"]
        if self._schedd.counts_vacates:
            self._count("NumVacates")


class ModelSchedd:
    """The hooks run inside a call, and may change jobs, raise ScheddUnavailable or kill the daemon."""

    timeout = 20

    def __init__(self, logs, clock):
        self.logs, self.clock = logs, clock
        self.jobs = {}  # by id
        self.counts_vacates = True  # as HTCondor 25 does, and 23.9 does not
        self.is_down = self.refuses = False
        self.system_max_releases = None  # a queue superuser is exempt from it
        self.winds_down = False  # if so, a call is accepted and its effect is left to the test
        self.queries, self.calls = 0, []  # each call as (action, job id, guard, whether it matched)
        self.after_query = self.before_act = self.after_act = lambda: None
        self.free = {}  # by host: what its partitionable slot has left, if not 3584 MB and no core
        self.ads = {kind: [] for kind in AdKind}
        self.restriction, self.reconfigurations = "", 0  # LEDGER_QUARANTINE
        self._last_cluster = 0

    def submit(self, **attributes):
        return self.submit_cluster(1, **attributes)[0]

    def submit_cluster(self, count, **attributes):
        self._last_cluster += 1
        jobs = [ModelJob(self, self._last_cluster, attributes, proc) for proc in range(count)]
        self.jobs |= {job.job_id: job for job in jobs}
        return jobs

    async def restrict(self, expression):
        if self.is_down:
            raise ScheddUnavailable("the schedd is down")
        if expression != self.restriction:
            if self.refuses:
                return Restricted("the schedd does not let this account set it")
            self.restriction, self.reconfigurations = expression, self.reconfigurations + 1
        return Restricted()

    def would_start_on(self, host, **slot):
        """By default on a partitionable slot that runs nothing."""
        slot = slot or {"PartitionableSlot": True, "NumDynamicSlots": 0}
        start = classad2.ExprTree((self.restriction or "true").replace("time()", str(int(self.clock()))))
        return classad2.ClassAd({"SLOT": {"Machine": host, **slot}, "Start": start}).eval("Start")

    def write_history(self, kind, ad):
        as_text = {k: ExpressionText(v) for k, v in ad.items() if isinstance(v, classad2.ExprTree)}
        self.ads[kind].append(history_ad({"Cmd": "job.sh", **ad, **as_text}, ["TIER"], kind))

    @property
    def acted(self):
        return [action for action, *_ in self.calls]

    async def configuration(self):
        return Configuration(True, EVENT_LOG)

    async def history(self, request):
        if self.is_down:
            raise ScheddUnavailable("no answer")
        return HistoryAds("ap.example.org")

    async def time(self):
        if self.is_down:
            raise ScheddUnavailable("no answer")
        return int(self.clock())

    async def query(self, constraint, attributes, with_logs=False):
        self.queries += 1
        ads = [_queue_ad(job.ad, attributes) for job in self._matching(constraint)]
        self.after_query()
        return Queue("ap.example.org", address("ap.example.org", "192.0.2.1"), ads)

    async def act(self, action, guard, reason, subcode):
        self.before_act()
        jobs = self._matching(guard.constraint())
        self.calls.append((action, f"{guard.cluster}.{guard.proc}", guard.constraint(), bool(jobs)))
        states = {
            "Hold": {JobStatus.IDLE, JobStatus.HELD, *ON_A_SLOT},
            "Release": {JobStatus.HELD},
            "Remove": set(JobStatus) - {JobStatus.REMOVED},
            "Vacate": {JobStatus.RUNNING, JobStatus.TRANSFERRING_OUTPUT},
        }[action]
        jobs = [job for job in jobs if job.status in states]
        for job in () if self.refuses or self.winds_down else jobs:
            if action == "Vacate":
                job.evict()
            elif action == "Hold":
                job.hold(f"{reason} (by user condor)", subcode=subcode)
            else:
                getattr(job, action.lower())(f"{reason} (by user condor)")
        totals = Totals(0, len(jobs), 0) if self.refuses else Totals(len(jobs), 0, 0)
        self.after_act()
        return totals

    async def max_releases(self):
        return self.system_max_releases

    async def edit(self, guard, values):
        jobs = self._matching(guard.constraint())
        for job in () if self.refuses else jobs:
            job.ad |= values
        return Edited(bool(jobs), bool(jobs) and not self.refuses)

    async def require_also(self, guard, clause):
        old = "".join(job.ad["Requirements"] for job in self._matching(guard.constraint()))
        return await self.edit(guard, {} if clause in old else {"Requirements": f"({old}) && ({clause})"})

    async def find_room(self, cluster, proc, costs):
        jobs = self._matching(Guard(cluster, proc, {}).constraint())
        if not jobs:
            return Room()
        job = classad2.ClassAd(jobs[0].ad | {f"Request{name}": jobs[0].request(name) for name in RESOURCES})
        job["Requirements"] = classad2.ExprTree(jobs[0].ad["Requirements"])
        return find_room(classad2, job, self._slot_ads(), costs)

    async def hand_over(self, waiting, victims):
        self.before_act()
        room = await self.find_room(waiting.cluster, waiting.proc, dict.fromkeys(victims, 0))
        if set(room.slots) != victims.keys():
            return HandedOver(withheld=NO_LONGER_FITS)
        found = [self._matching(guard.constraint()) for guard in (waiting, *victims.values())]
        if not all(found):
            return HandedOver(withheld=MOVED_ON)
        heir, *leaving = (job for (job,) in found)
        for job, guard in zip(leaving, victims.values(), strict=True):
            self.calls.append(("HandOver", job.job_id, guard.constraint(), True))
        if self.refuses:
            return HandedOver(error="condor_now failed: you must own the now-job")
        if not self.winds_down:
            for job in leaving:
                job.evict()
            slot, _, host = min(victims).partition("@")
            heir.start(host, slot)
        self.after_act()
        return HandedOver()

    def _slot_ads(self):
        ads = {}
        for job in self.jobs.values():
            if slot := job.ad.get("RemoteHost"):
                host = slot.partition("@")[2]
                ads[f"slot1@{host}"] = {"Machine": host, "Cpus": 0, "Memory": 3584, **self.free.get(host, {})}
                ads[slot] = {"Machine": host, **{name: job.request(name) for name in RESOURCES}}
        fits = classad2.ExprTree("TARGET.RequestCpus <= Cpus && TARGET.RequestMemory <= Memory")
        return [classad2.ClassAd({"Name": name, "Requirements": fits, **ad}) for name, ad in ads.items()]

    def _matching(self, constraint):
        if self.is_down:
            raise ScheddUnavailable("no answer")
        return [job for job in self.jobs.values() if _evaluate(constraint, job.ad) is True]


def _evaluate(expression, attributes):
    ad = classad2.ClassAd(attributes)
    ad["ModelResult"] = classad2.ExprTree(expression)
    return ad.eval("ModelResult")


def _number(value):
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**37 else None


def _queue_ad(ad, attributes):
    status, lowered = ad["JobStatus"], {name.lower(): value for name, value in ad.items()}
    lowered |= {name: _evaluate(name, ad) for name, v in lowered.items() if isinstance(v, classad2.ExprTree)}
    attributes = [*attributes, *(name for name in PROGRAM_ATTRIBUTES if name in ad and "DAGManJobId" in ad)]
    start_date = ad.get("JobCurrentStartDate") if status in ON_A_SLOT else None
    executing_date = ad.get("JobCurrentStartExecutingDate") or 0
    return QueueAd(
        ad["ClusterId"],
        ad["ProcId"],
        status,
        ad["QDate"],
        ad["EnteredCurrentStatus"],
        start_date,
        executing_date if start_date and executing_date >= start_date else None,
        ad.get("RemoteHost"),
        ad.get("HoldReason"),
        ad.get("HoldReasonCode"),
        ad.get("HoldReasonSubCode"),
        {name: lowered.get(name.lower()) for name in attributes},
        interruptions=_evaluate(INTERRUPTIONS, ad) if "NumVacates" in ad else None,
        holds=ad.get("NumHolds", 0),
        starts=ad.get("NumJobStarts", 0),
        last_hold_reason=ad.get("LastHoldReason"),
        last_slot=ad.get("LastRemoteHost"),
        other_reason=ad.get("ReleaseReason"),
        avoided_hosts=ad.get("LedgerAvoidHosts"),
        figures=figures_of(lambda name: _number(lowered.get(name.lower())), _evaluate(RESCHEDULINGS, ad)),
        has_shadow="ShadowBday" in ad,
    )
