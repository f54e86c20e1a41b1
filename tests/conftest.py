"""Settings and fixtures for every test."""

import contextlib
import os
import time

import pytest
from hypothesis import settings
from xdist.scheduler import LoadFileScheduling

from tests.support.installation import find_installation, installation_names
from tests.support.ledger import Daemon
from tests.support.pool import Pool

INSTALLATIONS = installation_names()
# These are begun first, or the run would end with idle workers.
LONGEST = (
    "tests/systemd/",
    "tests/pool/test_quarantine.py",
    "tests/simulation/test_simulation.py",
    "tests/ingest/test_properties.py",
    "tests/test_packaging.py",
)

settings.register_profile("repeatable", derandomize=True, deadline=None, database=None)
settings.load_profile("repeatable")


def pytest_configure():
    # Before collection, since the bindings read their configuration on import.
    os.environ.update(TZ="UTC", CONDOR_CONFIG=os.devnull)
    for name in [name for name in os.environ if name.upper().startswith("_CONDOR_")]:
        del os.environ[name]
    time.tzset()


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    for item in items:
        if "condor_installation" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.pool)


def mostly_waits(scope):
    return scope.endswith(tuple(INSTALLATIONS))


class ByFileAndInstallation(LoadFileScheduling):
    """Keep a file's tests on one worker, but let each HTCondor version's go to a worker of their own.

    Tests of a pool mostly wait, and the others mostly compute. One worker for each core
    prefers those that compute and the rest those that wait, so that the two kinds run side by side.
    """

    def _assign_work_unit(self, node):
        if self.nodes.index(node) < os.cpu_count():
            scope = min(self.workqueue, key=mostly_waits)
        else:
            scope = max(self.workqueue, key=lambda scope: (scope.startswith(LONGEST), mostly_waits(scope)))
        self.workqueue.move_to_end(scope, last=False)
        super()._assign_work_unit(node)

    def _split_scope(self, nodeid):
        parameters = nodeid.partition("[")[2].removesuffix("]").split("-")
        installation = next((name for name in INSTALLATIONS if name in parameters), "")
        return f"{super()._split_scope(nodeid)} {installation}"


def pytest_xdist_make_scheduler(config, log):
    return ByFileAndInstallation(config, log) if config.getoption("dist") == "loadfile" else None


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


@pytest.fixture(scope="session", params=INSTALLATIONS)
def condor_installation(request):
    return find_installation(request.param)


@pytest.fixture(scope="module")
def shared_pool(condor_installation):
    pool = Pool(condor_installation)
    yield pool
    pool.stop()


@pytest.fixture
def pool(shared_pool):
    """The file's pool, with an empty queue. Its event log and history still hold earlier tests' jobs."""
    yield shared_pool
    shared_pool.remove_all_jobs()


@pytest.fixture
def start_pool(condor_installation):
    """Start private pools, for tests that need other settings or an event log of their own."""
    with contextlib.ExitStack() as cleanup:

        def start(extra_config=""):
            pool = Pool(condor_installation, extra_config)
            cleanup.callback(pool.stop)
            return pool

        yield start


@pytest.fixture
def start_daemon(tmp_path_factory):
    """Start `condor-ledger run` with the given arguments; the options are those of `Daemon`."""
    with contextlib.ExitStack() as cleanup:

        def start(*args, wait_ready=True, **options):
            daemon = Daemon(tmp_path_factory.mktemp("daemon"), *args, **options)
            cleanup.callback(daemon.close)
            daemon.start(wait_ready)
            cleanup.callback(lambda: print(daemon.output()))  # pytest shows it if the test failed
            return daemon

        yield start
