"""The names of a host: the forms that a user may give, and the address that an old log has in its place."""

import re
from collections import defaultdict
from collections.abc import Iterable

from condor_ledger.reports.sql import Sql, any_of

_ADDRESS = re.compile(r"[0-9.]+|[0-9a-f.]*:[0-9a-f:.]*")
_FAR_MORE = 10


def is_address(host: str) -> bool:
    return _ADDRESS.fullmatch(host) is not None


def plain_host(text: str) -> str:
    """Without the slot, and in lower case as the record has it."""
    return text.strip().rpartition("@")[2].lower()


def ran_on(attempt: str, hosts: Iterable[str]) -> Sql:
    """Either the user or the log may have left the domain out. Part of an IP address is no short name."""
    text = f"""{attempt}.address = ? OR (instr({attempt}.hosts, ?) AND EXISTS (
        SELECT 1 FROM json_each({attempt}.hosts) AS node
        WHERE node.value IN (?, ?) OR (instr(node.value, ?) = 1 AND node.value GLOB '*[^0-9.]*')
    ))"""
    return any_of(
        Sql(text, [name, _plain_start(name), name, name.partition(".")[0], f"{name}."])
        for name in map(plain_host, hosts)
    )


def _plain_start(name: str) -> str:
    """What the JSON of every match must hold. Looking for that first spares parsing the rest."""
    return re.split("[^a-z0-9-]", name)[0]


class HostNames:
    """Built from the (host, address) pairs of attempts."""

    def __init__(self, pairs: Iterable[tuple[str | None, str | None]]) -> None:
        self._names_at: defaultdict[str, set[str]] = defaultdict(set)
        self._addresses_of: dict[str, set[str]] = {}
        self._bare_addresses: set[str] = set()
        for host, address in pairs:
            if host is None:
                continue
            if is_address(host):
                self._bare_addresses.add(host)
                continue
            addresses = self._addresses_of.setdefault(host, set())
            if address is not None:
                addresses.add(address)
                self._names_at[address].add(host)
        self._unplaced = frozenset(name for name, addresses in self._addresses_of.items() if not addresses)
        self._unjoined = frozenset(each for each in self._bare_addresses if self.joined(each) == each)

    def joined(self, host: str) -> str:
        """The name behind an address, if there is exactly one."""
        names = self._names_at.get(host, ())
        return next(iter(names)) if len(names) == 1 else host

    def is_shared(self, host: str) -> bool:
        """Whether this is the address of several hosts, as behind NAT."""
        return len(self._names_at.get(host, ())) > 1

    def addresses(self, host: str) -> set[str]:
        return self._addresses_of.get(host, set())

    def logged_as(self, host: str) -> list[str]:
        """The addresses that stand in for this name in some attempts."""
        return sorted(
            each for each in self.addresses(host) & self._bare_addresses if self.joined(each) == host
        )

    def is_hardly_an_address(self, host: str) -> bool:
        """Whether names with no address far outnumber the addresses with no name, so few can be those."""
        return host in self._unplaced and len(self._unplaced) >= _FAR_MORE * len(self._unjoined)

    def may_also_be(self, host: str) -> frozenset[str]:
        if is_address(host):
            return self._unplaced | self._names_at[host] if host in self._names_at else self._unplaced
        return self._unjoined if host in self._unplaced else self._unjoined & self.addresses(host)
