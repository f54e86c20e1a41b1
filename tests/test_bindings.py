"""Which bindings a process gets. The wheel's files, linked into another folder, play the host's."""

import os
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest

pytest.importorskip("htcondor2")

WHEEL = Path(distribution("htcondor").locate_file(""))
OURS = "from condor_ledger.schedd.child import Bindings; Bindings()"


def host(folder, version):
    folder.mkdir(exist_ok=True)
    for name in ("classad2", "htcondor2"):
        (folder / name).symlink_to(WHEEL / name)
    (folder / f"htcondor-{version}-py3.9.egg-info").mkdir()
    (folder / "msgspec.py").write_text("raise SystemExit('only the bindings may come from here')")
    return folder


def chosen(pattern, statement=OURS, **environment):
    script = f"""
import sys, condor_ledger.bindings
condor_ledger.bindings.SYSTEM_FOLDERS = [{str(pattern)!r}]
{statement}
import classad2, htcondor2
print(classad2.__file__, htcondor2.__file__, sep="\\n")
"""
    said = subprocess.check_output([sys.executable, "-c", script], env=os.environ | environment, text=True)
    (folder,) = {Path(file).parents[1] for file in said.splitlines()}
    return folder


def test_the_newest_of_the_host_s_that_load_are_taken(tmp_path):
    for version in ("24.0.3", "24.9.1", "24.12.2", "25.7.2"):
        host(tmp_path / version, version)
    (tmp_path / "25.7.2/htcondor2").unlink()

    assert chosen(tmp_path / "*") == tmp_path / "24.12.2"


def test_a_rule_s_expression_takes_them_too(tmp_path):
    statement = "from condor_ledger.rules.expressions import Expression; Expression('1 + 1')"
    assert chosen(host(tmp_path, "25.7.2"), statement) == tmp_path


def test_those_of_htcondor_23_give_way_to_the_wheel(tmp_path):
    assert chosen(host(tmp_path, "23.9.6")) == WHEEL


def test_pythonpath_comes_first(tmp_path):
    assert chosen(host(tmp_path, "25.7.2"), PYTHONPATH=str(WHEEL)) == WHEEL


def test_a_program_that_uses_the_api_keeps_its_own(tmp_path):
    assert chosen(host(tmp_path, "25.7.2"), f"import classad2; {OURS}") == WHEEL
