"""The child's answers about HTCondor's set-up, most of them for `doctor`. They change nothing."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from condor_ledger.schedd import messages
from condor_ledger.schedd.guard import literal

_MAX_RELEASES = ("SCHEDD.SYSTEM_MAX_RELEASES", "SYSTEM_MAX_RELEASES")  # the first that is set counts


def read_settings(condor: Any, request: messages.ReadSettings) -> messages.Settings:
    transforms = re.findall(r"[^\s,]+", str(condor.param.get("JOB_TRANSFORM_NAMES") or ""))
    return messages.Settings(
        found=os.environ.get("CONDOR_CONFIG") != os.devnull,  # as the bindings set it if there is none
        bindings_version=_version(condor.version()),
        values=_values(lambda name: in_files(condor, name), request.names),
        transforms=_values(lambda name: condor.param.get(f"JOB_TRANSFORM_{name}"), tuple(transforms)),
    )


def in_files(condor: Any, name: str) -> object:
    """Only a look-up as that daemon also finds SCHEDD.SPOOL behind $(SPOOL), or an empty SCHEDD.HISTORY."""
    daemon, _, setting = name.rpartition(".")
    if not daemon:
        return condor.param.get(name)
    condor.set_subsystem(daemon, condor.SubsystemType[daemon.title()])
    try:
        return condor.param.get(setting)
    finally:
        condor.set_subsystem("TOOL", condor.SubsystemType.Tool)


def inspect_schedd(condor: Any, location: Any, request: messages.InspectSchedd) -> messages.Inspection:
    found = messages.Inspection(location["Name"], _version(location["CondorVersion"]))
    with suppress(Exception):  # a schedd need not tell its configuration
        found.values = _running_values(condor, location, request.names)
    try:
        # Of all calls, this one says why authentication failed.
        records = condor.Schedd(location).queryUserAds(f"Owner =?= {literal(request.account)}")
        found.has_user_record = any(record.get("Owner") == request.account for record in records)
    except Exception as error:
        found.user_record_error = " ".join(str(error).split())
    return found


def read_release_limit(condor: Any, classad: Any, location: Any) -> messages.ReleaseLimit:
    """Asked each time, so that a condor_reconfig counts at once."""
    try:
        values = _running_values(condor, location, _MAX_RELEASES)
    except Exception:  # a schedd need not tell its configuration
        condor.reload_config()
        values = _values(condor.param.get, _MAX_RELEASES)
    most = classad.ExprTree(f"int({next(iter(values.values()), -1)})").eval()
    return messages.ReleaseLimit(most if type(most) is int and most >= 0 else None)


def find_job(schedd: Any, request: messages.FindJob) -> messages.FoundJob:
    for ad in schedd.query(request.constraint, ["ClusterId", "ProcId", "Owner"], limit=1):
        return messages.FoundJob((ad["ClusterId"], ad["ProcId"]), str(ad.get("Owner")))
    return messages.FoundJob(None, None)


def _running_values(condor: Any, location: Any, names: tuple[str, ...]) -> dict[str, str]:
    remote = condor.RemoteParam(location)
    keys = {key.upper(): key for key in remote}
    return _values(lambda name: remote[keys[name]] if name in keys else None, names)


def _values(look_up: Callable[[str], object], names: tuple[str, ...]) -> dict[str, str]:
    return {name: str(value) for name in names if (value := look_up(name)) not in (None, "")}


def _version(banner: str) -> str:
    return found[0] if (found := re.search(r"\d+\.\d+\.\d+", banner)) else banner
