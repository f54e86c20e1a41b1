"""Which database a command takes where the user and the system each have one."""

import pytest
from click.testing import CliRunner

from condor_ledger.cli import cli
from condor_ledger.locations import user_config, user_database
from condor_ledger.reports.story import NoSuchJob
from condor_ledger.store.switches import Switches
from tests.support.logtext import JobLog
from tests.support.record import import_into


def told(*arguments):
    return CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture(autouse=True)
def _both_databases(tmp_path, monkeypatch):
    """The user's is empty, as after a first try of `run`. The system's holds job 1.0."""
    monkeypatch.setattr("condor_ledger.cli.start_logging", lambda: None)
    monkeypatch.setattr("condor_ledger.locations.SYSTEM_CONFIG", tmp_path / "system.toml")
    monkeypatch.setattr("condor_ledger.locations.SYSTEM_DATABASE", tmp_path / "system.db")
    user_database().parent.mkdir(parents=True)
    import_into(user_database())
    import_into(tmp_path / "system.db", JobLog().submit().write(tmp_path / "job.log"))


@pytest.mark.parametrize("is_named", [False, True])
def test_the_system_s_configuration_means_the_system_s_database(tmp_path, is_named):
    (tmp_path / "system.toml").touch()
    options = ["--config", tmp_path / "system.toml"] if is_named else []
    told("rules", "pause", *options)
    assert Switches(tmp_path / "system.db").is_paused()
    assert ": 1 job," in told("backup", tmp_path / "copy.db", *options)
    assert told("show", "1.0", *options).startswith("Job 1.0")


def test_the_user_s_configuration_means_the_user_s_database(tmp_path):
    (tmp_path / "system.toml").touch()
    user_config().parent.mkdir(parents=True)
    user_config().touch()
    assert told("jobs", "--format", "json") == "[]\n"


def test_the_user_s_database_answers_until_the_system_has_one(tmp_path):
    (tmp_path / "system.toml").touch()
    (tmp_path / "system.db").unlink()
    assert told("jobs", "--config", tmp_path / "system.toml", "--format", "json") == "[]\n"


def test_show_points_to_the_system_s_database_when_the_user_s_lacks_the_job(tmp_path):
    with pytest.raises(NoSuchJob, match=f"your own record; for this host's, add --db {tmp_path}/system.db$"):
        told("show", "1.0")
    with pytest.raises(NoSuchJob, match=r"lists those that are$"):
        told("show", "2.0", "--db", tmp_path / "system.db")
    (tmp_path / "system.db").unlink()
    with pytest.raises(NoSuchJob, match=r"lists those that are$"):
        told("show", "1.0")
