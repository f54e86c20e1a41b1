"""Who can read the record and the database's files, and whether the daemon can have its address."""

import errno
import grp
import os
import shlex
import socket
from contextlib import suppress
from pathlib import Path

from condor_ledger.admin.doctor.database import DatabaseState
from condor_ledger.admin.doctor.model import Finding, Status, sentence
from condor_ledger.config import DEFAULT_LISTEN, Config, split_listen
from condor_ledger.permissions import is_world_readable
from condor_ledger.store.privacy import files_of
from condor_ledger.web.access import private_because


def check_access(account: str, config: Config, database: Path, state: DatabaseState) -> Finding:
    if config.read_group is not None and (failure := _check_group(account, config.read_group)):
        return failure
    for file in files_of(database.resolve()):
        with suppress(OSError):
            if is_world_readable(file):
                message = f"Every account can open {file}, and a lock on its files stops all commits."
                return Finding("access", "warning", message, "Restart the daemon, which closes them.")
    if state.problem:
        return Finding("access", "skipped", f"{account} cannot ask the database.")
    reason = None if config.http.public else private_because(config.read_group, state.private_log)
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


def check_port(listen: str | None, daemon_running: bool) -> Finding:
    address = listen or DEFAULT_LISTEN
    status: Status = "failure" if listen else "warning"
    effect = "the daemon will not start" if listen else "the daemon will serve no metrics or pages"
    try:
        _bind(*split_listen(address))
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) != errno.EADDRINUSE:
            cause = getattr(error, "strerror", None) or error
            fix = "Set `listen` to an address of this host, with a port above 1023."
            return Finding("port", status, f"{address} cannot be bound ({cause}), so {effect}.", fix)
        if daemon_running:
            return Finding("port", "ok", f"{address} is in use, as expected while the daemon runs.")
        return Finding(
            "port",
            status,
            f"{address} is taken, and not by this database's daemon, so {effect}.",
            "Set `listen` to another port, or stop the program that root sees with:",
            (f"ss -ltnp 'sport = :{split_listen(address)[1]}'",),
        )
    if daemon_running and split_listen(address)[1]:
        fix = "Restart the daemon, unless it was given another address with --listen."
        return Finding("port", "warning", f"The daemon runs, but nothing listens on {address}.", fix)
    return Finding("port", "ok", f"{address} is free.")


def _bind(host: str, port: int) -> None:
    for family, kind, protocol, _, address in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM):
        with socket.socket(family, kind, protocol) as probe:
            # As the daemon binds. Since this socket never listens, it keeps no one from the port.
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if family == socket.AF_INET6:
                probe.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
            probe.bind(address)
