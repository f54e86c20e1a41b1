"""From what was asked for and what the host has, to a plan with its reasons."""

import os
from pathlib import Path

from msgspec import Struct

from condor_ledger.admin.setup import executable, wording
from condor_ledger.admin.setup.files import Extra, system_files, user_files
from condor_ledger.admin.setup.plan import Plan, staged
from condor_ledger.admin.setup.site import Site
from condor_ledger.locations import SYSTEM_CONFIG, user_config

_CONSEQUENCES = {
    Extra.UTC: wording.FORMAT_CHANGED,
    Extra.ACTIONS: wording.ACTIONS,
    Extra.USERS_LOGS: wording.USERS_LOGS,
}


class Deployment(Struct, frozen=True):
    plan: Plan
    notes: list[str]
    warnings: list[str]
    next_steps: list[str]


def for_system(root: Path, asked: set[Extra], site: Site | None) -> Deployment:
    """`site` is None where HTCondor's settings are unknown, as under a staging root."""
    command = executable.own_command()
    present = {extra for extra in Extra if os.path.lexists(staged(root, extra.value))}
    extras = asked | present
    reasons = {extra: _CONSEQUENCES[extra] for extra in Extra if extra in asked - present}
    if Extra.UTC not in present and site is not None and not site.writes_event_log:
        extras.add(Extra.UTC)
        reasons[Extra.UTC] = wording.NEW_LOG
    elif Extra.UTC not in extras:
        reasons[Extra.UTC] = wording.FORMAT_KEPT
    warnings = executable.obstacles(executable.own_files(command))
    if site is None and root == Path("/"):
        warnings.append(wording.NO_HTCONDOR)
    elif site is not None and not site.reads_snippets:
        warnings.append(wording.SNIPPETS_UNREAD)
    plan = Plan(system_files(command, extras), root, SYSTEM_CONFIG.parent)
    return Deployment(plan, list(reasons.values()), warnings, list(wording.next_steps(plan.changes, extras)))


def for_user(root: Path) -> Deployment:
    plan = Plan(user_files(executable.own_command()), root, user_config().parent)
    return Deployment(plan, [], [], list(wording.next_steps_for_user()))
