"""Reaching HTCondor: its configuration, its schedd, and whether the bindings suit that schedd."""

import re
import shlex
import sys

from msgspec import Struct
from msgspec.structs import replace

from condor_ledger.admin.doctor.model import Finding, Installation, Status, sentence
from condor_ledger.schedd.client import CallFailed, ScheddClient, ScheddUnavailable
from condor_ledger.schedd.guard import Guard
from condor_ledger.schedd.messages import Inspection, Settings

PROTECTING_SETTINGS = tuple(
    f"{prefix}{kind}_JOB_ATTRS" for prefix in ("", "SYSTEM_") for kind in ("PROTECTED", "IMMUTABLE", "SECURE")
)
SETTINGS = (
    *PROTECTING_SETTINGS,
    "ENABLE_HISTORY_ROTATION",
    "EVENT_LOG",
    "EVENT_LOG_FORMAT_OPTIONS",
    "EVENT_LOG_JOB_AD_INFORMATION_ATTRS",
    "EVENT_LOG_MAX_ROTATIONS",
    "EVENT_LOG_MAX_SIZE",
    "HISTORY",
    "HISTORY_HELPER_MAX_CONCURRENCY",
    "JOB_EPOCH_HISTORY",
    "MAX_EPOCH_HISTORY_LOG",
    "MAX_EPOCH_HISTORY_ROTATIONS",
    "MAX_EVENT_LOG",
    "MAX_HISTORY_LOG",
    "MAX_HISTORY_ROTATIONS",
    "QUEUE_SUPER_USERS",
    "ROTATE_HISTORY_DAILY",
    "SPOOL",
    "SYSTEM_JOB_MACHINE_ATTRS",
)
_BINDINGS_SKIPPED = Finding("bindings", "skipped", "There is no schedd to try them on.")
_NO_SUCH_JOB = Guard(-1, -1, {})
_CHANNEL_BINDING_REFUSED = "match server's network address"
# Most versions have no wheel. This one authenticates to schedds from 23.9 to 25, and later ones of its
# series refuse a 23 schedd.
_FOR_OLDER_SCHEDDS = "24.0.20"


class Condor(Struct):
    """As far as the examination got."""

    settings: Settings | None = None  # as the schedd would find them in the files
    event_log: str | None = None  # as the daemon finds it, which SCHEDD.EVENT_LOG does not change
    schedd: Inspection | None = None
    can_query: bool = False
    can_write: bool = False

    @property
    def running(self) -> Settings | None:
        """The settings that the schedd runs with, if it tells them."""
        if self.settings is None or self.schedd is None or self.schedd.values is None:
            return None
        return replace(self.settings, values=self.schedd.values, transforms=self.schedd.transforms)


async def reach_condor(client: ScheddClient, installation: Installation) -> tuple[Condor, list[Finding]]:
    condor = Condor()
    try:
        settings = await _schedds_settings(client)
        condor.event_log = (await client.configuration()).event_log
    except ScheddUnavailable as error:
        message = sentence(f"HTCondor's configuration cannot be read: {_cause(error)}")
        fix = "Correct it until `condor_config_val EVENT_LOG` runs, and check that htcondor is installed."
        return condor, [Finding("schedd", "failure", message, fix), _BINDINGS_SKIPPED]
    if not settings.found:
        message = "HTCondor is not set up on this host, so there is no schedd to ask."
        if installation.needs_rights_for is None:
            return condor, [Finding("schedd", "skipped", message), _BINDINGS_SKIPPED]
        needy = installation.needs_rights_for
        fix = f"Run the ledger on the submit host, or set CONDOR_CONFIG: {needy} needs it."
        return condor, [Finding("schedd", "failure", message, fix), _BINDINGS_SKIPPED]
    condor.settings = settings
    try:
        condor.schedd = schedd = await client.inspect(SETTINGS, installation.account)
        await client.find_job("true")
    except ScheddUnavailable as error:
        refused = condor.schedd and _authentication_failure(installation, settings, condor.schedd, "failure")
        return condor, [_unreachable(installation, error), refused or _BINDINGS_SKIPPED]
    condor.can_query = True
    answers = Finding("schedd", "ok", f"{schedd.name} answers, and runs HTCondor {schedd.version}.")
    try:
        await client.act("Release", _NO_SUCH_JOB, "condor-ledger doctor", 0)  # unlike a query, authenticates
    except ScheddUnavailable as error:
        status: Status = "failure" if installation.needs_rights_for else "warning"
        refused = _authentication_failure(installation, settings, schedd, status)
        return condor, [answers, refused or _not_authorized(installation, error, status)]
    condor.can_write = True
    message = f"Bindings {settings.bindings_version} authenticate to the schedd, which is {schedd.version}."
    return condor, [answers, Finding("bindings", "ok", message)]


async def _schedds_settings(client: ScheddClient) -> Settings:
    found = await client.settings(tuple(f"SCHEDD.{name}" for name in SETTINGS))
    return replace(found, values={name.removeprefix("SCHEDD."): text for name, text in found.values.items()})


def _cause(error: ScheddUnavailable) -> str:
    return error.reason if isinstance(error, CallFailed) else str(error)


def _unreachable(installation: Installation, error: ScheddUnavailable) -> Finding:
    needed = (
        installation.needs_rights_for or installation.config is None or installation.config.queue.reconcile
    )
    return Finding(
        "schedd",
        "failure" if needed else "warning",
        sentence(f"the queue cannot be read: {_cause(error)}"),
        f"Start or restart the schedd until `condor_q` answers {installation.account}; "
        "its SchedLog says why not.",
    )


def _authentication_failure(
    installation: Installation, settings: Settings, schedd: Inspection, status: Status
) -> Finding | None:
    error, ours = schedd.authentication_error, settings.bindings_version
    if _CHANNEL_BINDING_REFUSED in error and ours != schedd.version:
        return Finding(
            "bindings",
            status,
            f"Bindings {ours} cannot authenticate to the schedd, which is {schedd.version}, "
            "so no job can be acted on or edited.",
            "Install condor-ledger from its package or with packaging/install, which bring bindings that "
            "older schedds accept, and restart the daemon. In an environment of your own:",
            (f"{shlex.quote(sys.executable)} -m pip install htcondor=={_FOR_OLDER_SCHEDDS}",),
        )
    if not error:
        return None
    reason = re.sub(r"^\w+:\d+:", "", error.rpartition("|")[2])
    return Finding(
        "bindings",
        status,
        sentence(f"bindings {ours} cannot authenticate {installation.account} to {schedd.version}: {reason}"),
        "FS authentication needs an account that the schedd knows by name, and the schedd's /tmp "
        "(no PrivateTmp). If both hold, install bindings that match the schedd.",
    )


def _not_authorized(installation: Installation, error: ScheddUnavailable, status: Status) -> Finding:
    return Finding(
        "bindings",
        status,
        sentence(f"the schedd takes no changes from {installation.account}: {_cause(error)}"),
        f"If SchedLog says PERMISSION DENIED, add {installation.account} to ALLOW_WRITE and run "
        "`condor_reconfig`.",
    )
