"""Whether owners can change what enforcing rules go by: their jobs' logs, and their jobs' attributes."""

import re

from condor_ledger.admin.doctor.attributes import Need, carriers, distinct, names_in
from condor_ledger.admin.doctor.condor import PROTECTING_SETTINGS, Condor
from condor_ledger.admin.doctor.findings import IN_CONDOR_CONFIG, Finding, listed
from condor_ledger.admin.doctor.subject import Subject
from condor_ledger.rules.logged import is_checked_by_log
from condor_ledger.tail.discovery import relies_on_untrusted_logs
from condor_ledger.tail.model import Source
from condor_ledger.tail.trust import FOLLOW_EVENT_LOG, WITHOUT_TRUSTED_LOG, Trust

# The schedd's own word on a start, which `setup --allow-actions` protects.
START_ATTRIBUTES = (
    "QDate",
    "GlobalJobId",
    "JobUniverse",
    "JobStartDate",
    "JobCurrentStartDate",
    "ShadowBday",
    "NumShadowStarts",
    "RemoteHost",
)
# HTCondor writes these with the owner's rights, from the shadow or on condor_hold, so protecting one breaks
# the job. The pattern errs on the side of naming too many.
_WRITTEN_AS_OWNER = re.compile(
    r"num.*|cumulative.*|committed.*|last.*|total.*|transfer.*|remote.*|block.*|bytes.*|network.*|exit.*"
    r"|onexit.*|vacate.*|activation.*|jobcurrent.*|joblast.*|.*reason|.*usage|.*setsize(_raw)?|imagesize"
    r"|checkpointnumber|iowait|scratchdirfilecount"
)
_NO_RULE = "No rule enforces."


def check_trusted_log(subject: Subject, condor: Condor) -> Finding:
    if subject.config is None or not any(rule.enforce for rule in subject.rules):
        return Finding("trusted-log", "skipped", _NO_RULE)
    trust = Trust(condor.settings.values.get("EVENT_LOG") if condor.settings else None)
    sources = [Source(each.path, trusted=each.trusted) for each in subject.config.source]
    if relies_on_untrusted_logs(sources, trust, discovers=subject.config.queue.discover_logs):
        return Finding("trusted-log", "warning", WITHOUT_TRUSTED_LOG, FOLLOW_EVENT_LOG)
    return Finding("trusted-log", "ok", "Rules have a trusted log to go by.")


def check_editable(subject: Subject, condor: Condor) -> Finding:
    rules = [rule for rule in subject.rules if rule.enforce]
    if not rules:
        return Finding("editable-attributes", "skipped", _NO_RULE)
    if condor.settings is None:
        return Finding("editable-attributes", "skipped", "HTCondor's configuration is not at hand.")
    values = (condor.schedd and condor.schedd.values) or condor.settings.values
    fixed = {"owner"}.union(*(names_in(values.get(setting, "")) for setting in PROTECTING_SETTINGS))
    read = [Need(name, f"rule {rule.name!r}") for rule in rules for name in rule.attributes]
    needs = distinct(n for n in [*read, *carriers(subject, rules, values)] if n.name.lower() not in fixed)
    of_starts = [name for name in START_ATTRIBUTES if name.lower() not in fixed]
    unchecked = [need for need in needs if not is_checked_by_log(need.name)]
    checked = [need for need in needs if is_checked_by_log(need.name)]
    said = []
    if unchecked:
        said.append(f"Owners can edit {listed(map(str, unchecked))}, and so escape the rule.")
    if checked or of_starts:
        names = distinct([*checked, *(Need(name, "") for name in of_starts)])
        said.append(
            f"Owners can edit {listed(str(need) if need.by else need.name for need in names)}, "
            "which matters only for time that no trusted log covers."
        )
    if not said:
        return Finding("editable-attributes", "ok", "Owners can edit nothing that an enforcing rule reads.")
    beyond = [need.name for need in unchecked if _WRITTEN_AS_OWNER.fullmatch(need.name.lower())]
    to_protect = [*(need.name for need in unchecked if need.name not in beyond), *of_starts]
    fixes = []
    if beyond:
        fixes.append(
            f"Do not protect {listed(beyond, 'or')}, which HTCondor writes with the owner's rights; "
            "use a clock or one of the ledger's facts where you can."
        )
    if to_protect:
        fixes.append(
            f"Owners still choose a value at submission, unless a transform does. {IN_CONDOR_CONFIG}:"
        )
    return Finding(
        "editable-attributes",
        "warning" if fixes else "ok",
        " ".join(said),
        " ".join(fixes) or None,
        (f"PROTECTED_JOB_ATTRS = $(PROTECTED_JOB_ATTRS) {' '.join(to_protect)}",) if to_protect else (),
    )
