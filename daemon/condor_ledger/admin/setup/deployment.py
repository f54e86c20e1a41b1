"""From what was asked for and what the host has, to a plan with its reasons and the steps that remain."""

import difflib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec import Struct

from condor_ledger.admin.setup import host
from condor_ledger.admin.setup.files import (
    ACCOUNT,
    ENABLED,
    GRAFANA,
    HISTORY_SNIPPET,
    PACKAGED_UNIT,
    RUNBOOKS,
    SNIPPET,
    UNIT,
    Extra,
    system_files,
    user_files,
)
from condor_ledger.admin.setup.host import SNIPPETS, Site
from condor_ledger.admin.setup.plan import Plan, Step, Verb, staged
from condor_ledger.locations import SYSTEM_CONFIG, user_config

NEW_LOG = (
    "HTCondor writes no global event log here yet, so the new one gets times with a year and in UTC. "
    "Now is the safe moment: changing the format while jobs run destroys events."
)
FORMAT_KEPT = (
    "The event log's format stays as it is, because changing it while jobs run destroys events. "
    "For times with a year and in UTC, run setup with --utc while no job runs."
)
FORMAT_CHANGED = (
    "--utc changes the event log's format. Go on only while no job runs: running jobs keep the old "
    "format, and at a rotation the two kinds of writer overwrite each other's events."
)
ACTIONS = (
    "--allow-actions makes the account condor-ledger a queue superuser. It can then hold, remove and edit "
    "anyone's job, and also submit, and so run any command, as any user. Guard that account and "
    f"{SYSTEM_CONFIG} as you would root's. It also keeps owners from editing their jobs' start dates."
)
QUARANTINE = (
    "--allow-quarantine makes the account condor-ledger an administrator of the schedd, and lets it change "
    "the schedd's configuration while that runs. The schedd runs as root, so guard that account and "
    f"{SYSTEM_CONFIG} as you would root's. The schedd must be restarted once; running jobs go on meanwhile."
)
USERS_LOGS = (
    "--users-logs lets the service, and the programs of its `command` rules, read nearly every file on "
    "this host. The global event log already covers every job of this schedd. Once a private log is read, "
    "the pages need a token, and users' commands show only their own jobs."
)
HISTORY_LIMITS = (
    "HTCondor's two history files may grow to 600 MB each with their rotations, where its defaults allow "
    "63 MB. Check that its SPOOL has room for 1.2 GB. Limits that you have set higher stay, and take more."
)
NO_HTCONDOR = "condor_config_val gave no answer. Is HTCondor installed on this host, and on the PATH?"
SNIPPETS_UNREAD = f"HTCondor will not see the files in {SNIPPETS}: its LOCAL_CONFIG_DIR does not name it."
HIDDEN_UNIT = (
    f"{UNIT} was edited, so it stays, and hides the package's unit. Move your changes to "
    "`systemctl edit condor-ledger`, delete the file, and run `systemctl reenable condor-ledger`."
)

# The schedd refuses a superuser who has no user record, and makes one at an account's first submission.
USER_RECORD = (
    "runuser -u condor-ledger -- condor_submit executable=/bin/true initialdir=/ hold=true -queue 1",
    "runuser -u condor-ledger -- condor_rm condor-ledger",
)


def describe(steps: Sequence[Step]) -> Iterator[str]:
    """The diffs come first, so that the list is still on the screen when the question is asked."""
    for step in steps:
        if diff := list(_diff(step)):
            yield from diff
            yield ""
    for step in steps:
        yield f"{step.verb:<10}{step.target}{_remark(step)}"


def _remark(step: Step) -> str:
    if step.verb is Verb.KEEP:
        return " (not a regular file)" if step.found is None else " (edited; the differences are above)"
    if step.verb is Verb.REMOVE:
        return " (the package has it)" if step.file.path in (UNIT, ACCOUNT) else " (no longer shipped)"
    return ""


def _diff(step: Step) -> Iterator[str]:
    if step.verb is Verb.KEEP and step.found is not None:
        labels = f"{step.target} (yours, which stays)", f"{step.target} (as shipped)"
    elif step.changes and not step.file.generated:
        labels = "/dev/null" if step.found is None else str(step.target), str(step.target)
    else:
        return iter(())
    return difflib.unified_diff(_lines(step.found or b""), _lines(step.file.content), *labels, lineterm="")


def _lines(content: bytes) -> list[str]:
    *lines, rest = content.decode(errors="replace").split("\n")
    return [*lines, f"{rest} (no line break at the end)"] if rest else lines


def next_steps(changes: Sequence[Step], extras: set[Extra], is_new: bool) -> Iterator[str]:
    changed = {step.file.path for step in changes}
    created = {step.file.path for step in changes if step.verb is Verb.CREATE}
    removed = {step.file.path for step in changes if step.verb is Verb.REMOVE}
    yield "Next, as root:"
    if ACCOUNT in changed - removed:
        yield "  systemd-sysusers"
    if changed & {SNIPPET, HISTORY_SNIPPET, Extra.UTC.value, Extra.ACTIONS.value}:
        yield "  systemctl reload condor"
    if Extra.QUARANTINE.value in changed:
        yield "  condor_restart -fast -schedd    # it allows changes at run time only from its start"
    if Extra.ACTIONS.value in created:
        yield "  # The schedd also wants a user record, which a first submission makes:"
        yield from (f"  {command}" for command in USER_RECORD)
    if changed & {UNIT, Extra.USERS_LOGS.value}:
        yield "  systemctl daemon-reload"
    if UNIT in removed and not is_new:
        yield "  systemctl reenable condor-ledger"
    if is_new:
        yield "  systemctl enable --now condor-ledger"
    elif changed - {Extra.ACTIONS.value, Extra.QUARANTINE.value, Extra.UTC.value}:
        yield "  systemctl restart condor-ledger"
    yield "  runuser -u condor-ledger -- condor-ledger doctor"
    if is_new or Extra.USERS_LOGS.value in created:
        yield "  condor-ledger link    # the address of the pages, with their token if they need one"
    yield ""
    yield f"Rules go in {SYSTEM_CONFIG}. The files for Prometheus and Grafana are in {GRAFANA}."
    yield f"What to do about each alert is in {RUNBOOKS}."
    if Extra.USERS_LOGS.value in created:
        yield "Name the users' logs there too: add [[source]] tables, or set discover_logs under [queue]."
    if Extra.ACTIONS not in extras:
        yield "Setup has given no rights over users' jobs. For those: condor-ledger setup --allow-actions"


def next_steps_for_user() -> Iterator[str]:
    yield f"Next, say in {user_config()} where your logs are, and then:"
    yield "  systemctl --user daemon-reload"
    yield "  systemctl --user enable condor-ledger"
    yield "  systemctl --user restart condor-ledger"
    yield "  loginctl enable-linger    # keeps it running after you log out"
    yield "  condor-ledger link        # the address of the pages, with their token if they need one"


_CONSEQUENCES = {
    Extra.UTC: FORMAT_CHANGED,
    Extra.ACTIONS: ACTIONS,
    Extra.QUARANTINE: QUARANTINE,
    Extra.USERS_LOGS: USERS_LOGS,
}


class Deployment(Struct, frozen=True):
    plan: Plan
    notes: list[str]
    warnings: list[str]
    next_steps: list[str]


def for_system(root: Path, asked: set[Extra], site: Site | None) -> Deployment:
    """`site` is None where HTCondor's settings are unknown, as under a staging root."""
    command = host.own_command()
    present = {extra for extra in Extra if os.path.lexists(staged(root, extra.value))}
    extras = asked | present
    reasons = {extra: _CONSEQUENCES[extra] for extra in Extra if extra in asked - present}
    if Extra.UTC not in present and site is not None and not site.writes_event_log:
        extras.add(Extra.UTC)
        reasons[Extra.UTC] = NEW_LOG
    elif Extra.UTC not in extras:
        reasons[Extra.UTC] = FORMAT_KEPT
    warnings = host.obstacles(host.own_files(command))
    if site is None and root == Path("/"):
        warnings.append(NO_HTCONDOR)
    elif site is not None and not site.reads_snippets:
        warnings.append(SNIPPETS_UNREAD)
    from_package = (UNIT, ACCOUNT) if staged(root, PACKAGED_UNIT).exists() else ()
    files = [file for file in system_files(command, extras) if file.path not in from_package]
    plan = Plan(files, root, SYSTEM_CONFIG.parent, retired=from_package)
    unit = staged(root, UNIT)
    if from_package and unit.is_file() and all(step.target != unit for step in plan.changes):
        warnings.append(HIDDEN_UNIT)
    is_new = not os.path.lexists(staged(root, ENABLED) if from_package else unit)
    notes = list(reasons.values())
    if any(step.file.path == HISTORY_SNIPPET for step in plan.changes):
        notes.append(HISTORY_LIMITS)
    return Deployment(plan, notes, warnings, list(next_steps(plan.changes, extras, is_new)))


def for_user(root: Path) -> Deployment:
    plan = Plan(user_files(host.own_command()), root, user_config().parent)
    return Deployment(plan, [], [], list(next_steps_for_user()))
