"""Old logs give a host by its address in some events and by its name in others."""

import re
from collections import defaultdict
from collections.abc import Iterable

_ADDRESS = re.compile(r"[0-9.]+|[0-9a-f.]*:[0-9a-f:.]*")


def is_address(host: str) -> bool:
    return _ADDRESS.fullmatch(host) is not None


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
        self._unplaced = {name for name, addresses in self._addresses_of.items() if not addresses}
        self._unjoined = {each for each in self._bare_addresses if self.joined(each) == each}

    def joined(self, host: str) -> str:
        """The name behind an address, if there is exactly one."""
        names = self._names_at.get(host, ())
        return next(iter(names)) if len(names) == 1 else host

    def is_shared(self, host: str) -> bool:
        """Whether this is the address of several hosts, as behind NAT."""
        return len(self._names_at.get(host, ())) > 1

    def addresses(self, host: str) -> set[str]:
        return self._addresses_of.get(host, set())

    def may_also_be(self, host: str) -> set[str]:
        if is_address(host):
            return self._names_at.get(host, set()) | self._unplaced
        return self._unjoined if host in self._unplaced else self._unjoined & self.addresses(host)
