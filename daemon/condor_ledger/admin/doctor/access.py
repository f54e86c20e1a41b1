"""Who can read the record, and whether other accounts can get at the database's files."""

import grp
import os
import shlex
from contextlib import suppress
from pathlib import Path

from condor_ledger.admin.doctor.database import Contents
from condor_ledger.admin.doctor.findings import Finding, sentence
from condor_ledger.config import Config
from condor_ledger.permissions import is_world_readable
from condor_ledger.store.privacy import files_of
from condor_ledger.web.access import private_because


def check_access(account: str, config: Config, database: Path, contents: Contents) -> Finding:
    if config.read_group is not None and (failure := _check_group(account, config.read_group)):
        return failure
    for file in files_of(database.resolve()):
        with suppress(OSError):
            if is_world_readable(file):
                message = f"Every account can open {file}, and a lock on its files stops all commits."
                return Finding("access", "warning", message, "Restart the daemon, which closes them.")
    if contents.problem:
        return Finding("access", "skipped", f"{account} cannot ask the database.")
    reason = None if config.http.public else private_because(config.read_group, contents.private_log)
    if reason is None and config.http.token_file is None:
        return Finding("access", "ok", "Every account of this host may read the record, with no token.")
    reason = reason or "http.token_file is set"
    message = f"pages and the API need a token, as {reason}. `condor-ledger link` prints it"
    return Finding("access", "ok", sentence(message))


def _check_group(account: str, name: str) -> Finding | None:
    try:
        group = grp.getgrnam(name).gr_gid
    except KeyError:
        message = f"There is no group {name!r} on this host, so the daemon will not start."
        return Finding("access", "failure", message, "Correct `read_group`.")
    if os.geteuid() == 0 or group in (os.getegid(), *os.getgroups()):
        return None
    return Finding(
        "access",
        "failure",
        f"{account} is not in the read_group {name!r}, so a daemon of that account will not start.",
        "Have root run:",
        (shlex.join(["usermod", "-aG", name, account]),),
    )
