"""The [notify.NAME] sections."""

from collections.abc import Mapping

from msgspec import Struct

from condor_ledger.errors import UsageError


class NotifySettings(Struct, frozen=True, forbid_unknown_fields=True):
    webhook: str | None = None
    email: str | None = None


def check_targets(targets: Mapping[str, NotifySettings]) -> None:
    for name, target in targets.items():
        if (target.webhook is None) == (target.email is None):
            raise UsageError(f"notify.{name}: give either `webhook` or `email`")
