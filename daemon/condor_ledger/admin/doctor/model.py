"""What is examined: a configuration, its database and the account that asks. And what a check finds."""

from pathlib import Path
from typing import Literal

from msgspec import Struct

from condor_ledger.config import Config
from condor_ledger.rules.rule import Rule
from condor_ledger.tail.trust import account_name
from condor_ledger.text import capitalised

Status = Literal["ok", "warning", "failure", "skipped"]

IN_CONDOR_CONFIG = "Add this to HTCondor's configuration, and run `condor_reconfig`"
OR_SETUP = "`condor-ledger setup` writes it for you"
RECONFIG = "As root, run:", ("condor_reconfig",)


class Finding(Struct, frozen=True):
    check: str
    status: Status
    message: str
    fix: str | None = None
    fix_lines: tuple[str, ...] = ()  # commands or configuration, to be copied as they are


def skipped(why: str, *checks: str) -> list[Finding]:
    return [Finding(check, "skipped", why) for check in checks]


def sentence(text: object) -> str:
    """An error's message as a sentence."""
    return capitalised(" ".join(str(text).split()).rstrip(".")) + "."


class Installation(Struct, frozen=True):
    account: str
    config_path: Path | None
    config: Config | None  # None if it cannot be read
    rules: list[Rule]
    mistakes: list[str]
    database: Path | None

    @property
    def needs_rights_for(self) -> str | None:
        for rule in self.rules:
            if rule.enforce and rule.kind.needs_rights:
                return f"rule {rule.name!r}"
        return "publishing" if self.config and self.config.publish.enabled else None


def describe_account(uid: int) -> str:
    name = account_name(uid)
    return f"uid {uid}" if name == str(uid) else name
