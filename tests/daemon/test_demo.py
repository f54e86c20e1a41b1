import re
import signal
import subprocess
import sys
from pathlib import Path

from tests.support.ledger import DIE_WITH_PYTEST, ledger
from tests.support.waiting import wait_until


def test_without_htcondor_it_follows_the_bundled_recording_and_says_so(tmp_path):
    output = tmp_path / "output"
    command = [*DIE_WITH_PYTEST, sys.executable, "-m", "condor_ledger.demo", "--listen", "127.0.0.1:0"]
    with output.open("w") as file, subprocess.Popen(command, stderr=file) as demo:
        try:
            found = wait_until(lambda: re.search(r"show 2.0 --db (\S+)", output.read_text()), "its advice")
            wait_until(
                lambda: "node-b" in ledger("show", "2.0", "--db", found[1], check=False).stdout, "job 2.0"
            )
        finally:
            demo.send_signal(signal.SIGTERM)
    assert demo.returncode == 0
    assert "There is no HTCondor on this host" in output.read_text()
    assert not Path(found[1]).exists()
