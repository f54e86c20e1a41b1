import os
import pty
import select
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.components import missing_component
from tests.support.ledger import ledger
from tests.support.waiting import wait_until


@pytest.mark.parametrize(
    ("shell", "registration"),
    [("bash", "complete -o nosort"), ("zsh", "#compdef condor-ledger"), ("fish", "--command condor-ledger")],
)
def test_each_shell_gets_a_script(shell, registration):
    assert registration in ledger(env={"_CONDOR_LEDGER_COMPLETE": f"{shell}_source"}).stdout


@pytest.mark.slow
def test_tab_completes_in_a_real_bash(tmp_path):
    if not shutil.which("bash"):
        missing_component("bash is not installed")
    (tmp_path / "rc").write_text('eval "$(_CONDOR_LEDGER_COMPLETE=bash_source condor-ledger)"\n')
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "TERM": "dumb", "HOME": str(tmp_path), "COLUMNS": "500"}
    terminal, its_end = pty.openpty()
    shown = bytearray()

    def line_is_complete():
        while select.select([terminal], [], [], 0)[0]:
            shown.extend(os.read(terminal, 4096))
        return b"condor-ledger report waste --by owner,host --outcome evicted" in shown

    command = ["bash", "--noprofile", "--rcfile", tmp_path / "rc", "-i"]
    streams = {"stdin": its_end, "stdout": its_end, "stderr": its_end}
    with subprocess.Popen(command, env=environment, start_new_session=True, **streams) as bash:
        try:
            os.write(terminal, b"condor-ledger rep\twa\t--by owner,hos\t--outc\tev\t")
            assert wait_until(line_is_complete, lambda: f"the completed line, not {bytes(shown)}")
        finally:
            bash.kill()
            os.close(terminal)
            os.close(its_end)
