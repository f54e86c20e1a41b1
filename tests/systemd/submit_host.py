"""A submit host in a container: Debian's HTCondor with its stock security, two users, and a clone."""

import hashlib
import json
import re
import shutil
import sys
import tomllib

from tests.support.container import POLL_SECONDS, Container, require_containers
from tests.support.paths import CHECKOUT
from tests.support.pool_config import QUICK_TO_MATCH
from tests.support.provisioning import cached, run_step
from tests.support.waiting import wait_until

CLONE = "/srv/condor-ledger"
PYTHON_VERSION = "3.13"  # Debian 13's

POOL = f"""\
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD STARTD
CONDOR_HOST = 127.0.0.1
NETWORK_INTERFACE = 127.0.0.1
ENABLE_IPV6 = false
ALLOW_DAEMON = $(ALLOW_DAEMON) condor@*
ALLOW_NEGOTIATOR = $(ALLOW_DAEMON)
NUM_CPUS = 4
MEMORY = 4096
RUNBENCHMARKS = false
KFlops = 1000000
Mips = 20000
MinRunTimeHours = 2
STARTD_ATTRS = KFlops Mips MinRunTimeHours
{QUICK_TO_MATCH}
BASE_CGROUP =
MOUNT_UNDER_SCRATCH =
DISCARD_SESSION_KEYRING_ON_STARTUP = false
ENABLE_KERNEL_TUNING = false
MAIL = /bin/true
"""


def steps(heading):
    """The blocks of commands under a heading of the manual's page."""
    page = (CHECKOUT / "docs/deployment.md").read_text()
    section = page.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"```sh\n(.*?)```", section, re.DOTALL)


def _wheels():
    """What the manual's pip would fetch, as the container has no network."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    wanted = [
        *project["build-system"]["requires"],
        *project["project"]["dependencies"],
        *project["project"]["optional-dependencies"]["service"],
    ]

    def download(folder, lock):
        pip = [sys.executable, "-m", "pip", "download", "--only-binary=:all:", "--dest", folder]
        run_step("fetching wheels", [*pip, "--python-version", PYTHON_VERSION, *wanted], lock)

    return cached(f"wheels-{hashlib.sha256(repr(wanted).encode()).hexdigest()[:12]}", download)


def copy_checkout(clone):
    for folder in ("daemon", "systemd", "grafana", "docs", "packaging", ".ci"):
        shutil.copytree(CHECKOUT / folder, clone / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / file, clone)
    return clone


class SubmitHost(Container):
    """`folder` appears at CLONE. It holds a clone, or else the packages."""

    def __init__(self, folder):
        require_containers()
        super().__init__({CLONE: folder, "/srv/wheels": _wheels()})

    def start_pool(self):
        self.write("/etc/pip.conf", "[global]\nno-index = true\nfind-links = /srv/wheels\n")
        self.write("/etc/condor/config.d/10-pool.conf", POOL)
        self.run("for user in alice bob; do useradd --create-home $user; chmod 700 /home/$user; done")
        self.run("systemctl start condor")
        self.wait_for("condor_q")

    def submit(self, user, seconds, *commands):
        job = "executable=/bin/sleep transfer_executable=false request_memory=32 request_disk=1024"
        return self.run(
            f"condor_submit -terse {job} arguments={seconds} {' '.join(commands)} -queue 1", user
        ).split()[0]

    def wait_until_running(self, job):
        self.wait_for(f"condor_q {job} -af JobStatus | grep -x 2")

    def rows(self, what, user="bob"):
        return json.loads(self.run(f"condor-ledger {what} --format json", user))

    def wait_for_row(self, what, user="bob", **fields):
        def found():
            return next((row for row in self.rows(what, user) if fields.items() <= row.items()), None)

        return wait_until(found, lambda: f"{fields} in {self.rows(what, user)}", interval=POLL_SECONDS)

    def service(self, name):
        return self.run(f"systemctl show --value --property={name} condor-ledger")

    def journal(self):
        return self.run("journalctl --output=cat --unit=condor-ledger")

    def wait_for_line(self, text):
        wait_until(lambda: text in self.journal(), f"{text!r} in the journal", interval=POLL_SECONDS)
