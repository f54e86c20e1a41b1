"""A real HTCondor pool on loopback: one schedd and two execute hosts."""

import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from tests.support.components import missing_component
from tests.support.pool_config import DAEMON_FOLDERS, NODE_A, NODE_B, pool_config
from tests.support.ports import free_port
from tests.support.processes import descendants, is_alive
from tests.support.waiting import wait_until

COMMAND_TIMEOUT = 120
# Each look at the pool starts a process.
POLL_SECONDS = 0.2

SUBMIT_DEFAULTS = {
    "executable": "/bin/sleep",
    "transfer_executable": False,
    "request_memory": 32,
    "request_disk": 1024,
}


class Pool:
    def __init__(self, installation, extra_config=""):
        self._installation = installation
        # Not under pytest's tmp_path, which other accounts cannot enter.
        self.directory = Path(tempfile.mkdtemp(prefix="ledger-pool-", dir="/tmp"))
        self.config_path = self.directory / "condor_config"
        self.event_log = self.directory / "log" / "EventLog"
        self.chirp = installation.libexec / "condor_chirp"
        self.launcher = installation.host_launcher(self.directory)
        self.environment = {
            "CONDOR_CONFIG": str(self.config_path),
            "PATH": f"{installation.tools_directory(self.directory)}:{os.environ['PATH']}",
        }
        self._own_environment = {
            "CONDOR_CONFIG": str(self.config_path),
            "PATH": installation.path,
            "TZ": "UTC",
        }
        self._lay_out_directory(extra_config)
        self._keeper = self._start_keeper()
        try:
            self._wait(self._is_ready, "the schedd and both execute hosts")
        except BaseException:
            self.stop()
            raise

    def _lay_out_directory(self, extra_config):
        self.directory.chmod(0o755)
        self._installation.prepare(self.directory)
        for folder in DAEMON_FOLDERS:
            self._folder_of("condor", folder)
        config = pool_config(self._installation, self.directory, free_port())
        self.config_path.write_text(f"{config}\n{textwrap.dedent(extra_config)}\n")
        self.config_path.chmod(0o644)

    def _start_keeper(self):
        master = self._installation.master_command(self.directory)
        with (self.directory / "log" / "master.out").open("w") as output:
            return subprocess.Popen(
                [sys.executable, "-m", "tests.support.pool_keeper", self.directory, *master],
                cwd=Path(__file__).parents[2],
                env=self._own_environment,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,  # or a signal to pytest's process group would prevent the clean-up
                umask=0o022,
            )

    def _is_ready(self):
        machines = self.run("condor_status", "-af", "Machine", check=False).split()
        if set(machines) == {NODE_A, NODE_B} and self.run("condor_status", "-schedd", "-af", "Name"):
            return self._schedd_answers()
        family = descendants(self._keeper.pid)
        if family and not any(member.alive for member in family):
            raise AssertionError(f"condor_master exited\n{self._log_tails()}")
        return False

    @functools.cached_property
    def version(self):
        """HTCondor's version, such as (23, 9, 6)."""
        return tuple(map(int, self.run("condor_version").split()[1].split(".")))

    def stop(self):
        """Kill every process of the pool and delete its directory."""
        self._keeper.terminate()
        self._keeper.communicate(timeout=COMMAND_TIMEOUT)

    def processes(self, name=None):
        """Return the pool's live processes, parents first, or those with this name."""
        return [
            found for found in descendants(self._keeper.pid) if found.alive and name in (None, found.name)
        ]

    # Users and their files

    def account(self, user):
        """Return the (name, uid, gid) behind "alice" or "bob". Without root, alice is one's own account."""
        if user not in self._installation.accounts and os.geteuid() != 0:
            missing_component(f"a pool that root did not start has no second user {user}")
        return self._installation.accounts[user]

    def uid(self, user):
        return self.account(user).uid

    def _folder_of(self, user, name):
        account = self.account(user)
        folder = self.directory / name
        if not folder.exists():
            folder.mkdir()
            folder.chmod(0o755)
            os.chown(folder, account.uid, account.gid)
        return folder

    def work_directory(self, user="alice"):
        """Return the folder that the user's commands run in and relative submit paths refer to."""
        return self._folder_of(user, f"work-{user}")

    def script(self, name, text):
        """Write an executable for jobs to run; without a #! line it is a shell script."""
        text = textwrap.dedent(text).lstrip("\n")
        path = self._folder_of("condor", "scripts") / name
        path.write_text(text if text.startswith("#!") else f"#!/bin/sh\n{text}")
        path.chmod(0o755)
        return path

    def until_told(self, name):
        """Return an executable, and the file whose creation ends it."""
        flag = self.directory / name
        return self.script(name, f"until [ -e {flag} ]; do sleep 0.2; done"), flag

    # Commands

    def run(self, *argv, user=None, check=True, stdin=""):
        """Return the output of a command run beside the schedd, as `user` or else the administrator."""
        finished = self._run(argv, user, stdin)
        if check and finished.returncode:
            raise AssertionError(f"{argv} exited {finished.returncode}:\n{finished.stdout}{finished.stderr}")
        return finished.stdout

    def _run(self, argv, user=None, stdin=""):
        prefix = ["env", "-C", self.work_directory(user) if user else self.directory]
        if user:
            name, uid, gid = self.account(user)
            prefix += [f"USER={name}", f"HOME={self.work_directory(user)}"]
            if uid != os.geteuid():
                prefix += ["setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups"]
        return subprocess.run(
            [*self._installation.launcher(self.directory), *prefix, *map(str, argv)],
            env=self._own_environment,
            input=stdin,
            capture_output=True,
            errors="replace",
            timeout=COMMAND_TIMEOUT,
            umask=0o022,
        )

    # Jobs

    def submit(self, user="alice", *, count=1, host=None, **submit_commands):
        """Submit a cluster and return its first job's id. By default the job sleeps for ten minutes.

        `host` pins it to an execute host. Pass custom attributes as `**{"MY.TIER": '"Low"'}`.
        """
        commands = {**SUBMIT_DEFAULTS, **submit_commands}
        if "executable" not in submit_commands:
            commands.setdefault("arguments", 600)
        if host:
            commands["requirements"] = f'TARGET.Machine == "{host}" && ({commands.get("requirements", True)})'
        lines = [f"{command} = {value}" for command, value in commands.items()]
        return self.submit_text("\n".join([*lines, f"queue {count}\n"]), user)

    def submit_text(self, text, user="alice"):
        """Submit a whole submit description as it is, and return its first job's id."""
        return self.run("condor_submit", "-terse", "-", user=user, stdin=textwrap.dedent(text)).split()[0]

    def _ads(self, *argv, attributes):
        # With ClusterId, an ad that has none of the attributes is still listed.
        projection = ["-attributes", ",".join(["ClusterId", *attributes])] if attributes else []
        ads = json.loads(self.run(*argv, "-json", *projection).strip() or "[]")
        if not attributes:
            return ads
        folded = [{name.lower(): value for name, value in ad.items()} for ad in ads]
        return [{name: ad.get(name.lower()) for name in attributes} for ad in folded]

    def job(self, job_id, *attributes):
        """Return a queued job's attributes (all if none is named; None if undefined), or None."""
        return next(iter(self._ads("condor_q", job_id, attributes=attributes)), None)

    def history(self, job_id, *attributes):
        """Like `job`, for one that has left the queue."""
        return next(iter(self._ads("condor_history", job_id, attributes=attributes)), None)

    def epochs(self, job_id, *attributes):
        """Return one ad for each ended run of a job, or of all jobs if `job_id` is None, oldest first."""
        if not (self.directory / "spool" / "epoch_history").exists():
            return []
        selection = [job_id] if job_id else []
        return self._ads("condor_history", "-epochs", *selection, attributes=attributes)[::-1]

    def wait_for_job(self, job_id, constraint, timeout=60):
        """Wait until the queued job satisfies a ClassAd expression, and return its ad."""
        cluster, proc = job_id.split(".")
        query = [
            "condor_q",
            "-allusers",
            "-constraint",
            f"ClusterId == {cluster} && ProcId == {proc} && ({constraint})",
        ]
        matches = self._wait(
            lambda: self._ads(*query, attributes=()), f"job {job_id} to have {constraint}", timeout
        )
        return matches[0]

    def release(self, *job_ids, user=None):
        """Release held jobs once their shadows have exited.

        A schedd that rebuilds its list of runnable jobs while a released job still has its shadow leaves
        the job out, and a quiet one can keep that list for 20 minutes.
        """
        for job_id in job_ids:
            self.wait_for_job(job_id, "JobStatus == 5 && ShadowBday =?= undefined")
        self.run("condor_release", *job_ids, user=user)

    def wait_until_gone(self, job_id, timeout=60):
        """Wait until the job has left the queue, and return its history ad."""
        return self._wait(
            lambda: not self.job(job_id, "JobStatus") and self.history(job_id),
            f"job {job_id} to leave the queue",
            timeout,
        )

    def remove_all_jobs(self):
        """Leave the schedd running, the queue empty and the slots free, whatever a test did."""
        self.start_schedd()
        self._wait(self._sweep_jobs, "the queue to empty")

    def _sweep_jobs(self):
        if not self.run("condor_q", "-allusers", "-af", "ClusterId") and not self.processes("condor_starter"):
            return True
        self.run("condor_rm", "-all", check=False)
        # A job that ignores SIGTERM would keep its slot for ten minutes.
        for starter in self.processes("condor_starter"):
            for job_process in descendants(starter.pid):
                if job_process.name != "condor_starter":
                    job_process.send_signal(signal.SIGKILL)
        return False

    # The schedd

    def _daemon(self, name):
        # The first is the daemon itself; others of its name are workers that it forked.
        return self._wait(lambda: self.processes(name), f"{name} to run")[0]

    @property
    def schedd_pid(self):
        return self._daemon("condor_schedd").pid

    def _schedd_answers(self):
        return self._run(["condor_q", "-totals"]).returncode == 0

    def stop_schedd(self, signal_number=signal.SIGKILL):
        """End the schedd and keep it down until `start_schedd`."""
        schedd = self._daemon("condor_schedd")
        self._daemon("condor_master").send_signal(signal.SIGSTOP)  # it would start another at once
        schedd.send_signal(signal_number)
        self._wait(lambda: not is_alive(schedd.pid), "the schedd to exit")

    def start_schedd(self):
        """Bring back a stopped or hung schedd, and wait until it answers."""
        for daemon in [*self.processes("condor_master"), *self.processes("condor_schedd")]:
            daemon.send_signal(signal.SIGCONT)
        self._wait(self._schedd_answers, "the schedd to answer")

    def restart_schedd(self):
        self.stop_schedd()
        self.start_schedd()

    def hang_schedd(self):
        """Freeze the schedd, so that it accepts connections and never answers, until `resume_schedd`."""
        self._daemon("condor_schedd").send_signal(signal.SIGSTOP)

    def resume_schedd(self):
        self._daemon("condor_schedd").send_signal(signal.SIGCONT)

    # Failure reports

    def _wait(self, condition, what, timeout=60):
        __tracebackhide__ = True
        return wait_until(condition, lambda: f"{what}\n{self._log_tails()}", timeout, POLL_SECONDS)

    def _log_tails(self):
        """The directory is gone by the time anyone reads a failure, so the failure quotes the logs."""
        report = []
        for name in ("master.out", "MasterLog", "SchedLog", "ShadowLog", "NegotiatorLog", "EventLog"):
            if (log := self.directory / "log" / name).exists():
                report += [f"--- {name}", *log.read_text(errors="replace").splitlines()[-12:]]
        return "\n".join(report)
