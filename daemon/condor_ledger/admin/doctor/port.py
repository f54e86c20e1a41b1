"""Whether the daemon can have its address. It is only bound, never connected to."""

import errno
import socket

from condor_ledger.admin.doctor.findings import Finding, Status
from condor_ledger.config import DEFAULT_LISTEN, split_listen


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
