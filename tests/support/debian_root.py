"""Cached Debian 13 roots: one with HTCondor's daemons, which no wheel ships, and a copy that boots."""

from tests.support.provisioning import cached, require_program, run_step

# The namespaces take debootstrap's mounts and processes with them if it is interrupted.
ISOLATED = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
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
        require_program("debootstrap", ["debootstrap", "debian-archive-keyring"])
        run_step("fetching Debian's condor package", [*ISOLATED, "sh", "-ec", BUILD_ROOT, "-", target], lock)

    return cached("debian-13", build)


def bootable_root():
    """Return a copy of that root with systemd in it, and see to it that this host can boot it."""
    plain = debian_root()

    def build(target, lock):
        run_step("fetching Debian's systemd", [*ISOLATED, "sh", "-ec", ADD_SYSTEMD, "-", target, plain], lock)

    require_program("systemd-nspawn", ["systemd-container"])
    return cached("debian-13-systemd", build)
