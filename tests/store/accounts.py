"""Running programs as other accounts, which need not exist on the host."""

import contextlib
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.components import missing_component

ALICE, BOB = 42001, 42002

# Within a private mount namespace, shows the interpreter alone in place of the closed directory above it.
REVEAL = """
closed=$1 prefix=$2; shift 2
exec 9<"$prefix"
mount -t tmpfs -o mode=755 tmpfs "$closed"
mkdir -p "$prefix"
mount --no-canonicalize --bind /proc/self/fd/9 "$prefix"
exec "$@" 9<&-
"""


def need_root():
    if os.geteuid() != 0:
        missing_component("only root can act as other accounts")


def need_mount_namespace():
    if (
        not shutil.which("unshare")
        or subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode
    ):
        missing_component("no right to make a mount namespace")


def as_account(uid, group=None):
    """A command prefix."""
    need_root()
    groups = "--clear-groups" if group is None else f"--groups={group}"
    switch = ["setpriv", f"--reuid={uid}", f"--regid={uid}", groups, "--pdeathsig=keep", "env", "-C", "/"]
    prefix = Path(sys.base_prefix)
    closed = [parent for parent in prefix.parents if not parent.stat().st_mode & stat.S_IXOTH]
    if not closed:
        return switch
    need_mount_namespace()
    return ["unshare", "-m", "sh", "-ec", REVEAL, "-", str(closed[-1]), str(prefix), *switch]


def run_under(launcher, *argv):
    return subprocess.run([*launcher, *map(str, argv)], capture_output=True, text=True, timeout=60)


@contextlib.contextmanager
def open_directory():
    """Other accounts cannot enter pytest's own."""
    with tempfile.TemporaryDirectory(prefix="ledger-accounts-", dir="/tmp") as name:
        Path(name).chmod(0o755)
        yield Path(name)


def directory_of(uid, path, mode=0o755):
    path.mkdir()
    path.chmod(mode)
    os.chown(path, uid, uid)
    return path
