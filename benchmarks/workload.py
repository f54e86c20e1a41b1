"""The global event log of a busy submit host, in the wording of HTCondor 23.9, with times in UTC."""

import heapq
import random
import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

START = 1_790_000_000
SCHEDD = "<192.0.2.1:9618?addrs=192.0.2.1-9618&alias=ap.bench.test&noUDP&sock=schedd_4711_1a2b>"
HOSTS = 2000
JOBS_PER_CLUSTER = 100
TIERS = ("Low", "Normal", "Normal", "High", "Critical")

Step = tuple[int, int, str]  # time, event number, body


@lru_cache(maxsize=16)
def stamp(at: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(at))


def _usage(rng: random.Random, *kinds: str) -> str:
    user = f"Usr 0 00:{rng.randrange(60):02}:{rng.randrange(60):02}, Sys 0 00:00:02"
    cpu = "".join(
        f"\t\t{user}  -  {kind} Remote Usage\n\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  {kind} Local Usage\n"
        for kind in kinds
    )
    return cpu + "".join(map(_bytes, kinds))


def _bytes(kind: str) -> str:
    return f"\t2100  -  {kind} Bytes Sent By Job\n\t48000  -  {kind} Bytes Received By Job\n"


def _table(memory: int) -> str:
    return (
        "\tPartitionable Resources :    Usage  Request Allocated \n"
        "\t   Cpus                 :     0.95        1         1 \n"
        "\t   Disk (KB)            :       61     1024      2048 \n"
        f"\t   Memory (MB)          : {memory:8}     2048      2048 \n"
    )


def submission(at: int) -> Step:
    return at, 0, f"Job submitted from host: {SCHEDD}\n"


def start(rng: random.Random, at: int) -> list[Step]:
    """Input transfer and the 001, which is at `at`."""
    number = rng.randrange(HOSTS)
    host, ip = f"wn{number:04}.bench.test", f"198.18.{number // 200}.{number % 200 + 1}"
    address = f"<{ip}:9618?addrs={ip}-9618&alias={host}&noUDP&sock=startd_{number + 1200}_c3d4>"
    machine = {
        "CondorScratchDir": f'"/var/lib/condor/execute/dir_{rng.randrange(10**6)}"',
        **{"Cpus": 1, "Disk": 2048, "GPUs": 0, "KFlops": 1_000_000 + 900 * number, "Memory": 2048},
    }
    lines = "".join(f"\t{name} = {value}\n" for name, value in machine.items())
    return [
        (at - 2, 40, f"Started transferring input files\n\tTransferring to host: {address}\n"),
        (at - 1, 40, "Finished transferring input files\n"),
        (at, 1, f"Job executing on host: {address}\n\tSlotName: slot1_{rng.randint(1, 64)}@{host}\n{lines}"),
    ]


def life(rng: random.Random, now: int, attempts: int | None = None) -> Iterator[Step]:
    """23% of attempts end badly, unless their number is given."""
    yield submission(now)
    done = 0
    while True:
        now += rng.randint(4, 600)
        yield from start(rng, now)
        for _ in range(rng.randint(1, 4)):
            now, memory = now + rng.randint(5, 1200), rng.randint(10, 2000)
            sizes = (
                f"\t{memory}  -  MemoryUsage of job (MB)\n\t{memory * 1000}  -  ResidentSetSize of job (KB)\n"
            )
            yield now, 6, f"Image size of job updated: {memory * 1024}\n{sizes}"
        now, done, fate = now + rng.randint(5, 600), done + 1, rng.random()
        if done == attempts or (attempts is None and fate >= 0.23):
            break
        if fate < 0.03:
            yield now, 7, f"Shadow exception!\n\tCan no longer talk to condor_starter\n{_bytes('Run')}"
        elif fate < 0.06:
            yield (
                now,
                12,
                "Job was held.\n\tThe job exceeded allowed execute duration of 1:00\n\tCode 47 Subcode 0\n",
            )
            yield now + 50, 13, "Job was released.\n\tvia condor_release (by user alice)\n"
        else:
            yield now, 4, f"Job was evicted.\n\t(0) CPU times\n{_usage(rng, 'Run')}{_table(memory)}"
        now += 60
    yield now - 1, 40, "Started transferring output files\n"
    yield now, 40, "Finished transferring output files\n"
    status = f"\t(1) Normal termination (return value {int(fate > 0.95)})\n"
    yield now, 5, f"Job terminated.\n{status}{_usage(rng, 'Run', 'Total')}{_table(memory)}"


_TRIGGERS = {
    0: ("ULOG_SUBMIT", "SubmitEvent", f'SubmitHost = "{SCHEDD}"\n'),
    1: (
        "ULOG_EXECUTE",
        "ExecuteEvent",
        'ExecuteHost = "<198.18.0.1:9618>"\nSlotName = "slot1_1@wn0000.bench.test"\n',
    ),
    4: (
        "ULOG_JOB_EVICTED",
        "JobEvictedEvent",
        "Checkpointed = false\nReceivedBytes = 48000.0\nSentBytes = 2100.0\n",
    ),
    5: (
        "ULOG_JOB_TERMINATED",
        "JobTerminatedEvent",
        "ReceivedBytes = 48000.0\nReturnValue = 0\nSentBytes = 2100.0\n",
    ),
    6: (
        "ULOG_IMAGE_SIZE",
        "JobImageSizeEvent",
        "MemoryUsage = 900\nResidentSetSize = 900000\nSize = 921600\n",
    ),
    7: (
        "ULOG_SHADOW_EXCEPTION",
        "ShadowExceptionEvent",
        'Message = "Can no longer talk to condor_starter"\n',
    ),
    12: ("ULOG_JOB_HELD", "JobHeldEvent", "HoldReasonCode = 47\nHoldReasonSubCode = 0\n"),
    13: ("ULOG_JOB_RELEASED", "JobReleaseEvent", 'Reason = "via condor_release (by user alice)"\n'),
    40: ("ULOG_FILE_TRANSFER", "FileTransferEvent", "Type = 3\n"),
}


def record(index: int, step: Step, *, with_ad: bool = False, per_cluster: int = JOBS_PER_CLUSTER) -> str:
    """The text of one event of the job with this index, and of its 028."""
    at, number, body = step
    cluster, proc = 1000 + index // per_cluster, index % per_cluster
    head = f"({cluster:03}.{proc:03}.000) {stamp(at)}"
    text = f"{number:03} {head} {body}...\n"
    if not with_ad:
        return text
    name, kind, own = _TRIGGERS[number]
    claim = f'PublicClaimId = "<198.18.0.1:9618>#1790000000#{index}#..."\n' if number else ""
    return (
        f"{text}028 {head} Job ad information event triggered.\nCluster = {cluster}\n"
        f'EventTime = "{stamp(at).replace(" ", "T")}.{(index * 7 + at) % 1000:03}"\nEventTypeNumber = 28\n'
        f'GlobalJobId = "ap.bench.test#{cluster}.{proc}#{START + index // 5}"\nJobUniverse = 5\n'
        f'MyType = "{kind}"\nOwner = "user{cluster % 40}"\nProc = {proc}\n{claim}{own}Subproc = 0\n'
        f'TIER = "{TIERS[cluster % 5]}"\n'
        f'TriggerEventTypeName = "{name}"\nTriggerEventTypeNumber = {number}\n...\n'
    )


def busy_host(jobs: int, *, per_second: float = 5, attempts: int | None = None) -> Iterator[tuple[int, Step]]:
    """Each job's index with each of its events, in order of time."""
    rng = random.Random(1)
    upcoming: list[tuple[int, int, Step, Iterator[Step]]] = []

    def push(index: int, steps: Iterator[Step]) -> None:
        if step := next(steps, None):
            heapq.heappush(upcoming, (step[0], index, step, steps))

    for arriving in range(jobs + 1):
        now = START + int(arriving / per_second)
        while upcoming and (arriving == jobs or upcoming[0][0] < now):
            _, index, step, steps = heapq.heappop(upcoming)
            yield index, step
            push(index, steps)
        if arriving < jobs:
            push(arriving, life(rng, now, attempts))


def write_log(path: Path, steps: Iterator[tuple[int, Step]], *, with_ads: bool = False) -> int:
    """Returns the number of events."""
    count = 0
    with path.open("w") as file:
        for index, step in steps:
            file.write(record(index, step, with_ad=with_ads))
            count += 2 if with_ads else 1
    return count
