"""Host names from the slot names, addresses and messages in events."""

import re
from functools import lru_cache
from ipaddress import ip_address

from msgspec import Struct

_ADDRESS = re.compile(r"<\[?([^\s<>?]*?)\]?(?::\d+)?(?:\?([^>]*))?>")
_ALIAS = re.compile(r"(?:^|&)alias=([^&]+)")
_SOCKET = re.compile(r"[?&]sock=([^&>]+)")
_NAMED_IN_MESSAGE = re.compile(r"(?:Error from(?: starter on)?|execution point) (<[^>]*>|[^\s:]+)")
_STARTER_IN_MESSAGE = re.compile(r"(?:starter|startd)\b[^<]{0,80}(<[^>]*>)", re.IGNORECASE)


class Place(Struct, frozen=True, gc=False):
    name: str | None = None
    address: str | None = None
    slot: str | None = None

    @property
    def host(self) -> str | None:
        return self.name or self.address


NOWHERE = Place()


@lru_cache(maxsize=16384)
def place_of_address(text: str | None) -> Place:
    """The alias and IP address in `<192.0.2.1:9618?alias=wn1>`. Ports and `sock=` mean nothing."""
    match = _ADDRESS.search(text or "")
    if not match:
        return NOWHERE
    where = match[1].lower()
    alias = _ALIAS.search(match[2] or "")
    if is_ip_address(where):
        return Place(alias[1].lower() if alias else None, where)
    return Place(alias[1].lower() if alias else where or None)


def same_daemon(one: str | None, other: str | None) -> bool:
    """Whether two addresses agree in IP address, port and `sock=`."""
    if not (one and other and one.startswith("<")):
        return False
    return _endpoint(one) == _endpoint(other) and _SOCKET.findall(one) == _SOCKET.findall(other)


def _endpoint(address: str) -> str:
    return address.partition("?")[0].removesuffix(">")


def place_of(slot: str | None, address: str | None = None) -> Place:
    """Where a slot is. Its name wins over the address, which may be private or brokered."""
    found = place_of_address(address)
    if not slot:
        return found
    if slot.startswith("<"):
        return place_of_address(slot)
    return Place(slot.rpartition("@")[2].lower() or found.name, found.address, slot)


def place_beside(schedd_name: str | None) -> Place:
    """A schedd is named after its host, unless the site says otherwise."""
    return Place((schedd_name or "").rpartition("@")[2].lower() or None)


def place_in_message(message: str | None) -> Place:
    """The execute host that an error message blames, if it names one."""
    if not message:
        return NOWHERE
    if named := _NAMED_IN_MESSAGE.search(message):
        return place_of(named[1].removesuffix(".")) if named[1] != "starter" else NOWHERE
    starter = _STARTER_IN_MESSAGE.search(message)
    # In "STARTER at 192.0.2.7 failed to send file(s) to <...>" the address is the submit host's.
    return place_of_address(starter[1]) if starter and " failed to " not in starter[0] else NOWHERE


def is_ip_address(text: str) -> bool:
    try:
        ip_address(text)
    except ValueError:
        return False
    return True
