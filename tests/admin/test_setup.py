"""`setup` under a staging root."""

import os
import pty
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from condor_ledger.admin.setup import host
from condor_ledger.admin.setup.deployment import for_system
from condor_ledger.admin.setup.files import (
    ACCOUNT,
    GRAFANA,
    PACKAGED_UNIT,
    SNIPPET,
    UNIT,
    Extra,
    File,
    user_unit,
)
from condor_ledger.admin.setup.host import Site
from condor_ledger.admin.setup.plan import Plan, Verb, staged
from condor_ledger.cli.admin import setup
from condor_ledger.config import Config, load_config, load_rules
from condor_ledger.errors import LedgerError, UsageError
from condor_ledger.locations import SYSTEM_CONFIG, user_config
from tests.support.paths import CHECKOUT


def run(root, *arguments):
    return CliRunner().invoke(setup, ["--root", str(root), *arguments])


def done(root, *arguments):
    result = run(root, "--yes", *arguments)
    assert result.exit_code == 0, result.exception
    return result.output


def snapshot(root):
    return {path: (path.stat().st_ino, path.read_bytes()) for path in root.rglob("*") if path.is_file()}


def test_off_a_terminal_it_only_shows_its_plan(tmp_path):
    result = run(tmp_path)

    assert "+Type=notify" in result.output
    assert f"create    {staged(tmp_path, UNIT)}" in result.output
    assert "add --yes" in str(result.exception)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("answer", "written"), [(b"y\n", True), (b"\n", False)])
def test_on_a_terminal_it_asks(tmp_path, answer, written):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "condor_ledger", "setup", "--user", "--root", tmp_path]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        said = b""
        while b"[y/N]" not in said:
            said += os.read(ours, 4096)
        os.write(ours, answer)
    os.close(ours)

    assert (process.returncode == 0) == staged(tmp_path, user_unit()).exists() == written


def test_it_writes_everything_readable_and_gives_no_rights(tmp_path):
    old = os.umask(0o077)
    try:
        done(tmp_path)
    finally:
        os.umask(old)

    assert f"ExecStart={host.own_command()[0]} run" in staged(tmp_path, UNIT).read_text()
    assert all(staged(tmp_path, path).is_file() for path in (ACCOUNT, SNIPPET, SYSTEM_CONFIG))
    assert not any(staged(tmp_path, extra.value).exists() for extra in Extra)
    assert (
        staged(tmp_path, GRAFANA / "alerts.yml").read_text() == (CHECKOUT / "grafana/alerts.yml").read_text()
    )
    assert not list(tmp_path.rglob("*.py*"))
    assert {path.stat().st_mode & 0o777 for path in tmp_path.rglob("*")} == {0o644, 0o755}


def test_the_runbooks_that_the_alerts_name_are_written_too(tmp_path):
    done(tmp_path)

    (page,) = set(re.findall(r"runbook: (.*)#", staged(tmp_path, GRAFANA / "alerts.yml").read_text()))
    assert staged(tmp_path, SYSTEM_CONFIG.parent / page).read_text() == (CHECKOUT / page).read_text()


def test_a_second_run_touches_nothing_and_keeps_the_extras(tmp_path):
    said = " ".join(done(tmp_path, "--allow-actions", "--allow-quarantine", "--users-logs", "--utc").split())
    before = snapshot(tmp_path)

    assert "Nothing to change" in run(tmp_path).output
    assert snapshot(tmp_path) == before
    assert all(staged(tmp_path, extra.value) in before for extra in Extra)
    assert all(words in said for words in ("as any user", "user record", "only while no job runs"))


def test_it_upgrades_its_own_files_and_keeps_edited_ones(tmp_path, monkeypatch):
    done(tmp_path)
    unit, snippet = staged(tmp_path, UNIT), staged(tmp_path, SNIPPET)
    unit.chmod(0o640)
    snippet.write_text(edited := snippet.read_text() + "EVENT_LOG_FSYNC = true\n")
    monkeypatch.setattr(host, "own_command", lambda: [sys.executable, "-m", "moved"])

    said = done(tmp_path)

    assert "-m moved run" in unit.read_text()
    assert unit.stat().st_mode & 0o777 == 0o640
    assert snippet.read_text() == edited
    assert "\n-EVENT_LOG_FSYNC = true\n" in said
    assert "systemctl restart condor-ledger" in said


def test_a_masked_unit_stays_masked(tmp_path):
    unit = staged(tmp_path, UNIT)
    unit.parent.mkdir(parents=True)
    unit.symlink_to(tmp_path / "nowhere")

    assert "not a regular file" in done(tmp_path)
    assert unit.is_symlink()
    assert not unit.exists()


def test_files_no_longer_shipped_go_unless_edited(tmp_path):
    folder = Path("/own")
    Plan([File(folder / name, b"1") for name in "ab"], tmp_path, folder).carry_out()
    (tmp_path / "own/b").write_text("mine")

    Plan([], tmp_path, folder).carry_out()

    assert [path.name for path in tmp_path.glob("own/[ab]")] == ["b"]


def test_an_edit_made_while_it_asks_survives(tmp_path):
    plan = Plan([File(Path("/a"), b"ours")], tmp_path, Path("/"))
    (tmp_path / "a").write_text("mine")

    with pytest.raises(LedgerError, match="changed after the plan"):
        plan.carry_out()
    assert (tmp_path / "a").read_text() == "mine"


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    Plan([File(Path("/a"), b"old")], tmp_path, Path("/")).carry_out()
    before = snapshot(tmp_path)
    monkeypatch.setattr(os, "fsync", full)

    with pytest.raises(LedgerError, match="No space left"):
        Plan([File(Path("/a"), b"new")], tmp_path, Path("/")).carry_out()
    assert snapshot(tmp_path) == before


def test_with_a_damaged_manifest_nothing_is_overwritten(tmp_path):
    Plan([File(Path("/a"), b"old")], tmp_path, Path("/")).carry_out()
    (tmp_path / ".setup.json").write_text("{")

    assert Plan([File(Path("/a"), b"new")], tmp_path, Path("/")).steps[0].verb is Verb.KEEP


@pytest.mark.parametrize(
    ("site", "changes"), [(Site(False, True), True), (Site(True, True), False), (None, False)]
)
def test_unasked_it_sets_the_format_only_of_a_new_log(tmp_path, site, changes):
    deployment = for_system(tmp_path, set(), site)

    assert (Extra.UTC.value in [step.file.path for step in deployment.plan.changes]) == changes
    assert "destroys events" in deployment.notes[0]


def test_the_commented_configurations_are_valid_when_switched_on(tmp_path):
    done(tmp_path)
    done(tmp_path, "--user")
    assert load_config(staged(tmp_path, SYSTEM_CONFIG)) == Config()

    for path in (staged(tmp_path, SYSTEM_CONFIG), staged(tmp_path, user_config())):
        path.write_text(re.sub(r"^# (?=\[|\w+ = )", "", path.read_text(), flags=re.MULTILINE))
        assert [rule.name for rule in load_rules(load_config(path), path)] == ["runaway"]


def test_a_user_unit_takes_no_system_options(tmp_path):
    assert isinstance(run(tmp_path, "--user", "--allow-actions").exception, UsageError)


def test_paths_are_written_as_systemd_reads_them():
    assert host.in_unit_syntax(["/opt/a b/100%/x", "-P"]) == '"/opt/a b/100%%/x" -P'
    with pytest.raises(LedgerError, match="plainer path"):
        host.in_unit_syntax(['/opt/"/x'])


def test_it_warns_of_an_installation_out_of_reach(tmp_path):
    tmp_path.chmod(0o700)
    (tmp_path / "program").touch()

    assert "ProtectHome" in host.obstacles([Path("/home/alice/venv/bin/condor-ledger")])[0]
    assert "will not start" in host.obstacles([tmp_path / "program"])[0]
    assert host.obstacles([Path("/bin/sh").resolve()]) == []


def install_package(root):
    staged(root, PACKAGED_UNIT).parent.mkdir(parents=True)
    staged(root, PACKAGED_UNIT).touch()


def test_on_a_packaged_host_it_leaves_the_unit_and_the_account_to_the_package(tmp_path):
    install_package(tmp_path)

    said = done(tmp_path)

    assert [path for path in (UNIT, ACCOUNT, SNIPPET) if staged(tmp_path, path).exists()] == [SNIPPET]
    assert "systemctl enable --now" in said
    assert "systemd-sysusers" not in said


def test_on_a_packaged_host_an_edited_unit_stays_with_a_warning(tmp_path):
    done(tmp_path)
    staged(tmp_path, UNIT).write_text("[Service]\n")
    install_package(tmp_path)

    assert "hides the package's unit" in done(tmp_path)
    assert [path for path in (UNIT, ACCOUNT) if staged(tmp_path, path).exists()] == [UNIT]
