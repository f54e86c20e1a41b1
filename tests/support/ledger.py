"""Drive condor-ledger as a user would: by its command line and over HTTP."""

import contextlib
import http.client
import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap

from prometheus_client.parser import text_string_to_metric_families

from tests.support.ports import free_port
from tests.support.waiting import wait_until

COMMAND = [sys.executable, "-m", "condor_ledger"]
COMMAND_TIMEOUT = 120
HTTP_TIMEOUT = 10
EXIT_TIMEOUT = 30

# A pytest that is killed runs no teardown.
DIE_WITH_PYTEST = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []


def _environment(additions):
    return {**os.environ, **{name: str(value) for name, value in (additions or {}).items()}}


def ledger(*args, env=None, stdin=None, check=True):
    """Run a command to its end. `env` adds to the environment; `stdin` is text or bytes; output is text."""
    __tracebackhide__ = True
    finished = subprocess.run(
        [*COMMAND, *map(str, args)],
        env=_environment(env),
        input=stdin.encode() if isinstance(stdin, str) else stdin or b"",
        capture_output=True,
        timeout=COMMAND_TIMEOUT,
    )
    finished.stdout, finished.stderr = finished.stdout.decode(), finished.stderr.decode()
    if check and finished.returncode:
        raise AssertionError(f"condor-ledger {args} exited {finished.returncode}:\n{finished.stderr}")
    return finished


def rows(*args, env=None, stdin=None):
    """Return what a query prints with `--format json`."""
    return json.loads(ledger(*args, "--format", "json", env=env, stdin=stdin).stdout)


class Daemon:
    """A `condor-ledger run` with its own port. `launcher` is a command prefix that ends in an exec.

    The logs in pytest's folders are private, so unless told otherwise it runs with --public.
    """

    def __init__(self, directory, *args, config=None, env=None, database=None, launcher=(), public=True):
        self.database = database or directory / "ledger.db"
        self.config_path = None
        self._address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{self._address}"
        self._argv = [*launcher, *COMMAND, "run", *args, "--db", self.database, "--listen", self._address]
        self._argv += ["--public"] * public
        if config is not None:
            self.config_path = directory / "config.toml"
            self.config_path.write_text(textwrap.dedent(config))
            self._argv += ["--config", self.config_path]
        self._env = env
        self._output_path = directory / "daemon.out"
        self._runs = []

    @property
    def pid(self):
        return self._runs[-1].pid

    def output(self):
        """Return all that the daemon has printed, over all its starts."""
        return self._output_path.read_text(errors="replace")

    def get(self, path):
        with contextlib.closing(
            http.client.HTTPConnection(self._address, timeout=HTTP_TIMEOUT)
        ) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def metric(self, name, /, **labels):
        """Return the sum of the samples with this name that have these labels, or None if there is none."""
        status, text = self.get("/metrics")
        assert status == 200, text
        values = [
            sample.value
            for family in text_string_to_metric_families(text)
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def rows(self, *args):
        return rows(*args, "--db", self.database, env=self._env)

    def start(self, wait_ready=True):
        assert not self._runs or self._runs[-1].poll() is not None, "the daemon is still running"
        with self._output_path.open("ab") as output:
            run = subprocess.Popen(
                [*DIE_WITH_PYTEST, *map(str, self._argv)],
                env=_environment(self._env),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._runs.append(run)
        if wait_ready:
            self.wait_ready()

    def _is_ready(self):
        if (exit_code := self._runs[-1].poll()) is not None:
            raise AssertionError(f"The daemon exited {exit_code}:\n{self.output()}")
        try:
            return self.get("/readyz")[0] == 200
        except (OSError, http.client.HTTPException):
            return False

    def wait_ready(self):
        wait_until(self._is_ready, lambda: f"/readyz to answer 200:\n{self.output()}")

    def wait_exit(self):
        """Return the exit code of a daemon that is about to end."""
        run = self._runs[-1]
        wait_until(
            lambda: run.poll() is not None, lambda: f"the daemon to exit:\n{self.output()}", EXIT_TIMEOUT
        )
        return run.returncode

    def reload(self, config):
        """Send SIGHUP for a new configuration, and wait until it is taken up or refused."""
        answers = self.output().count("reloaded")
        self.config_path.write_text(textwrap.dedent(config))
        self._runs[-1].send_signal(signal.SIGHUP)
        wait_until(lambda: self.output().count("reloaded") > answers, "the reload")

    def stop(self):
        """Send SIGTERM and return the exit code."""
        self._runs[-1].terminate()
        return self.wait_exit()

    def kill(self):
        """Send SIGKILL to the daemon alone; as in a crash, its children have to notice by themselves."""
        self._runs[-1].kill()
        self.wait_exit()

    def close(self):
        """End the daemon and any child that one of its runs left."""
        for run in self._runs:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(run.pid, signal.SIGKILL)
            run.wait()
