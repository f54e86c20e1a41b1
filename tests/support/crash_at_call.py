"""A launcher whose daemon dies of SIGKILL, once, just before or just after its call to the schedd.

Usage: MARKER before|after PYTHON -m condor_ledger ARGUMENT...
"""

import os
import signal
import sys
from pathlib import Path

from condor_ledger.cli import main
from condor_ledger.schedd.client import ScheddClient

marker, moment = Path(sys.argv[1]), sys.argv[2]
real_act = ScheddClient.act


def die_if(now):
    if moment == now and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), signal.SIGKILL)


async def act(self, *args):
    die_if("before")
    totals = await real_act(self, *args)
    with marker.with_suffix(".calls").open("a") as calls:
        calls.write(f"{totals.success}\n")
    die_if("after")
    return totals


ScheddClient.act = act
main(sys.argv[6:])
