"""A rule as the configuration file states it."""

from msgspec import Struct


class RuleSettings(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    action: str
    where: str | None = None
    clock: str | None = None
    limit: str | int | float | None = None
    enforce: bool = False
