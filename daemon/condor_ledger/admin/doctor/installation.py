"""What is examined: a configuration, its database, and the account that asks."""

import os
from pathlib import Path

from msgspec import Struct

from condor_ledger import locations
from condor_ledger.admin.doctor.findings import Finding
from condor_ledger.config import Config, load_config, load_rules
from condor_ledger.config_secrets import check_secrets
from condor_ledger.errors import UsageError
from condor_ledger.rules.rule import Rule
from condor_ledger.tail.trust import account_name
from condor_ledger.text import counted
from condor_ledger.web.access import Access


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


def load_installation(given_config: Path | None, given_database: Path | None) -> Installation:
    # An account that may not write the system's database still wants to hear about that installation.
    system = locations.SYSTEM_CONFIG if os.access(locations.SYSTEM_CONFIG, os.F_OK) else None
    path = locations.find_config(given_config) or system
    config, rules, mistakes = None, [], []
    try:
        config = load_config(path)
        rules = load_rules(config, path)
        check_secrets(config, path)
        Access(config.http)  # reads the token files
    except UsageError as error:
        mistakes = str(error).splitlines()
    database = given_database or (_database_of(config, path) if config else None)
    return Installation(describe_account(os.geteuid()), path, config, rules, mistakes, database)


def _database_of(config: Config, path: Path | None) -> Path:
    """The one that `run` would write, without making its directory as `run` does."""
    return locations.configured_database(path, config) or locations.user_database()


def check_configuration(installation: Installation) -> list[Finding]:
    path = installation.config_path
    if installation.mistakes:
        fix = "Correct the file; the daemon does not start with it."
        if path and not os.access(path, os.R_OK):
            fix = f"Name a file that {installation.account} can read with --config."
        return [Finding("configuration", "failure", _ended(each), fix) for each in installation.mistakes]
    if path is None:
        return [Finding("configuration", "ok", "There is no configuration file, so the defaults apply.")]
    enforcing = sum(rule.enforce for rule in installation.rules)
    rules = f"{counted(len(installation.rules), 'rule')}, {enforcing or 'none'} enforcing"
    return [Finding("configuration", "ok", f"{path} is valid: {rules}.")]


def _ended(mistake: str) -> str:
    return mistake if mistake.endswith((".", "?")) else f"{mistake}."
