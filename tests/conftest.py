"""Settings and fixtures for every test."""

import os
import time

import pytest
from hypothesis import settings

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


def pytest_configure():
    # Before collection, since the bindings read their configuration on import.
    os.environ.update(TZ="UTC", CONDOR_CONFIG=os.devnull)
    for name in [name for name in os.environ if name.upper().startswith("_CONDOR_")]:
        del os.environ[name]
    time.tzset()


@pytest.fixture(autouse=True)
def _independent_of_host(tmp_path_factory):
    """Give each test its own XDG folders, and undo its change of time zone."""
    home = tmp_path_factory.mktemp("xdg")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        patch.setenv("CONDOR_CONFIG", os.devnull)
        patch.setenv("XDG_STATE_HOME", str(home / "state"))
        patch.setenv("XDG_CONFIG_HOME", str(home / "config"))
        time.tzset()
        yield
    time.tzset()
