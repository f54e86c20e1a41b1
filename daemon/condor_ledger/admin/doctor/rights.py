"""Whether this account may act on other users' jobs, and whether `make_room` has its program."""

import os
import re
import shutil
from pathlib import Path

from msgspec import Struct

from condor_ledger.admin.doctor.condor import Condor
from condor_ledger.admin.doctor.model import (
    IN_CONDOR_CONFIG,
    RECONFIG,
    Finding,
    Installation,
    Status,
    sentence,
    skipped,
)
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from condor_ledger.schedd.guard import Guard, literal
from condor_ledger.schedd.messages import Inspection, Settings

PROBE_ATTRIBUTE = "LedgerDoctorProbe"
_CHECKS = ("superuser", "user-record")
_SERVICE_ACCOUNT = "condor-ledger"
_BY_SETUP = " (`condor-ledger setup --allow-actions` writes it for you)"
_WAITING, _RUNNING = "(JobStatus == 1 || JobStatus == 5)", "JobStatus == 2"
_MAKE_USER_RECORD = (
    "job=$(condor_submit -terse executable=/bin/true initialdir=/ hold=true -queue 1 </dev/null)",
    'condor_rm "${job%% *}"',
)


class Probe(Struct, frozen=True):
    job: str  # in words
    accepted: bool


async def check_rights(client: ScheddClient, installation: Installation, condor: Condor) -> list[Finding]:
    if not (condor.can_write and condor.settings and condor.schedd):
        return skipped("It takes a schedd that accepts this account's calls.", *_CHECKS)
    leftovers: list[Finding] = []
    try:
        probe = await _probe(client, installation.account, leftovers)
    except ScheddUnavailable as error:
        return [*skipped(sentence(f"the trial edit broke off: {error}"), *_CHECKS), *leftovers]
    return [
        _superuser(installation, condor.settings, condor.schedd, probe),
        _user_record(installation, condor.settings, condor.schedd, probe),
        *leftovers,
    ]


async def _probe(client: ScheddClient, account: str, leftovers: list[Finding]) -> Probe | None:
    """Edits another user's job, reads the edit back and undoes it. None if there is no such job."""
    for status in (_WAITING, _RUNNING):
        found = await client.find_job(f"Owner =!= {literal(account)} && {status}")
        if found.job is None:
            continue
        guard, job_id = Guard(*found.job, {}), "{}.{}".format(*found.job)
        undo = (f"condor_qedit {job_id} {PROBE_ATTRIBUTE} undefined",)
        message = f"Job {job_id} may still have the attribute {PROBE_ATTRIBUTE}, which nothing reads."
        leftovers.append(Finding("probe", "warning", message, "Clear it:", undo))
        # A value that an earlier run left must not pass for this one's.
        edited = await client.edit(guard, {PROBE_ATTRIBUTE: os.urandom(8).hex()})
        undone = await client.edit(guard, {PROBE_ATTRIBUTE: None}) if edited.kept else None
        if undone is None or undone.kept or not undone.matched:
            leftovers.pop()
        if edited.matched:
            return Probe(f"{found.owner}'s job {job_id}", edited.kept)
    return None


def _runs_condor(settings: Settings) -> bool:
    """Root and the daemons' own account are superusers unlisted, and need no user record."""
    try:
        return os.geteuid() == 0 or Path(settings.values["SPOOL"]).stat().st_uid == os.geteuid()
    except (KeyError, OSError):
        return False


def _lists(values: dict[str, str], account: str) -> bool:
    entries = re.findall(r"[^\s,]+", values.get("QUEUE_SUPER_USERS", ""))
    return account in (entry.partition("@")[0] for entry in entries)


def _lacking(
    installation: Installation, check: str, what: str, fix: str, lines: tuple[str, ...] = ()
) -> Finding:
    needed = installation.needs_rights_for
    status: Status = "failure" if needed else "warning"
    effect = (
        f"so {needed} fails on other users' jobs"
        if needed
        else "which matters only once a rule enforces or publishing is on"
    )
    return Finding(check, status, f"{what}, {effect}.", fix, lines)


def _superuser(
    installation: Installation, settings: Settings, schedd: Inspection, probe: Probe | None
) -> Finding:
    account = installation.account
    in_files = _lists(settings.values, account)
    in_force = in_files if schedd.values is None else _lists(schedd.values, account)
    add_it = (f"QUEUE_SUPER_USERS = $(QUEUE_SUPER_USERS), {account}",)
    if in_force and not (in_files or _runs_condor(settings)):
        message = f"The running schedd has {account} in QUEUE_SUPER_USERS, but HTCondor's files no longer do."
        fix = "To keep the right past the next `condor_reconfig`, add this to HTCondor's configuration:"
        return Finding("superuser", "warning", message, fix, add_it)
    if probe and probe.accepted:
        message = f"{account} can act on others' jobs: an edit of {probe.job} was read back and undone."
        return Finding("superuser", "ok", message)
    if not (in_force or _runs_condor(settings)):
        if in_files:
            what = f"The schedd has not yet read that {account} is in QUEUE_SUPER_USERS"
            return _lacking(installation, "superuser", what, *RECONFIG)
        refused = f" and was refused an edit of {probe.job}" if probe else ""
        return _lacking(
            installation,
            "superuser",
            f"{account} is not in QUEUE_SUPER_USERS{refused}",
            f"A queue superuser can run any command as any user, so guard that account. "
            f"{IN_CONDOR_CONFIG}{_BY_SETUP if account == _SERVICE_ACCOUNT else ''}:",
            add_it,
        )
    if probe is None:
        message = f"{account} is a queue superuser by the configuration; no other user has a job to try."
        return Finding("superuser", "ok", message)
    if schedd.has_user_record is False and not _runs_condor(settings):
        return Finding("superuser", "ok", f"{account} is in QUEUE_SUPER_USERS.")
    return _lacking(
        installation,
        "superuser",
        f"{account} is a queue superuser by the configuration but was refused an edit of {probe.job}",
        "SchedLog says why. The account needs a user record, and the domain in QUEUE_SUPER_USERS must be "
        "the one that it maps to.",
    )


def _user_record(
    installation: Installation, settings: Settings, schedd: Inspection, probe: Probe | None
) -> Finding:
    account = installation.account
    if schedd.has_user_record:
        return Finding("user-record", "ok", f"The schedd has a user record for {account}.")
    if probe.accepted if probe else _runs_condor(settings):
        return Finding("user-record", "ok", f"{account} needs no user record in this schedd.")
    if schedd.has_user_record is None:
        message = sentence(f"the schedd's user records cannot be listed: {schedd.user_record_error}")
        if probe is None:
            return Finding("user-record", "skipped", message)
        fix = f"If `condor_qusers` does not list {account}, submit one held job as {account} and remove it:"
        return Finding("user-record", "warning", message, fix, _MAKE_USER_RECORD)
    refused = f" and refused an edit of {probe.job}" if probe else ""
    return _lacking(
        installation,
        "user-record",
        f"The schedd has no user record for {account}{refused}",
        f"As {account}, submit one held job and remove it:",
        _MAKE_USER_RECORD,
    )


def check_condor_now(installation: Installation) -> Finding:
    rules = [rule for rule in installation.rules if rule.kind.serves_another_job]
    if not rules:
        return Finding("condor-now", "skipped", "No rule uses make_room.")
    if program := shutil.which("condor_now"):
        return Finding("condor-now", "ok", f"make_room will call {program}.")
    rule = max(rules, key=lambda each: each.enforce)
    return Finding(
        "condor-now",
        "failure" if rule.enforce else "warning",
        f"Rule {rule.name!r} needs condor_now to enforce, and it is not on PATH.",
        "Add the directory that `condor_config_val BIN` prints to the daemon's PATH.",
    )
