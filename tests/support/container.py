"""Debian 13 booted under systemd-nspawn, with no network, on an overlay that vanishes with it."""

import ctypes
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.components import missing_component
from tests.support.debian_root import ISOLATED, bootable_root
from tests.support.installation import SYSTEM_PATH
from tests.support.paths import CHECKOUT
from tests.support.pool_keeper import PR_SET_CHILD_SUBREAPER, kill_descendants
from tests.support.processes import descendants
from tests.support.waiting import wait_until

COMMAND_TIMEOUT = 240
POLL_SECONDS = 0.2

# All mounts are in a private namespace. The new /run keeps nspawn's own files off the host, and the
# last one shows it the unified cgroup hierarchy, which this systemd needs, on a hybrid host too.
BOOT = """
lower=$1 scratch=$2 hierarchy=$3 cgroup=$4; shift 4
echo 0 >"$cgroup/cgroup.procs"
mount -t tmpfs -o mode=755 tmpfs "$scratch"
cd "$scratch"
mkdir upper work root
mount -t overlay -o "lowerdir=$lower,upperdir=upper,workdir=work" overlay root
echo ap.pool.test >root/etc/hostname
echo 127.0.0.1 ap.pool.test ap localhost >root/etc/hosts
: >root/etc/resolv.conf
rm root/etc/systemd/system/multi-user.target.wants/condor.service
mount -t tmpfs tmpfs /run
mount --bind "$hierarchy" /sys/fs/cgroup
exec systemd-nspawn --directory=root --machine=ap --register=no --keep-unit --private-network \
    --link-journal=no --resolv-conf=off --timezone=off --console=pipe --boot "$@"
"""


class Container:
    def __init__(self, read_only):
        """`read_only` maps paths inside to folders of this host. HTCondor is installed, but not started."""
        require_containers()
        lower = bootable_root()
        self._output = tempfile.TemporaryFile("w+")  # noqa: SIM115 - `stop` closes it
        binds = [f"--bind-ro={source}:{target}" for target, source in read_only.items()]
        self._keeper = subprocess.Popen(
            [sys.executable, "-m", __name__, lower, *binds],
            cwd=CHECKOUT,
            env={"PATH": SYSTEM_PATH, "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"},
            stdin=subprocess.PIPE,
            stdout=self._output,
            stderr=self._output,
            start_new_session=True,  # or a signal to pytest's process group would prevent the clean-up
            umask=0o022,
        )
        try:
            self._init = wait_until(self._find_init, "systemd to start")
            self.wait_for("systemctl is-active multi-user.target")
        except BaseException:
            self.stop()
            raise

    def _find_init(self):
        if self._keeper.poll() is not None:
            self._output.seek(0)
            missing_component(f"systemd-nspawn cannot boot a container here:\n{self._output.read()}")
        return next((each.pid for each in descendants(self._keeper.pid) if each.name == "systemd"), None)

    def stop(self):
        self._keeper.communicate(timeout=COMMAND_TIMEOUT)
        self._output.close()

    def attempt(self, script, user="root", stdin=""):
        """Run a shell script that stops at its first failure, in the user's home."""
        enter = ["nsenter", f"--target={self._init}", "--all", "--root", "--wd"]
        return subprocess.run(
            [*enter, "runuser", "-u", user, "--", "sh", "-ec", f"cd; PATH={SYSTEM_PATH}\n{script}"],
            env={"PATH": SYSTEM_PATH, "LANG": "C.UTF-8", "HOME": "/root"},
            input=stdin,
            capture_output=True,
            text=True,
            timeout=COMMAND_TIMEOUT,
            umask=0o022,
        )

    def run(self, script, user="root", stdin=""):
        __tracebackhide__ = True
        finished = self.attempt(script, user, stdin)
        assert finished.returncode == 0, f"{script}\n{finished.stdout[-3000:]}{finished.stderr}"
        return finished.stdout.strip()

    def wait_for(self, script, user="root"):
        __tracebackhide__ = True
        wait_until(
            lambda: self.attempt(script, user).returncode == 0,
            lambda: f"{script}\n{self.attempt('journalctl --output=cat --lines=20').stdout}",
            interval=POLL_SECONDS,
        )

    def write(self, path, text, user="root"):
        self.run(f'mkdir -p "$(dirname {path})"; cat >{path}', user, stdin=text)


def require_containers():
    if sys.platform != "linux" or os.geteuid() != 0:
        missing_component("only root on Linux can boot a container")
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        missing_component("no right to make the namespaces of a container")
    if _cgroup_hierarchy() is None:
        missing_component("no writable cgroup2 hierarchy for a container")


def _cgroup_hierarchy():
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    return next(
        (Path(at) for _, at, kind, *_ in mounts if kind == "cgroup2" and os.access(at, os.W_OK)), None
    )


def _keep(lower, *options):
    """Run the container until standard input ends, which it does however pytest dies."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with tempfile.TemporaryDirectory(prefix="ledger-container-") as scratch:
        hierarchy = _cgroup_hierarchy()
        own = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
        cgroup = hierarchy / own / Path(scratch).name
        cgroup.mkdir()
        try:
            boot = ["unshare", "--mount", "sh", "-ec", BOOT, "-", lower, scratch, hierarchy, cgroup, *options]
            nspawn = subprocess.Popen(boot, stdin=subprocess.DEVNULL)
            while nspawn.poll() is None and not select.select([sys.stdin], [], [], 0.2)[0]:
                pass
        finally:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            kill_descendants()
            for folder, _, _ in os.walk(cgroup, topdown=False):
                Path(folder).rmdir()


if __name__ == "__main__":
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _keep(*sys.argv[1:])
