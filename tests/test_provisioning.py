import os
import re
import subprocess
import sys

import pytest

from tests.support.installation import check_condor_25, find_installation, installation_names
from tests.support.paths import CHECKOUT
from tests.support.provisioning import ProvisioningError, cached, run_step

VERSION_TEST = "tests/pool/test_pool_fixture.py::test_the_schedd_has_the_version_that_the_test_is_named_for"


@pytest.fixture
def trixie_root():
    if "condor25" not in installation_names():
        pytest.skip("the pool tests use this host's own HTCondor")
    return find_installation("condor23").root


def test_packages_are_installed_without_the_tests_htcondor_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", "/dev/null")
    monkeypatch.setenv("_condor_LOG", "/elsewhere")
    monkeypatch.setenv("PIP_TIMEOUT", "7")
    script = 'echo "${CONDOR_CONFIG-unset} ${_condor_LOG-unset} $PIP_TIMEOUT"'
    with (tmp_path / "lock").open("w") as lock:
        run_step("showing the environment", ["sh", "-c", script], lock)
    assert (tmp_path / "lock.log").read_text() == "unset unset 7\n"


def test_a_failed_build_fails_in_ci_and_only_the_next_run_tries_again(tmp_path, monkeypatch):
    monkeypatch.setenv("CONDOR_LEDGER_TEST_CACHE", str(tmp_path))
    monkeypatch.setenv("CI", "true")

    def breaks(folder, lock):
        run_step("making it", ["sh", "-c", 'mkdir "$1"; echo no space; exit 1', "-", folder], lock)

    def works(folder, lock):
        folder.mkdir()

    for build in (breaks, works):
        with pytest.raises(pytest.fail.Exception, match=r"making it failed.*\nno space"):
            cached("thing", build)

    monkeypatch.setattr("tests.support.provisioning.THIS_RUN", "the next run")
    assert cached("thing", works).is_dir()


@pytest.mark.pool
def test_without_forky_its_tests_skip_in_ci_too_and_the_others_pass(trixie_root, tmp_path):
    (tmp_path / trixie_root.name).symlink_to(trixie_root)
    debootstrap = tmp_path / "debootstrap"
    debootstrap.write_text(f"#!/bin/sh\necho called >>{tmp_path}/calls\necho 'E: No such suite'\nexit 1\n")
    debootstrap.chmod(0o755)
    settings = {
        "CI": "true",
        "CONDOR_LEDGER_TEST_CACHE": tmp_path,
        "PATH": f"{tmp_path}:{os.environ['PATH']}",
    }

    # Each of the two workers runs the test on both versions.
    finished = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-n", "2", "--dist", "each", VERSION_TEST],
        cwd=CHECKOUT,
        env={**os.environ, **settings},
        capture_output=True,
        text=True,
    )

    assert finished.returncode == 0, finished.stdout
    assert "2 passed, 2 skipped" in finished.stdout
    assert re.search(r"SKIPPED.*Debian forky failed.*\nE: No such suite", finished.stdout)
    assert (tmp_path / "calls").read_text() == "called\n"


@pytest.mark.pool
def test_a_root_with_another_version_is_not_taken_for_25(trixie_root):
    with pytest.raises(ProvisioningError, match=r"no working HTCondor 25: it has version 23\.9\."):
        check_condor_25(trixie_root)
