"""A private PostgreSQL server from Debian's package, on loopback."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
from psycopg.rows import dict_row

from tests.support.ports import free_port
from tests.support.provisioning import require_program
from tests.support.waiting import wait_until

PASSWORD = "not-for-the-logs"

# With no main cluster the package has no service to start.
NO_MAIN_CLUSTER = r"""
write_for_now /etc/postgresql-common/createcluster.d/condor-ledger-tests.conf 'create_main_cluster = false\n'
"""


def _newest(name):
    return max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)


def find_programs():
    return require_program("postgres", ["postgresql"], find=_newest, before=NO_MAIN_CLUSTER).parent


class Postgres:
    def __init__(self):
        self._programs = find_programs()
        self._directory = Path(tempfile.mkdtemp(prefix="ledger-postgres-"))
        self._port = free_port()
        self._process = None
        self._launcher = ["setpriv", "--pdeathsig", "QUIT"]  # a pytest that is killed runs no teardown
        if os.geteuid() == 0:
            account = pwd.getpwnam("nobody")
            os.chown(self._directory, account.pw_uid, account.pw_gid)
            self._launcher += [f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--clear-groups"]

    def create(self):
        (self._directory / "password").write_text(PASSWORD)
        (self._directory / "password").chmod(0o644)
        options = ["-U", "ledger", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale"]
        command = [*self._launcher, self._programs / "initdb", "-D", "data", "--no-sync", *options]
        subprocess.run(command, cwd=self._directory, check=True, stdout=subprocess.DEVNULL)

    def start(self):
        if self._process is not None:
            return
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self._port), "-k", "", "-F"]
        log = self._directory / "log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [*self._launcher, self._programs / "postgres", *options],
                cwd=self._directory,
                stdout=output,
                stderr=output,
            )
        wait_until(self._answers, lambda: f"PostgreSQL to start:\n{log.read_text()}")

    def stop(self):
        """At once, as in a crash."""
        if self._process is not None:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait()
            self._process = None

    def close(self):
        self.stop()
        shutil.rmtree(self._directory)

    def url(self, database="postgres"):
        return f"postgresql://ledger:{PASSWORD}@127.0.0.1:{self._port}/{database}"

    def new_database(self):
        name = f"pool_{uuid.uuid4().hex}"
        query(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def _answers(self):
        try:
            return query(self.url(), "SELECT 1")
        except psycopg.OperationalError:
            return False


def query(url, sql, parameters=None):
    with psycopg.connect(url, autocommit=True, row_factory=dict_row) as connection:
        cursor = connection.execute(sql, parameters)
        return cursor.fetchall() if cursor.description else None
