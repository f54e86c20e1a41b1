"""Cached Debian 13 roots: one with HTCondor's daemons, which no wheel ships, and a copy that boots."""

import contextlib
import fcntl
import os
import shutil
import subprocess
from pathlib import Path

from tests.support.components import missing_component

DEFAULT_CACHE = "/var/cache/condor-ledger"

# The namespaces take debootstrap's mounts and processes with them if it is interrupted.
ISOLATED = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
INSTALL = """
apt-get update -q || true  # another apt may hold the lists
apt-get -o DPkg::Lock::Timeout=600 install -yq --no-install-recommends "$@"
"""
BUILD_ROOT = r"""
debootstrap --variant=minbase --force-check-gpg trixie "$1"
printf '#!/bin/sh\nexit 101\n' >"$1/usr/sbin/policy-rc.d"  # or the package would start its own pool
chmod +x "$1/usr/sbin/policy-rc.d"
chroot "$1" apt-get install -yq --no-install-recommends condor procps
chroot "$1" apt-get clean
"""
ADD_SYSTEMD = r"""
cp -a --one-file-system "$2" "$1"
chroot "$1" apt-get update -q
chroot "$1" apt-get install -yq --no-install-recommends systemd dbus libpam-systemd python3-venv
chroot "$1" apt-get clean
"""


def debian_root():
    """Return the root's path, building it on first use."""

    def build(target, lock):
        _install("debootstrap", ["debootstrap", "debian-archive-keyring"], lock)
        run_step("fetching Debian's condor package", [*ISOLATED, "sh", "-ec", BUILD_ROOT, "-", target], lock)

    return cached("debian-13", build)


def bootable_root():
    """Return a copy of that root with systemd in it, and see to it that this host can boot it."""
    plain = debian_root()

    def build(target, lock):
        run_step("fetching Debian's systemd", [*ISOLATED, "sh", "-ec", ADD_SYSTEMD, "-", target, plain], lock)

    if not shutil.which("systemd-nspawn"):
        with _locked() as lock:
            _install("systemd-nspawn", ["systemd-container"], lock)
    return cached("debian-13-systemd", build)


def cached(name, build):
    """Return a folder of the cache, which `build(folder, lock)` makes on first use."""
    folder = _cache() / name
    if not folder.is_dir():
        with _locked() as lock:
            if not folder.is_dir():
                # Only a finished folder gets the final name.
                partial = folder.with_name(f"{name}.partial")
                if partial.exists():
                    shutil.rmtree(partial)
                build(partial, lock)
                partial.rename(folder)
    return folder


def _cache():
    return Path(os.environ.get("CONDOR_LEDGER_TEST_CACHE", DEFAULT_CACHE)).resolve()


@contextlib.contextmanager
def _locked():
    _cache().mkdir(parents=True, exist_ok=True)
    with (_cache() / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock


def _install(program, packages, lock):
    if shutil.which(program):
        return
    if not shutil.which("apt-get"):
        missing_component(f"there is no {program}, and no apt-get to install it with")
    run_step(f"installing {program}", ["sh", "-ec", INSTALL, "-", *packages], lock)


def run_step(what, argv, lock):
    log = _cache() / "provisioning.log"
    with log.open("a") as output:
        step = subprocess.run(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env={**os.environ, "DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C"},
            pass_fds=[lock.fileno()],  # a step that outlives a killed pytest must keep others out
            umask=0o022,
        )
    if step.returncode:
        last_lines = "\n".join(log.read_text(errors="replace").splitlines()[-5:])
        missing_component(f"{what} failed; {log} ends with:\n{last_lines}")
