"""Installing Debian's packages and building cached folders, safely while several workers try at once."""

import contextlib
import fcntl
import os
import shutil
import subprocess
import uuid
from pathlib import Path

from tests.support.components import missing_component

DEFAULT_CACHE = "/var/cache/condor-ledger"
# The same in all workers of one pytest run.
THIS_RUN = os.environ.get("PYTEST_XDIST_TESTRUNUID") or uuid.uuid4().hex

_INSTALL = r"""
temporary=
trap 'rm -f $temporary' EXIT
trap 'exit 1' HUP INT TERM
write_for_now() {{
    [ ! -e "$1" ] || return 0
    temporary="$temporary $1"
    mkdir -p "${{1%/*}}"
    printf "$2" >"$1"
    chmod +x "$1"
}}
write_for_now /usr/sbin/policy-rc.d '#!/bin/sh\nexit 101\n'  # no package starts its service
{before}
apt-get update -q || true  # another apt may hold the lists
apt-get install -yq --no-install-recommends -o DPkg::Lock::Timeout=600 "$@"
{after}
"""


class ProvisioningError(Exception):
    """Something could not be installed or built; the message says why."""


def require_program(name, packages, *, find=shutil.which, before="", after=""):
    """Return `find(name)`, for which root gets the packages installed on first use.

    `before` and `after` are shell commands. `write_for_now PATH TEXT` makes a file for that long.
    """
    if os.geteuid() == 0 and shutil.which("apt-get"):
        # Locked before looking: a package that is half installed already has its program.
        with _locked("packages.lock") as lock:
            if not find(name):
                script = _INSTALL.format(before=before, after=after)
                try:
                    run_step(f"installing {name}", ["sh", "-ec", script, "-", *packages], lock)
                except ProvisioningError as error:
                    missing_component(str(error))
    return find(name) or missing_component(f"there is no {name}: install Debian's {' and '.join(packages)}")


def cached(name, build, on_failure=missing_component):
    """Return a folder of the cache, which `build(folder, lock)` makes on first use.

    If that raises `ProvisioningError`, `on_failure(reason)` ends the test. The reason is kept beside the
    folder, so that the other tests and workers of this run get it at once. The next run builds again.
    """
    folder = _cache() / name
    if not folder.is_dir():
        # Not the packages' lock: a build takes minutes, and leaves this host's dpkg alone.
        with _locked(f"{name}.lock") as lock:
            if not folder.is_dir() and (reason := _build_once(folder, build, lock)):
                on_failure(reason)
    return folder


def _build_once(folder, build, lock):
    """Return why the folder cannot be built, or None when it is there."""
    failure = folder.with_name(f"{folder.name}.failed")
    if failure.exists():
        run, _, reason = failure.read_text().partition("\n")
        if run == THIS_RUN:
            return reason
        failure.unlink()
    # Only a finished folder gets the final name.
    partial = folder.with_name(f"{folder.name}.partial")
    if partial.exists():
        shutil.rmtree(partial)
    try:
        build(partial, lock)
    except ProvisioningError as error:
        failure.write_text(f"{THIS_RUN}\n{error}")
        return str(error)
    partial.rename(folder)
    return None


def run_step(what, argv, lock):
    log = Path(f"{lock.name}.log")
    # The condor package asks condor_config_val where its folders go, so the tests' settings stay out.
    inherited = {name: value for name, value in os.environ.items() if "CONDOR_" not in name.upper()}
    with log.open("a") as output:
        step = subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={**inherited, "DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C"},
            pass_fds=[lock.fileno()],  # a step that outlives a killed pytest must keep others out
            umask=0o022,
        )
    if step.returncode:
        last_lines = "\n".join(log.read_text(errors="replace").splitlines()[-5:])
        raise ProvisioningError(f"{what} failed; {log} ends with:\n{last_lines}")


def _cache():
    return Path(os.environ.get("CONDOR_LEDGER_TEST_CACHE", DEFAULT_CACHE)).resolve()


@contextlib.contextmanager
def _locked(name):
    _cache().mkdir(parents=True, exist_ok=True)
    with (_cache() / name).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock
