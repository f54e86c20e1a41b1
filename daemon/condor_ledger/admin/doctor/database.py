"""Where the database lies, whether it can be written, and what it says about the daemon."""

import json
import os
import re
import shlex
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from msgspec import Struct

from condor_ledger.admin.doctor.model import Finding, Installation, describe_account, sentence, skipped
from condor_ledger.errors import LedgerError
from condor_ledger.reports.overview import daemon_is_running
from condor_ledger.store.damage import find_damage
from condor_ledger.store.meta import PRIVATE_LOG_IN_ACTIONS
from condor_ledger.store.reader import connect_read_only
from condor_ledger.store.schema import DamagedDatabase, migrations, version_of
from condor_ledger.store.switches import Switches
from condor_ledger.tail.mounts import Mounts
from condor_ledger.text import format_size, listed

_LOCKS = Path("/proc/locks")
_NETWORK_FILE_SYSTEMS = re.compile(
    r"nfs\d?|cifs|smb3|smbfs|afs|auristorfs|ceph|lustre|gpfs|beegfs|panfs|pvfs2|wekafs|gfs2|ocfs2|9p|"
    r"fuse\.(sshfs|glusterfs|ceph|ceph-fuse|eos.*|s3fs|rclone|gcsfuse|juicefs)"
)
_NEWEST_JOBS = 500
_LEAST_FREE_BYTES = 100_000_000
_BREAKERS_NAMED = 5


class DatabaseState(Struct):
    problem: str | None = None
    damage: DamagedDatabase | None = None
    daemon_running: bool = False
    private_log: str | None = None  # one that not every account could read
    breakers: list[tuple[str, str, float]] = []  # rule, owner, when it opened
    job_attributes: set[str] | None = None  # in lower case; None if there is no job


def read_state(path: Path) -> DatabaseState:
    is_locked = _is_locked(path)
    state = DatabaseState(daemon_running=bool(is_locked))
    if not os.access(path, os.F_OK):
        return state
    try:
        with closing(connect_read_only(path)) as db:
            newest = len(migrations())
            version = version_of(db, path, newest)
            db.execute("BEGIN")  # one snapshot, as the daemon may be writing
            if version and (found := find_damage(db, path)):
                state.damage = found.as_error(path)
            if version < newest:
                return state  # the daemon upgrades it
            if is_locked is None:
                state.daemon_running = daemon_is_running(db, time.time())
            state.breakers = db.execute("SELECT * FROM breakers ORDER BY opened_at").fetchall()
            private = f"SELECT coalesce(min(log), ({PRIVATE_LOG_IN_ACTIONS})) FROM files WHERE private"
            (state.private_log,) = db.execute(private).fetchone()
            jobs = db.execute(
                "SELECT CASE WHEN json_valid(attributes) THEN attributes END FROM job_records "
                "ORDER BY job_number DESC LIMIT ?",
                (_NEWEST_JOBS,),
            ).fetchall()
    except DamagedDatabase as error:
        state.damage, state.problem = error, sentence(error)
        return state
    except (LedgerError, sqlite3.Error) as error:
        state.problem = sentence(error)
        return state
    if jobs:
        pairs = (pair for (text,) in jobs for pair in json.loads(text or "{}").items())
        state.job_attributes = {name.lower() for name, value in pairs if value is not None}
    return state


def _is_locked(database: Path) -> bool | None:
    """Asks the kernel, as trying the lock could turn a starting daemon away. None if it does not tell."""
    try:
        lock = Path(f"{database.resolve()}.lock").stat()
    except OSError:
        return False
    try:
        # Not by device: btrfs and overlayfs give stat another number.
        holders = re.findall(rf"FLOCK\s+\w+\s+WRITE\s+(\d+)\s+\w+:\w+:{lock.st_ino}\s", _LOCKS.read_text())
    except OSError:
        return None
    return bool(holders)


def check_file_system(path: Path) -> Finding:
    kind = Mounts().type_of(os.path.realpath(path))
    if kind is None:
        return Finding("file-system", "skipped", "This system does not list its mounts.")
    if not _NETWORK_FILE_SYSTEMS.fullmatch(kind):
        return Finding("file-system", "ok", f"The database is on a local file system ({kind}).")
    return Finding(
        "file-system",
        "failure",
        f"{path} is on a network file system ({kind}), where SQLite's write-ahead log can corrupt it.",
        "Stop the daemon, move the file with its -wal and -shm to a local disk, and configure that:",
        ('database = "/var/lib/condor-ledger/ledger.db"',),
    )


def check_database(installation: Installation, path: Path, state: DatabaseState) -> Finding:
    path, account = Path(os.path.realpath(path)), installation.account
    if state.damage:
        return Finding("database", "failure", sentence(state.damage.problem), sentence(state.damage.remedy))
    directory = next(parent for parent in (*path.parents, path) if os.access(parent, os.F_OK))
    if not directory.is_dir():
        message = f"{path} cannot be created, as {directory} is no directory."
        return Finding("database", "failure", message, "Name another with `database` or --db.")
    files = [
        file for end in ("", "-wal", "-shm", ".lock") if os.access(file := Path(f"{path}{end}"), os.F_OK)
    ]
    disk = os.statvfs(directory)
    if disk.f_flag & os.ST_RDONLY:
        message = f"{path} is on a read-only file system."
        return Finding("database", "failure", message, "Name another with `database` or --db.")
    if closed := [each for each in (*files, directory) if not os.access(each, os.W_OK)]:
        return _not_writable(account, path, closed[0], state)
    if state.problem:
        return Finding("database", "failure", state.problem, "Name another with `database` or --db.")
    if (free := disk.f_bavail * disk.f_frsize) < _LEAST_FREE_BYTES and disk.f_blocks:
        message = f"Only {format_size(free)} are free for {path}, and reading pauses on a full disk."
        return Finding("database", "warning", message, "Free some space, or move the database.")
    if path not in files:
        return Finding("database", "ok", f"{account} can create {path}.")
    if (owner := path.stat().st_uid) != os.geteuid() and owner != 0:
        message = f"{path} belongs to {describe_account(owner)}, but these findings are for {account}."
        return Finding("database", "warning", message, *_ask_as(owner))
    use = "a daemon is using it" if state.daemon_running else "no daemon is using it"
    return Finding("database", "ok", f"{account} can write {path}; {use}.")


def _not_writable(account: str, path: Path, closed: Path, state: DatabaseState) -> Finding:
    owner = closed.stat().st_uid
    if state.daemon_running and owner != os.geteuid():
        message = f"{account} cannot write {path}, but the daemon that runs as {describe_account(owner)} can."
        return Finding("database", "warning", message, *_ask_as(owner))
    message = f"{account} cannot write {closed}, which belongs to {describe_account(owner)}."
    if owner == os.geteuid():
        return Finding(
            "database", "failure", message, "Allow it:", (f"chmod u+w {shlex.quote(str(closed))}",)
        )
    if path.is_relative_to(closed) and closed != path:
        fix = f"If the daemon is to run as {account}, name a directory of that account in `database` or --db."
        return Finding("database", "failure", message, fix)
    fix = f"Run doctor as the daemon's account. If that is {account}, have root run:"
    command = f"chown {account.removeprefix('uid ')} {shlex.quote(str(path))}*"
    return Finding("database", "failure", message, fix, (command,))


def _ask_as(uid: int) -> tuple[str, tuple[str, ...]]:
    name = shlex.quote(describe_account(uid).replace("uid ", "#"))
    return "To judge the daemon's rights, ask as its account:", (f"sudo -u {name} condor-ledger doctor",)


def check_switches(path: Path, state: DatabaseState) -> list[Finding]:
    if state.problem or not os.access(path, os.F_OK):
        why = "The database cannot be read." if state.problem else "There is no database to ask."
        return skipped(why, "pause", "breakers")
    switches = Switches(path)
    resume = (f"condor-ledger rules resume --db {shlex.quote(str(path))}",)
    pause = Finding("pause", "ok", "Rules are not paused.")
    if switches.is_paused():
        message = "Rules are paused: they observe, and touch no job."
        pause = Finding("pause", "warning", message, "When they should act again:", resume)
    opened = [
        f"rule {rule!r} ({f'jobs of {owner}' if owner else 'all jobs'})"
        for rule, owner, opened_at in state.breakers
        if opened_at > switches.resumed_at()
    ]
    if not opened:
        return [pause, Finding("breakers", "ok", "No breaker is open.")]
    if len(opened) > _BREAKERS_NAMED:
        opened[_BREAKERS_NAMED:] = [f"{len(opened) - _BREAKERS_NAMED:,} more"]
    fix = "See in `condor-ledger actions` whether the rule was right, then:"
    return [pause, Finding("breakers", "warning", f"An open breaker blocks {listed(opened)}.", fix, resume)]
