"""Looking up the attributes of an ad, whose names ignore case."""

from itertools import islice

from condor_ledger.events.model import Attributes, Value


class ManyAttributes(Attributes):
    """With an index of their names in lower case. None may be deleted."""

    def __init__(self, attributes: Attributes) -> None:
        super().__init__(attributes)
        self._spellings: dict[str, str] = {}
        self._indexed = 0

    def spelling_of(self, lowered: str) -> str | None:
        for name in reversed([*islice(reversed(self), len(self) - self._indexed)]):
            self._spellings.setdefault(name.lower(), name)
        self._indexed = len(self)
        return self._spellings.get(lowered)


def spelling_in(attributes: Attributes, name: str) -> str | None:
    """The name under which an attribute is there. As in ClassAds, its case does not matter."""
    if name in attributes:
        return name
    wanted = name.lower()
    if type(attributes) is ManyAttributes:
        return attributes.spelling_of(wanted)
    for key in attributes:
        if key.lower() == wanted:
            return key
    return None


def look_up(attributes: Attributes | None, name: str) -> Value:
    """An attribute's value, whatever the case of its name."""
    if not attributes:
        return None
    if name in attributes:
        return attributes[name]
    key = spelling_in(attributes, name)
    return None if key is None else attributes[key]


def as_number(value: Value) -> int | float | None:
    return value if isinstance(value, (int, float)) and type(value) is not bool else None
