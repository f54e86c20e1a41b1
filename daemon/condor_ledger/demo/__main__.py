"""Start the daemon on this host's EVENT_LOG or, where there is no HTCondor, on the bundled recording."""

import asyncio
import shlex
import sys
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from condor_ledger.cli import main
from condor_ledger.cli.messages import tell
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from condor_ledger.store.privacy import FOLDER_MODE

_OPTIONS_THAT_SUIT_THE_RECORDING = ("--listen",)


async def _has_htcondor() -> bool:
    async with ScheddClient(timeout=30) as client:
        try:
            return (await client.configuration()).found
        except ScheddUnavailable:
            return find_spec("htcondor2") is not None  # `run` explains a broken configuration


def start(arguments: list[str]) -> None:
    names_no_log = not arguments or arguments[0].startswith(_OPTIONS_THAT_SUIT_THE_RECORDING)
    if not names_no_log or asyncio.run(_has_htcondor()):
        main(["run", *arguments])
        return
    with TemporaryDirectory(prefix="condor-ledger-demo-") as directory:
        log, database = Path(directory, "EventLog"), Path(directory, "ledger.db")
        log.write_bytes(files("condor_ledger.demo").joinpath("EventLog").read_bytes())
        log.chmod(0o644)  # the recording is no secret, so the pages need no token
        Path(directory).chmod(FOLDER_MODE)
        command = shlex.quote(str(Path(sys.executable).with_name("condor-ledger")))
        tell(
            "There is no HTCondor on this host, so this is a demonstration: the daemon follows a bundled\n"
            "recording of a real pool into a scratch database, which is deleted when you press Ctrl-C.\n"
            "Meanwhile, try in another terminal:\n\n"
            f"    {command} show 2.0 --db {database}\n"
            f"    {command} attempts --db {database}\n"
        )
        main(["run", str(log), "--db", str(database), "--timezone", "UTC", *arguments])


if __name__ == "__main__":
    start(sys.argv[1:])
