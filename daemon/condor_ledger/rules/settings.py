"""Rules as the configuration file states them."""

from msgspec import Struct


class RuleSettings(Struct, frozen=True, forbid_unknown_fields=True):
    name: str
    action: str
    where: str | None = None
    clock: str | None = None
    limit: str | int | float | None = None
    enforce: bool = False
    scheduler_universe: bool = False  # whether it also judges DAGMan and its like

    @property
    def expressions(self) -> list[str]:
        return [text for text in (self.where, self.limit) if isinstance(text, str)]
