"""Each job's own log, read alone, against the schedd's epoch history and what was really done to the job."""

import itertools
import re

import pytest

from tests.support.paths import RECORDINGS, SHARED_LOGS, needs_shared_logs
from tests.support.record import import_into, select

POOL_25 = SHARED_LOGS / "pool25"

# What was done to the jobs, as (outcome, cause), by the code that the epoch history gives the ending.
DONE = {
    1: ("held", "user"),
    3: ("held", "policy"),
    12: ("held", "job"),
    13: ("held", "job"),
    21: ("held", "job"),
    36: ("held", "job"),
    46: ("held", "policy"),
    47: ("held", "policy"),
    1005: ("evicted", "pool"),
    1007: ("error", "host"),
    1008: ("disconnected", "network"),
    1013: ("evicted", "pool"),
    1014: ("evicted", "pool"),
    1022: ("evicted", "user"),
    1023: ("removed", "user"),
}
# Where that code does not tell the whole story.
FAULTS = {
    ("5.0", 1): {"outcome": "error"},  # retry_request_memory ran it again, so it was never held
    ("9.0", 1): {"outcome": "held", "cause": "job", "result": "failed"},  # on_exit_hold, after exit 7
    ("33.0", 17): {"cause": "ledger"},
    ("33.0", 18): {"cause": "ledger"},
}
# Where a log alone cannot tell the truth, with what it gives instead.
FAULT_EXCEPTIONS = {
    # ON_EXIT_OR_EVICT sent its files as it was vacated. Only its ad says that they were no checkpoint.
    ("10.0", 1): {"checkpoints": 1},
    # A ledger vacated these, which is logged like a user's command, before any event had named the slot.
    ("33.0", 17): {"cause": "user", "slot": None},
    ("33.0", 18): {"cause": "user", "slot": None},
}
# 23.9 has no code for a command, and its epoch ads none for a removal.
ENDINGS_23 = {
    ("1.0", 1): {"cause": "user"},
    ("3.0", 1): {"outcome": "held", "cause": "user", "result": None},
    ("3.1", 1): {"outcome": "removed", "cause": "user", "result": None},
    ("6.0", 1): {"outcome": "removed", "cause": "policy", "result": None},
}
ENDING_23_EXCEPTIONS = {("1.0", 1): {"cause": "pool"}}  # 23.9 logs condor_vacate_job as any other eviction
SWEEP = {("25.0", 1): {"result": "failed"}}  # it exited with 0, but its POST script returned 1


def read_epochs(path):
    """One ad for each attempt. `on_exit_hold` writes two, and a shadow that reconnects another."""
    ads, ad = {}, {}
    for line in path.read_text().splitlines():
        if not line.startswith("***"):
            name, _, value = line.partition(" = ")
            ad[name] = int(value) if value.lstrip("-").isdigit() else value.strip('"')
            continue
        if line.startswith("*** EPOCH"):
            ads[ad["ClusterId"], ad["ProcId"], line.split("RunInstanceId=")[1].split()[0]] = ad
        ad = {}
    return sorted(ads.values(), key=lambda ad: (ad["ClusterId"], ad["ProcId"]))


def true_attempts(path):
    for job_id, group in itertools.groupby(read_epochs(path), lambda ad: f"{ad['ClusterId']}.{ad['ProcId']}"):
        ads, taken = list(group), 0
        for number, ad in enumerate(ads, 1):
            codes = [ad.get("HoldReasonCode"), ad.get("VacateReasonCode")]
            if code := next((code for code in codes if code in DONE), None):
                (outcome, cause), result = DONE[code], None
            else:
                failed = ad.get("ExitBySignal") == "true" or ad.get("ExitCode") != 0
                outcome, cause, result = "exited", "job", "failed" if failed else "succeeded"
            new, taken = ad.get("CheckpointNumber", -1) + 1 - taken, ad.get("CheckpointNumber", -1) + 1
            truth = {"outcome": outcome, "cause": cause, "result": result, "checkpoints": new}
            yield (job_id, number), {**truth, "slot": ad["RemoteHost"]}


def recorded_attempts(logs, tmp_path):
    for number, log in enumerate(logs):
        import_into(tmp_path / f"{number}.db", log)
        for row in select(tmp_path / f"{number}.db", "SELECT * FROM attempts WHERE ended_at IS NOT NULL"):
            row["outcome"] = "exited" if row["outcome"] in ("completed", "requeued") else row["outcome"]
            fields = ("outcome", "cause", "result", "checkpoints", "slot")
            yield (row["job_id"], row["attempt"]), {name: row[name] for name in fields}


def shared(folder, *rest):
    return pytest.param(POOL_25 / folder, *rest, id=folder, marks=[needs_shared_logs, pytest.mark.slow])


@pytest.mark.parametrize(
    ("folder", "known", "exceptions"),
    [
        pytest.param(RECORDINGS / "htcondor-25", FAULTS, FAULT_EXCEPTIONS, id="htcondor-25"),
        shared("faults", FAULTS, FAULT_EXCEPTIONS),
        shared("sweep-and-dags", SWEEP, {}),
        shared("late-event-log", {("3.0", 1): {"cause": "ledger"}}, {}),
        shared("endings-23.9", ENDINGS_23, ENDING_23_EXCEPTIONS),
    ],
)
def test_each_log_alone_agrees_with_the_epoch_history(tmp_path, folder, known, exceptions):
    # DAGMan's own job has no shadow, and so no epoch ad.
    logs = [log for log in folder.rglob("*.log") if not log.name.endswith(("dagman.log", "old-schedd.log"))]
    submitted = re.findall(r"^000 \((\d+)\.(\d+)", "".join(log.read_text() for log in logs), re.MULTILINE)
    jobs = {f"{int(cluster)}.{int(proc)}" for cluster, proc in submitted}
    truth = {
        key: attempt | known.get(key, {})
        for key, attempt in true_attempts(folder / "epoch_history")
        if key[0] in jobs
    }
    for key, instead in exceptions.items():
        assert truth[key] | instead != truth[key]
        truth[key] |= instead
    assert truth
    assert dict(recorded_attempts(logs, tmp_path)) == truth
