"""Leaving out as much of hosts' domains as still tells them apart."""

import re
from collections import Counter
from collections.abc import Set

_HOST_NAME = re.compile(r"[\w@.-]*[^\d.]\w*")  # neither an IP address nor a grid resource


def short_hosts(hosts: Set[str]) -> dict[str, str]:
    forms = {host: _forms(host) for host in hosts}
    users = Counter(form for its_forms in forms.values() for form in its_forms)
    return {host: next((form for form in forms[host] if users[form] == 1), host) for host in hosts}


def _forms(host: str) -> list[str]:
    """Shortest first: wn1, wn1.example, wn1.example.org."""
    if len(host) > 255 or not _HOST_NAME.fullmatch(host):
        return [host]
    labels = host.split(".")
    return [".".join(labels[:kept]) for kept in range(1, len(labels) + 1)]
