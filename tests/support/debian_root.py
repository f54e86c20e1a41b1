"""Cached Debian roots with HTCondor's daemons, which no wheel ships, and a copy of one that boots."""

import pytest

from tests.support.provisioning import cached, require_program, run_step

# The namespaces take debootstrap's mounts and processes with them if it is interrupted.
ISOLATED = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
KEYRING = "usr/share/keyrings/debian-archive-keyring.gpg"
# An older debootstrap has no script for a newer suite, but all of Debian's are links to sid's.
# The empty argument leaves the mirror at its default. Forky's packages do not configure without /proc.
BUILD_ROOT = r"""
debootstrap --variant=minbase --force-check-gpg --keyring="$3" "$2" "$1" "" /usr/share/debootstrap/scripts/sid
mount -t proc proc "$1/proc"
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


def _build_root(target, suite, keyring, lock):
    require_program("debootstrap", ["debootstrap", "debian-archive-keyring"])
    command = [*ISOLATED, "sh", "-ec", BUILD_ROOT, "-", target, suite, keyring]
    run_step(f"fetching the condor package of Debian {suite}", command, lock)


def debian_root():
    """Return the path of a Debian 13 (trixie) root, building it on first use."""
    return cached("debian-13", lambda target, lock: _build_root(target, "trixie", f"/{KEYRING}", lock))


def forky_root(check):
    """Return the path of a Debian 14 (forky) root that `check(root)` accepted when it was built.

    Forky is unreleased and changes daily, so a failure to build it skips the test, in CI too.
    """

    def build(target, lock):
        # Debian signs a release with the key of the one before, which this host may be too old to have.
        _build_root(target, "forky", debian_root() / KEYRING, lock)
        check(target)

    return cached("debian-14", build, on_failure=pytest.skip)


def bootable_root():
    """Return a copy of that root with systemd in it, and see to it that this host can boot it."""
    plain = debian_root()

    def build(target, lock):
        run_step("fetching Debian's systemd", [*ISOLATED, "sh", "-ec", ADD_SYSTEMD, "-", target, plain], lock)

    require_program("systemd-nspawn", ["systemd-container"])
    return cached("debian-13-systemd", build)
