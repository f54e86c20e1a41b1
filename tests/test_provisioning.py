from tests.support.provisioning import run_step


def test_packages_are_installed_without_the_tests_htcondor_settings(tmp_path, monkeypatch):
    monkeypatch.setenv("CONDOR_CONFIG", "/dev/null")
    monkeypatch.setenv("_condor_LOG", "/elsewhere")
    monkeypatch.setenv("PIP_TIMEOUT", "7")
    script = 'echo "${CONDOR_CONFIG-unset} ${_condor_LOG-unset} $PIP_TIMEOUT"'
    with (tmp_path / "lock").open("w") as lock:
        run_step("showing the environment", ["sh", "-c", script], lock)
    assert (tmp_path / "lock.log").read_text() == "unset unset 7\n"
