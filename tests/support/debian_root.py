"""A cached Debian 13 root holding HTCondor's daemons, which no wheel ships."""

import fcntl
import os
import shutil
import subprocess
from pathlib import Path

from tests.support.components import missing_component

DEFAULT_CACHE = "/var/cache/condor-ledger"

# The namespaces take debootstrap's mounts and processes with them if it is interrupted.
ISOLATED = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
INSTALL_DEBOOTSTRAP = "apt-get update -q && apt-get install -yq debootstrap debian-archive-keyring"
BUILD_ROOT = r"""
debootstrap --variant=minbase --force-check-gpg trixie "$1"
printf '#!/bin/sh\nexit 101\n' >"$1/usr/sbin/policy-rc.d"  # or the package would start its own pool
chmod +x "$1/usr/sbin/policy-rc.d"
chroot "$1" apt-get install -yq --no-install-recommends condor procps
chroot "$1" apt-get clean
"""


def debian_root():
    """Return the root's path, building it on first use."""
    cache = Path(os.environ.get("CONDOR_LEDGER_TEST_CACHE", DEFAULT_CACHE)).resolve()
    root = cache / "debian-13"
    if root.is_dir():
        return root
    cache.mkdir(parents=True, exist_ok=True)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.is_dir():
            # Only a finished root gets the final name.
            _build(cache / "debian-13.partial", lock).rename(root)
    return root


def _build(target, lock):
    if target.exists():
        shutil.rmtree(target)
    log = target.parent / "provisioning.log"
    log.write_text("")
    if not shutil.which("debootstrap"):
        if not shutil.which("apt-get"):
            missing_component("no condor_master on PATH, and no debootstrap to fetch Debian's package with")
        _run_step("installing debootstrap", ["sh", "-ec", INSTALL_DEBOOTSTRAP], log, lock)
    _run_step(
        "fetching Debian's condor package", [*ISOLATED, "sh", "-ec", BUILD_ROOT, "-", target], log, lock
    )
    return target


def _run_step(what, argv, log, lock):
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
        missing_component(f"no condor_master on PATH, and {what} failed; {log} ends with:\n{last_lines}")
