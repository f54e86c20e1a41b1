"""Whether the attributes that rules and reports need reach the ledger, and whether owners can edit them."""

import re
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct

from condor_ledger.admin.doctor.condor import PROTECTING_SETTINGS, Condor
from condor_ledger.admin.doctor.model import IN_CONDOR_CONFIG, OR_SETUP, Finding, Installation, sentence
from condor_ledger.admin.doctor.settings import judge
from condor_ledger.events.model import ATTRIBUTE_NAME, Attributes, Event, Execute, JobAdInformation
from condor_ledger.rules.facts import is_fetched_from_queue
from condor_ledger.rules.logged_attributes import is_checked_by_log
from condor_ledger.rules.rule import Rule
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable
from condor_ledger.schedd.messages import Settings
from condor_ledger.tail.discovery import relies_on_untrusted_logs
from condor_ledger.tail.trust import FOLLOW_EVENT_LOG, WITHOUT_TRUSTED_LOG, Trust
from condor_ledger.text import counted, listed

_IN_028 = ("Owner", "GlobalJobId", "PublicClaimId")
_028_SETTING = "EVENT_LOG_JOB_AD_INFORMATION_ATTRS"
_KNOWN_FROM_THE_SLOT = ("machine", "name")
_IN_SETUP = ("kflops", "mips", "minruntimehours")
_NOTES = {"submiteventnotes", "submiteventusernotes"}
_RECENT_STARTS = 200


class Need(Struct, frozen=True):
    name: str
    by: str

    def __str__(self) -> str:
        return f"{self.name} (for {self.by})"


def check_028(settings: Settings) -> Finding:
    missing = [
        name for name in _IN_028 if name.lower() not in names_in(settings.values.get(_028_SETTING, ""))
    ]
    if not missing:
        return Finding("028-attributes", "ok", f"028 events are set to carry {listed(_IN_028)}.")
    effects = ["jobs that leave before they are fetched lack them"] if {*missing} - {"PublicClaimId"} else []
    effects += ["`report claims` sees no claim reuse"] if "PublicClaimId" in missing else []
    return Finding(
        "028-attributes",
        "warning",
        f"028 events do not carry {listed(missing, 'or')}, so {', and '.join(effects)}.",
        f"{IN_CONDOR_CONFIG} ({OR_SETUP}):",
        (f"{_028_SETTING} = $({_028_SETTING}) {' '.join(missing)}",),
    )


def check_transform(installation: Installation, settings: Settings) -> Finding:
    for_report = Need("MinRunTimeHours", "`report preemption`")
    needs = distinct([*_machine_needs(installation, installation.rules), for_report])
    missing = [need for need in needs if not _is_asked_for(need.name, settings)]
    if not missing:
        names = listed(need.name for need in needs)
        return Finding("transform", "ok", f"The schedd is set to log the machine's {names} for each start.")
    by_setup = f" ({OR_SETUP})" if all(need.name.lower() in _IN_SETUP for need in missing) else ""
    return Finding(
        "transform",
        "warning",
        f"No transform puts the machine's {listed(map(str, missing), 'or')} into 001 events.",
        f"{IN_CONDOR_CONFIG}{by_setup}; it applies to jobs submitted afterwards:",
        tuple(line for need in missing for line in _transform(need.name)),
    )


def check_notes(settings: Settings) -> Finding:
    if {"json", "xml"} & names_in(settings.values.get("EVENT_LOG_FORMAT_OPTIONS", "")):
        return Finding("notes", "ok", "The format of EVENT_LOG escapes what owners write.")
    if any(names_in(transform) >= _NOTES for transform in settings.transforms.values()):
        return Finding("notes", "ok", "A transform keeps a job's notes from passing for events.")
    return Finding(
        "notes",
        "warning",
        "A job's notes can hold line breaks, and so put false events about any job into EVENT_LOG.",
        "Write the transform that prevents it, and reload HTCondor:",
        ("condor-ledger setup", "systemctl reload condor"),
    )


def _is_asked_for(name: str, settings: Settings) -> bool:
    name, values = name.lower(), settings.values
    by_transform = any(
        {"userlogexecuteeventattrs", name} <= names_in(t) for t in settings.transforms.values()
    )
    return by_transform or (
        name in names_in(values.get("SYSTEM_JOB_MACHINE_ATTRS", ""))
        and f"machineattr{name}0" in names_in(values.get(_028_SETTING, ""))
    )


def _transform(name: str) -> list[str]:
    return [
        f"JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) Ledger{name}",
        f"JOB_TRANSFORM_Ledger{name} @=end",
        f'  EVALSET UserLogExecuteEventAttrs join(",", UserLogExecuteEventAttrs, "{name}")',
        "@end",
    ]


def check_machine_attributes(installation: Installation, recent: Sequence[Event]) -> Finding:
    needs = _machine_needs(installation, installation.rules)
    starts = _machine_attributes_by_start(recent)[-_RECENT_STARTS:]
    if not needs:
        return Finding("machine-attributes", "skipped", "Neither a rule nor [work] needs one.")
    if not starts:
        return Finding("machine-attributes", "skipped", "The event log shows no recent start to look at.")
    last = f"the last {counted(len(starts), 'start')}"
    lacking = [
        f"{need} is missing from {missed:,}"
        for need in needs
        if (missed := sum(need.name.lower() not in start for start in starts))
    ]
    if not lacking:
        names = listed(need.name for need in needs)
        return Finding("machine-attributes", "ok", f"The log has {names} for {last}.")
    return Finding(
        "machine-attributes",
        "warning",
        f"{listed(lacking)} of {last}.",
        "Jobs submitted before the transform lack it. If new ones do too, check that each execute host "
        "runs HTCondor 10.5 or newer and advertises it:",
        (f"condor_status -af Machine {' '.join(need.name for need in needs)}",),
    )


def _machine_attributes_by_start(events: Sequence[Event]) -> list[set[str]]:
    starts: list[set[str]] = []
    latest: dict[tuple[int, int], set[str]] = {}
    for event in events:
        job = event.cluster, event.proc
        if isinstance(event, Execute) and event.slot:  # local, scheduler and grid jobs have no machine
            starts.append(_defined(event.machine))
            latest[job] = starts[-1]
        elif isinstance(event, JobAdInformation) and job in latest:
            matches = (re.fullmatch(r"machineattr(.+)0", name) for name in _defined(event.attributes))
            latest[job].update(match[1] for match in matches if match)
    return starts


async def check_job_attributes(
    client: ScheddClient | None,
    installation: Installation,
    recent: Sequence[Event],
    recorded: set[str] | None,
) -> Finding:
    """`recorded` has the attributes of the database's newest jobs, and is None if there are none."""
    needs = _job_needs(installation)
    if not needs:
        return Finding("job-attributes", "skipped", "No rule or setting names one.")
    seen = set(recorded or ())
    for event in recent:
        if isinstance(event, JobAdInformation):
            seen |= _defined(event.attributes)
    on_machines = set[str]().union(*_machine_attributes_by_start(recent))
    bare = {
        name.lower() for rule in installation.rules for each in rule.expressions for name in each.bare_names
    }
    missing = [need for need in needs if need.name.lower() not in seen | (bare & on_machines)]
    try:
        if missing and client and (await client.find_job("true")).job:
            missing = [n for n in missing if not (await client.find_job(f"{n.name} =!= undefined")).job]
        elif missing and recorded is None:
            return Finding("job-attributes", "skipped", "There is no queued or recorded job to look at.")
    except ScheddUnavailable as error:
        return Finding("job-attributes", "skipped", sentence(error))
    if not missing:
        return Finding("job-attributes", "ok", f"Recent jobs have {listed(need.name for need in needs)}.")
    return Finding(
        "job-attributes",
        "warning",
        f"No queued or recent job has {listed(map(str, missing), 'or')}.",
        f"Check the spelling, or set it in submit files (`MY.{missing[0].name} = ...`) or in a transform; "
        "`condor-ledger rules check` shows what a rule makes of its absence.",
    )


def carriers(installation: Installation, rules: Sequence[Rule], values: Mapping[str, str]) -> list[Need]:
    """The job attributes through which these rules' machine attributes reach the log."""
    in_028 = names_in(values.get(_028_SETTING, ""))
    return [
        Need(name, need.by)
        for need in _machine_needs(installation, rules)
        for name in ("UserLogExecuteEventAttrs", f"MachineAttr{need.name}0")
        if not name.startswith("MachineAttr") or name.lower() in in_028
    ]


def _machine_needs(installation: Installation, rules: Sequence[Rule]) -> list[Need]:
    work = installation.config.work if installation.config else None
    needs = [Need(work.speed, "[work]")] if work else []
    for rule in rules:
        names = (name for expression in rule.expressions for name in expression.target_names)
        needs += [Need(n, f"rule {rule.name!r}") for n in names if n.lower() not in _KNOWN_FROM_THE_SLOT]
    return distinct(needs)


def _job_needs(installation: Installation) -> list[Need]:
    needs = [
        Need(name, f"rule {rule.name!r}") for rule in installation.rules for name in rule.named_attributes
    ]
    if installation.config:
        needs += [Need(name, "`attributes`") for name in installation.config.attributes]
        needs += [Need(name, "metrics.labels") for name in installation.config.metrics.labels]
    on_every_job = ("owner", "globaljobid", "jobuniverse")
    return distinct(n for n in needs if is_fetched_from_queue(n.name) and n.name.lower() not in on_every_job)


def distinct(needs: Iterable[Need]) -> list[Need]:
    first: dict[str, Need] = {}
    for need in needs:
        first.setdefault(need.name.lower(), need)
    return list(first.values())


def names_in(text: str) -> set[str]:
    return set(ATTRIBUTE_NAME.findall(text.lower()))


def _defined(attributes: Attributes | None) -> set[str]:
    return {name.lower() for name, value in (attributes or {}).items() if value is not None}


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


def check_trusted_log(installation: Installation, condor: Condor) -> Finding:
    config = installation.config
    if config is None or not any(rule.enforce for rule in installation.rules):
        return Finding("trusted-log", "skipped", _NO_RULE)
    if not (config.source or condor.event_log):
        message = "With no EVENT_LOG, rules count only the time that the queue and the history show."
        return Finding("trusted-log", "warning", message, "Set EVENT_LOG, as `event-log` says.")
    trust = Trust(condor.event_log)
    if relies_on_untrusted_logs(config.source, trust, discovers=config.queue.discover_logs):
        return Finding("trusted-log", "warning", WITHOUT_TRUSTED_LOG, FOLLOW_EVENT_LOG)
    return Finding("trusted-log", "ok", "Rules have a trusted log to go by.")


def check_editable(installation: Installation, condor: Condor) -> Finding:
    rules = [rule for rule in installation.rules if rule.enforce]
    if not rules:
        return Finding("editable-attributes", "skipped", _NO_RULE)
    if condor.settings is None:
        return Finding("editable-attributes", "skipped", "HTCondor's configuration is not at hand.")
    return judge(condor, lambda settings: _check_editable(installation, rules, settings.values))


def _check_editable(installation: Installation, rules: Sequence[Rule], values: Mapping[str, str]) -> Finding:
    fixed = {"owner"}.union(*(names_in(values.get(setting, "")) for setting in PROTECTING_SETTINGS))
    read = [Need(name, f"rule {rule.name!r}") for rule in rules for name in rule.named_attributes]
    needs = distinct(
        n for n in [*read, *carriers(installation, rules, values)] if n.name.lower() not in fixed
    )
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
