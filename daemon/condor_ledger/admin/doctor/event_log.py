"""Whether there is a log to follow, and whether this account can read it."""

import os
import shlex
from pathlib import Path

from condor_ledger.admin.doctor.condor import Condor
from condor_ledger.admin.doctor.findings import IN_CONDOR_CONFIG, Finding, Status, sentence
from condor_ledger.admin.doctor.subject import Subject
from condor_ledger.errors import LedgerError
from condor_ledger.reports.wording import count
from condor_ledger.tail.discovery import check_sources
from condor_ledger.tail.model import Source

OR_SETUP = "`condor-ledger setup` writes it for you"


def check_event_log(subject: Subject, condor: Condor) -> Finding:
    only_source = not (subject.config and subject.config.source)
    status: Status = "failure" if only_source else "warning"
    if condor.settings is None:
        message = "Without HTCondor's configuration there is no EVENT_LOG"
        if not only_source or subject.config is None:
            return Finding("event-log", "skipped", f"{message}.")
        fix = "Set CONDOR_CONFIG to a working configuration, or name a log in the ledger's own:"
        lines = ("[[source]]", 'path = "/var/log/condor/EventLog"')
        return Finding("event-log", "failure", f"{message}, and no [[source]] names a log.", fix, lines)
    path = condor.settings.values.get("EVENT_LOG")
    if path is None:
        effect = "the daemon has nothing to follow" if only_source else "jobs with no `log` go unseen"
        fix = f"{IN_CONDOR_CONFIG} ({OR_SETUP}):"
        return Finding(
            "event-log", status, f"EVENT_LOG is not set, so {effect}.", fix, ("EVENT_LOG = $(LOG)/EventLog",)
        )
    if condor.schedd and condor.schedd.values is not None and "EVENT_LOG" not in condor.schedd.values:
        message = "EVENT_LOG is set, but the running schedd has not read that yet."
        return Finding("event-log", status, message, "As root, run:", ("condor_reconfig",))
    if problem := _problem(path):
        return Finding("event-log", status, problem, *_how_to_open(path, subject.account))
    if os.access(path, os.F_OK):
        return Finding("event-log", "ok", f"{subject.account} can read EVENT_LOG, {path}.")
    if os.access(Path(path).parent, os.F_OK):
        return Finding("event-log", "ok", f"EVENT_LOG is {path}, which the first job will create.")
    fix = "Create the directory for HTCondor's account, or point EVENT_LOG into $(LOG)."
    return Finding("event-log", status, f"The directory of EVENT_LOG, {path}, does not exist.", fix)


def check_configured_sources(subject: Subject) -> list[Finding]:
    paths = [source.path for source in subject.config.source] if subject.config else []
    findings = []
    for path in paths:
        if problem := _problem(path):
            findings.append(Finding("sources", "failure", problem, *_how_to_open(path, subject.account)))
        elif problem := _problem(path, must_exist=True):
            fix = "Check its `path`; the daemon waits for it to appear."
            findings.append(Finding("sources", "warning", problem, fix))
    if paths and not findings:
        message = f"{subject.account} can read the {count(len(paths), 'configured source')}."
        return [Finding("sources", "ok", message)]
    return findings


def _problem(path: str, must_exist: bool = False) -> str | None:
    try:
        check_sources([Source(path)], must_exist=must_exist)
    except LedgerError as error:
        return sentence(error)
    return None


def _how_to_open(path: str, account: str) -> tuple[str, tuple[str, ...]]:
    log = Path(path)
    for directory in reversed(log.parents):
        if not os.access(directory, os.X_OK):
            command = f"setfacl -m u:{account.removeprefix('uid ')}:rx {shlex.quote(str(directory))}"
            return f"As root, let {account} into the directory:", (command,)
    if os.access(log, os.R_OK):
        return "Correct the path, so that it names an event log.", ()
    command = f"setfacl -m u:{account.removeprefix('uid ')}:{'rx' if log.is_dir() else 'r'}"
    return f"As root, let {account} read it:", (f"{command} {shlex.quote(path)}",)
