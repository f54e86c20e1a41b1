"""Loopback ports for the servers that tests start."""

import socket
from contextlib import suppress
from pathlib import Path

_FIRST_PORT = 20000
_EPHEMERAL_RANGE = Path("/proc/sys/net/ipv4/ip_local_port_range")
_reservations = []


def free_port():
    """A port that stays free also while its server is down.

    The kernel gives those of its ephemeral range to any socket. An abstract Unix socket, held until this
    process ends, keeps other workers off the port.
    """
    low, high = map(int, _EPHEMERAL_RANGE.read_text().split())
    reservation = socket.socket(socket.AF_UNIX)
    for port in (*range(_FIRST_PORT, low), *range(high + 1, 65536), *range(high, low - 1, -1)):
        with suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            reservation.bind(f"\0condor-ledger-test-port-{port}")
            _reservations.append(reservation)
            return port
    raise AssertionError("there is no free port on loopback")
