"""Where a test pool's HTCondor comes from, and how to run its programs as the pool's users."""

import contextlib
import functools
import itertools
import os
import pwd
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tests.support.components import missing_component
from tests.support.debian_root import ISOLATED, debian_root, forky_root
from tests.support.pool import Pool
from tests.support.provisioning import ProvisioningError

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
FIRST_SPARE_UID = 2001

BIND_ACCOUNTS = 'mount --bind "$1" /etc/passwd; shift; exec "$@"'
# /tmp is shared because the pool's directory is there, and FS authentication goes through it.
ENTER_ROOT = """
root=$1 passwd=$2; shift 2
mount --bind "$passwd" "$root/etc/passwd"
mount --bind /tmp "$root/tmp"
mount --rbind /dev "$root/dev"
mount -t proc proc "$root/proc"
exec chroot "$root" "$@"
"""


class Account(NamedTuple):
    name: str
    uid: int
    gid: int


@functools.cache
def _has_namespaces():
    if not shutil.which("unshare"):
        return False
    return subprocess.run([*ISOLATED, "true"], capture_output=True).returncode == 0


def _host_account(name):
    try:
        entry = pwd.getpwnam(name)
    except KeyError:
        return None
    return Account(name, entry.pw_uid, entry.pw_gid)


def _host_or_invented_accounts(*names):
    taken = {entry.pw_uid for entry in pwd.getpwall()}
    spare = (uid for uid in itertools.count(FIRST_SPARE_UID) if uid not in taken)
    return {
        name: _host_account(name) or Account(name, uid, uid) for name, uid in zip(names, spare, strict=False)
    }


def _write_passwd(target, original, accounts):
    lines = original.read_text().splitlines()
    known = {line.partition(":")[0] for line in lines}
    lines += [f"{name}:x:{uid}:{gid}::/:/bin/sh" for name, uid, gid in accounts if name not in known]
    target.write_text("\n".join(lines) + "\n")
    target.chmod(0o644)


@dataclass
class Installation:
    """HTCondor as installed on this host. Each `directory` below is a pool's own."""

    release_directory: Path
    libexec: Path
    path: str
    accounts: dict[str, Account]

    @property
    def invented_accounts(self):
        return [account for account in self.accounts.values() if not _host_account(account.name)]

    def prepare(self, directory):
        """Write what the launchers need."""
        _write_passwd(directory / "passwd", Path("/etc/passwd"), self.invented_accounts)

    def host_launcher(self, directory):
        """Return a command prefix under which a program of this host knows the pool's users by name."""
        if not self.invented_accounts:
            return []
        return ["unshare", "--mount", "sh", "-ec", BIND_ACCOUNTS, "-", str(directory / "passwd")]

    def launcher(self, directory):
        """Return a command prefix that runs a program where HTCondor is installed."""
        return self.host_launcher(directory)

    def master_command(self, directory):
        return [*self.launcher(directory), "condor_master", "-f"]

    def tools_directory(self, directory):
        """Return a folder whose condor_* commands a program of this host can call."""
        return self.release_directory / "bin"


@dataclass
class DebianInstallation(Installation):
    """Debian's package in a root of its own, entered through a private mount namespace."""

    root: Path

    def prepare(self, directory):
        super().prepare(directory)
        _write_passwd(directory / "passwd.debian", self.root / "etc/passwd", self.accounts.values())
        tools = self.tools_directory(directory)
        tools.mkdir()
        enter = shlex.join(self.launcher(directory))
        for tool in (self.root / "usr/bin").glob("condor_*"):
            (tools / tool.name).write_text(f'#!/bin/sh\nPATH={self.path} exec {enter} {tool.name} "$@"\n')
            (tools / tool.name).chmod(0o755)
        # `doctor` runs this one as an account that cannot enter the root.
        (loader,) = self.root.glob("usr/lib/*-linux-gnu/ld-linux*")
        libraries = f"{loader.parent}:{self.root}/usr/lib:{self.root}/usr/lib/condor"
        direct = f"{loader} --library-path {libraries} {self.root}/usr/bin/condor_qusers"
        (tools / "condor_qusers").write_text(f'#!/bin/sh\nexec {direct} "$@"\n')

    def launcher(self, directory):
        passwd = directory / "passwd.debian"
        return ["unshare", "--mount", "sh", "-ec", ENTER_ROOT, "-", str(self.root), str(passwd)]

    def master_command(self, directory):
        # The shell stays as pid 1: a master with that pid has every job refused by its procd.
        return [*ISOLATED, *self.launcher(directory), "sh", "-c", "condor_master -f; exit"]

    def tools_directory(self, directory):
        return directory / "bin"


def _host_installation(master):
    release_directory = master.parents[1]
    # The Debian and RPM packages, older Debian packages, and the tarball.
    layouts = [release_directory / at for at in ("libexec/condor", "lib/condor/libexec", "libexec")]
    libexec = next((folder for folder in layouts if folder.is_dir()), layouts[-1])
    if os.geteuid() == 0:
        accounts = _host_or_invented_accounts("alice", "bob", "condor")
    else:
        own = Account(pwd.getpwuid(os.geteuid()).pw_name, os.geteuid(), os.getegid())
        accounts = {"alice": own, "condor": own}
    path = f"{master.parent}:{release_directory / 'bin'}:{SYSTEM_PATH}"
    installation = Installation(release_directory, libexec, path, accounts)
    if installation.invented_accounts and not _has_namespaces():
        names = ", ".join(account.name for account in installation.invented_accounts)
        missing_component(f"a pool run by root needs mount namespaces, or else the accounts {names}")
    return installation


def _debian_installation(root):
    entries = (line.split(":") for line in (root / "etc/passwd").read_text().splitlines())
    uid, gid = {entry[0]: entry[2:4] for entry in entries}["condor"]
    accounts = {**_host_or_invented_accounts("alice", "bob"), "condor": Account("condor", int(uid), int(gid))}
    return DebianInstallation(Path("/usr"), Path("/usr/libexec/condor"), SYSTEM_PATH, accounts, root)


def check_condor_25(root):
    """Raise `ProvisioningError` unless a pool from this root is HTCondor 25 and runs a job."""
    try:
        with contextlib.ExitStack() as cleanup:
            pool = Pool(_debian_installation(root))
            cleanup.callback(pool.stop)
            assert pool.version[0] == 25, f"it has version {'.'.join(map(str, pool.version))}"
            assert pool.wait_until_gone(pool.submit(arguments=0)).get("ExitCode") == 0, "a job failed"
    except (AssertionError, KeyError, subprocess.TimeoutExpired) as error:
        raise ProvisioningError(f"Debian forky has no working HTCondor 25: {error}") from error


def installation_names():
    """Return the names of the installations that each pool test runs on."""
    return ["installed"] if shutil.which("condor_master") else ["condor23", "condor25"]


def find_installation(name=None):
    """Return the installation with one of those names, by default the first."""
    if sys.platform != "linux":
        missing_component("the test pool runs on Linux only")
    if master := shutil.which("condor_master"):
        return _host_installation(Path(master).resolve())
    if os.geteuid() != 0:
        missing_component("no condor_master on PATH, and only root can run the one from Debian's package")
    if not _has_namespaces():
        missing_component("no condor_master on PATH, and no right to make namespaces for Debian's package")
    return _debian_installation(forky_root(check_condor_25) if name == "condor25" else debian_root())
