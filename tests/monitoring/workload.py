"""A submit host with something for every metric to show."""

import json
import time

from tests.support.logtext import TABLE, JobLog
from tests.support.rules import rule

BLACK_HOLE = "sink.example.org"
IDLE_GPU = "\t   Gpus (Average)       :        0        1         1 \n"


def configuration(hook, labels):
    return (
        f"[metrics]\nlabels = {json.dumps(labels)}\n"
        f'[notify.ops]\nwebhook = "{hook.url}"\nquiet = "0.2s"\n'
        + rule(limit="30m", enforce=False, notify=["ops"])
        + rule("restart-loop", "notify", None, None, False, where="LedgerAttempts >= 20")
        + rule("long-hold", "notify", "held", "7d", False)
    )


def busy_hour(start, cluster=1):
    """Three owners' jobs fail at once on one host and finish on others.

    One crashes, one leaves its GPU idle, one is held, and one never ends.
    """
    logs = []
    for proc, owner in enumerate(["carol", "dave", "erin"] * 4):
        log = JobLog(f"{cluster}.{proc}", start + proc).submit().ad(0, 0, Owner=owner, TIER="Low")
        log.execute(10, BLACK_HOLE).shadow_exception(12, f"Error from slot1@{BLACK_HOLE}: it broke")
        log.execute(60, "wn1").output_finished(300).evicted(600)
        logs.append(log.execute(700, "wn2").terminated(1500))
    crash = JobLog(f"{cluster}.98", start).submit().ad(0, 0, Owner="dave", TIER="Low")
    logs.append(crash.execute(10, "wn2").terminated(900, exit_code=1))
    idle_gpu = JobLog(f"{cluster}.97", start).submit().ad(0, 0, Owner="erin", TIER="Low")
    logs.append(idle_gpu.execute(10, "wn4").terminated(1010, table=TABLE + IDLE_GPU))
    held = JobLog(f"{cluster}.96", start).submit().ad(0, 0, Owner="erin", TIER="Low")
    logs.append(held.execute(10, "wn4", Cpus=2).held(110, 47, "The job exceeded allowed execute duration"))
    logs.append(
        JobLog(f"{cluster}.99", start).submit().ad(0, 0, Owner="carol", TIER="Low").execute(10, "wn3")
    )
    logs[-1].image_size(int(time.time() - start))  # rules leave a log alone that looks abandoned
    return "".join(log.text for log in logs)
