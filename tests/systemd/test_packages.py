"""What `make packages` builds: the .deb under a real systemd and on HTCondor 25, the .rpm by rpm's tools.

`release/` holds what `setup` wrote in the first release, but for Grafana's files and the runbooks.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from condor_ledger import __version__
from tests.support.components import missing_component
from tests.support.installation import find_installation
from tests.support.paths import CHECKOUT
from tests.support.pool import Pool
from tests.support.provisioning import require_program
from tests.systemd.submit_host import CLONE, SubmitHost, steps

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

CONFIG = "/etc/condor-ledger/config.toml"
CONF_D = "/etc/condor-ledger/conf.d"
UPGRADES = CHECKOUT / "tests/store/upgrades"
RULE = """
[[rule]]
name = "{}"
where = 'TIER =?= "Runaway"'
clock = "attempt"
limit = "1s"
action = "hold"
enforce = true
"""
HTCONDOR = "pgrep -x 'condor_(master|schedd)' -o; find /etc/condor -type f -exec md5sum {} + | sort"


def output(*argv):
    finished = subprocess.run(argv, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


@pytest.fixture(scope="module")
def dist():
    if sys.platform != "linux":
        missing_component("the packages are built on Linux only")
    require_program("dpkg-deb", ["dpkg"])
    require_program("rpmbuild", ["rpm"])
    # Not under pytest's tmp_path, which other accounts cannot enter.
    with tempfile.TemporaryDirectory(prefix="ledger-dist-", dir="/tmp") as folder:
        Path(folder).chmod(0o755)
        output(sys.executable, CHECKOUT / "packaging/build.py", "--output", folder)
        yield Path(folder)


@pytest.mark.pool
def test_the_deb_is_installed_upgraded_and_removed(dist):
    shutil.copytree(Path(__file__).with_name("release"), dist / "release")
    shutil.copy(UPGRADES / "format-1.db", dist)
    host = SubmitHost(dist)
    try:
        host.start_pool()
        host.run("rm /usr/sbin/policy-rc.d; echo 'APT::Get::Assume-Yes true;' >/etc/apt/apt.conf.d/yes")
        for stage in (install, record, take_up_conf_d, upgrade, remove, upgrade_the_release):
            stage(host)
    finally:
        host.stop()


def install_package(host, options=""):
    command = steps("Install a package")[0].replace("install", f"install {options}")
    return host.run(f"cd {CLONE}\n{command}")


def install(host):
    before = host.run(HTCONDOR)

    assert "condor-ledger setup" in install_package(host)

    assert host.run(HTCONDOR) == before
    assert (host.service("ActiveState"), host.service("UnitFileState")) == ("inactive", "disabled")
    assert host.run("id -Gn condor-ledger") == "condor-ledger"
    assert host.run("condor-ledger --version", "bob") == f"condor-ledger {__version__}"
    assert not host.run("find /opt/condor-ledger ! -type l '(' ! -user root -o -perm /6022 ')'")
    assert not host.run("systemd-analyze verify condor-ledger.service 2>&1")
    host.run("/opt/condor-ledger/bin/python -c 'import numpy, psycopg, psycopg_binary, zstandard'", "bob")


def record(host):
    said = host.run(f"exec 2>&1\n{steps('Start recording')[0]}")

    assert "warning:" not in said
    assert "  systemctl enable --now condor-ledger" in said
    assert host.service("FragmentPath") == "/usr/lib/systemd/system/condor-ledger.service"
    assert "condor-ledger" not in host.run("condor_config_val QUEUE_SUPER_USERS")
    host.wait_for_row("attempts", job_id=host.submit("alice", 0), outcome="completed")
    # The service runs this for bob, so numpy's compiled modules load under the unit's sandbox.
    assert [row["host"] for row in host.rows("report hosts")] == ["ap.pool.test"]
    assert "cannot judge" not in host.journal()
    assert "Nothing to change" in host.run("condor-ledger setup")


def take_up_conf_d(host):
    host.run(steps("Rights to act")[0])
    host.run(f"cat >>{CONFIG}", stdin=RULE.format("first").replace("Runaway", "Other"))
    host.write(f"{CONF_D}/10-rules.toml", RULE.format("runaway"))
    host.write(f"{CONF_D}/20-ops.toml", '[notify.ops]\nwebhook = "http://127.0.0.1:1/secret"\n')
    assert host.attempt("systemctl reload condor-ledger").returncode != 0
    host.wait_for_line(f"{CONF_D}/20-ops.toml: notify.ops.webhook: it holds a secret")

    host.run(f"chgrp condor-ledger {CONF_D}/20-ops.toml; chmod 640 {CONF_D}/20-ops.toml")
    host.run(steps("Change the configuration")[0])

    host.wait_for_line("reloaded the configuration; rules: first, runaway")
    job = host.submit("alice", 600, "'MY.TIER=\"Runaway\"'")
    host.wait_for_row("actions", job_id=job, action="hold", state="done")
    assert "runaway" in host.run("condor-ledger rules check", "bob")


def upgrade(host):
    configuration = f"cat {CONFIG} {CONF_D}/*"
    pid, before = host.service("MainPID"), host.run(f"{HTCONDOR}; {configuration}")

    # A drop-in notes which file is the program when the service stops.
    inode = "stat -c %i /opt/condor-ledger/bin/condor-ledger"
    noting = f"[Service]\nExecStopPost=sh -c '{inode.replace('%', '%%')} >/tmp/at-stop'\n"
    host.write("/run/systemd/system/condor-ledger.service.d/note.conf", noting)
    old_program = host.run(f"systemctl daemon-reload; {inode}")

    install_package(host, "--reinstall")  # dpkg runs the scripts of an upgrade

    host.run("rm -r /run/systemd/system/condor-ledger.service.d; systemctl daemon-reload")
    assert host.run("cat /tmp/at-stop") == old_program != host.run(inode)
    assert host.service("ActiveState") == "active"
    assert host.service("MainPID") != pid
    assert host.run(f"{HTCONDOR}; {configuration}") == before
    assert len(host.rows("jobs --owner alice")) == 2


def remove(host):
    before = host.run(HTCONDOR)

    host.run("apt remove condor-ledger")

    assert host.run(HTCONDOR) == before
    assert host.attempt("pgrep -u condor-ledger").returncode == 1
    assert not host.run("find /opt /usr/bin /usr/lib/systemd /etc/systemd -name 'condor-ledger*'")
    host.run(f"grep first {CONFIG}; apt purge condor-ledger")
    assert host.run("ls -A /etc/condor-ledger") == "conf.d"
    host.run("test -s /var/lib/condor-ledger/ledger.db")


def upgrade_the_release(host):
    """The release's program is stood in for by one that only reports that it runs."""
    host.run(f"""
        condor_rm -all
        rm -r /etc/condor-ledger /var/lib/condor-ledger /etc/condor/config.d/99-condor-ledger*
        cp -r {CLONE}/release/etc /
        install -d -o condor-ledger -g condor-ledger /var/lib/condor-ledger
        install -m 644 -o condor-ledger -g condor-ledger {CLONE}/format-1.db /var/lib/condor-ledger/ledger.db
        python3 -m venv --without-pip /opt/condor-ledger
        cd /opt/condor-ledger
        touch $(echo lib/python3*/site-packages)/left_over.py
        printf '#!/bin/sh\\nsystemd-notify --ready --pid=$$\\nexec sleep 600\\n' >bin/condor-ledger
        chmod +x bin/condor-ledger
        ln -s $PWD/bin/condor-ledger /usr/local/bin/
        mkdir /run/systemd/system/condor-ledger.service.d
        printf '[Service]\\nNotifyAccess=all\\n' >/run/systemd/system/condor-ledger.service.d/stand-in.conf
        systemctl daemon-reload
        systemctl enable --now condor-ledger
        rm -r /run/systemd/system/condor-ledger.service.d
    """)
    host.run(f"cat >>{CONFIG}", stdin=RULE.format("the-site-s"))
    configuration = host.run(f"cat {CONFIG}")

    assert "/opt/condor-ledger.from-clone." in install_package(host)
    assert host.rows("jobs"), "the service runs the new program at once"
    said = host.run(f"exec 2>&1\n{steps('Upgrades')[0]}")

    assert "hides the package's unit" not in said
    assert host.run(f"cat {CONFIG}") == configuration
    assert host.service("FragmentPath") == "/usr/lib/systemd/system/condor-ledger.service"
    host.run("test -e /etc/systemd/system/multi-user.target.wants/condor-ledger.service")
    assert not host.run("find /opt/condor-ledger/ -name left_over.py")
    assert host.attempt("test -r /var/lib/condor-ledger/ledger.db", "bob").returncode == 1
    released = json.loads((UPGRADES / "format-1.json").read_text())["jobs"]
    assert {job["job_key"] for job in released} <= {job["job_key"] for job in host.rows("jobs", "root")}
    job = host.submit("alice", 0)  # the release's jobs have the same ids, but ran on other hosts
    host.wait_for_row("attempts", "alice", job_id=job, outcome="completed", host="ap.pool.test")
    assert "Traceback" not in host.journal()

    host.run(f"{steps('Remove it')[0]}\napt purge condor-ledger")
    left = host.run(
        "rm -r /opt/condor-ledger.from-clone.*; find /etc /usr/local /opt -name '*condor-ledger*'"
    )
    assert left == "/etc/condor/config.d/99-condor-ledger-format.conf"


@pytest.mark.pool
def test_the_deb_uses_the_bindings_of_htcondor_25(dist):
    if shutil.which("condor_master"):
        pytest.skip("it needs the Debian root with HTCondor 25")
    output("dpkg-deb", "--extract", *dist.glob("*.deb"), dist / "unpacked")
    pool = Pool(find_installation("condor25"), "SEC_FS_ENFORCE_CHANNEL_BINDING = true")
    try:
        command = [dist / "unpacked/opt/condor-ledger/bin/python", "-m", "condor_ledger", "doctor"]
        findings = json.loads(pool.run(*command, "--format=json", user="alice", check=False))
        version = ".".join(map(str, pool.version))
    finally:
        pool.stop()

    (finding,) = (each for each in findings if each["check"] == "bindings")
    assert finding["status"] == "ok"
    assert f"Bindings {version} " in finding["message"]
    assert not list(dist.glob(f"unpacked/**/htcondor-{version}.dist-info")), "the wheel would say the same"


def test_the_rpm_is_made_for_el9(dist, tmp_path):
    (package,) = dist.glob(f"condor-ledger-{__version__}-1.el9.*.rpm")
    rpm = ["rpm", "--dbpath", tmp_path]

    def query(*options):
        return output(*rpm, "--query", "--package", *options, package).splitlines()

    assert output(*rpm, "--checksig", package).endswith("digests OK\n")
    needs = {line.split()[0] for line in query("--requires") if not line.startswith("rpmlib(")}
    assert {name for name in needs if "python" in name or ".so" in name} == {"python3.12"}
    assert {line.split("(")[0].split()[0] for line in query("--provides")} - {"config"} == {"condor-ledger"}
    files = query("--queryformat", "[%{FILENAMES} %{FILEFLAGS:fflags} %{FILELINKTOS}\n]")
    assert {
        f"{CONFIG} cn ",  # a configuration that is not replaced
        f"{CONF_D}  ",
        "/opt/condor-ledger/bin/python  /usr/bin/python3.12",
        "/usr/bin/condor-ledger  /opt/condor-ledger/bin/condor-ledger",
        "/usr/lib/systemd/system/condor-ledger.service  ",
        "/usr/lib/sysusers.d/condor-ledger.conf  ",
    } <= set(files)
    assert not [line for line in files if line.startswith("/etc/condor/")]
    assert {line.partition(".cpython-")[2][:3] for line in files if ".cpython-" in line} == {"312"}
    assert set(query("--queryformat", "[%{FILEUSERNAME}:%{FILEGROUPNAME}\n]")) == {"root:root"}
    for script in ("PREIN", "POSTIN", "PREUN", "POSTUN", "POSTTRANS"):
        text = "\n".join(query("--queryformat", f"%{{{script}}}"))
        assert "condor-ledger" in text or "daemon-reload" in text
        output("sh", "-nc", text)
