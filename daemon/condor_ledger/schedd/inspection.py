"""The child's answers about HTCondor's set-up, most of them for `doctor`. They change nothing."""

import os
import re
import subprocess
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from tempfile import NamedTemporaryFile
from typing import Any

from condor_ledger.schedd import messages
from condor_ledger.schedd.guard import literal

_MAX_RELEASES = "SYSTEM_MAX_RELEASES"
_UNSET = "Not defined"  # the schedd's answer for a setting that it knows, and that is empty
_NUMBER_OR_FLAG = re.compile(r"[-+*/() \d]+|true|false", re.IGNORECASE)


def read_settings(condor: Any, classad: Any, request: messages.ReadSettings) -> messages.Settings:
    look_up = partial(in_files, condor)
    return messages.Settings(
        found=os.environ.get("CONDOR_CONFIG") != os.devnull,  # as the bindings set it if there is none
        bindings_version=_version(condor.version()),
        values=_plain(classad, _values(look_up, request.names)),
        transforms=_transforms(lambda name: look_up(f"SCHEDD.{name}")),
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


def inspect_schedd(
    condor: Any, classad: Any, location: Any, request: messages.InspectSchedd
) -> messages.Inspection:
    found = messages.Inspection(location["Name"], _version(location["CondorVersion"]))
    with suppress(Exception):  # a schedd need not tell its configuration
        look_up = in_schedd(condor, location)
        found.transforms = _transforms(look_up)
        found.values = _plain(classad, _values(look_up, request.names))
    schedd, is_own = condor.Schedd(location), f"Owner =?= {literal(request.account)}"
    found.authentication_error = _authentication_error(condor, schedd)
    try:
        if hasattr(schedd, "queryUserAds"):
            owners = [record.get("Owner") for record in schedd.queryUserAds(is_own)]
        else:  # bindings 24.0
            listing = ["condor_qusers", "-constraint", is_own, "-af", "Owner"]
            owners = subprocess.run(listing, capture_output=True, text=True, check=True).stdout.split()
        found.has_user_record = request.account in owners
    except Exception as error:
        found.user_record_error = " ".join(str(error).split())
    return found


def _authentication_error(condor: Any, schedd: Any) -> str:
    """The bindings raise the same error whatever the cause, and tell that only to their log."""
    with NamedTemporaryFile("r", errors="replace") as log:
        condor.param["TOOL_LOG"], condor.param["TOOL_DEBUG"] = log.name, "D_SECURITY"
        condor.enable_log()
        with suppress(condor.HTCondorException):
            schedd.act(condor.JobAction.Release, "false")
        condor.param["TOOL_LOG"] = os.devnull
        condor.enable_log()
        return "".join(re.findall(r"AUTHENTICATE:1003:.*|no auth method", log.read())[-1:])


def read_release_limit(condor: Any, classad: Any, location: Any) -> messages.ReleaseLimit:
    """Asked each time, so that a condor_reconfig counts at once."""
    try:
        values = _values(in_schedd(condor, location), (_MAX_RELEASES,))
    except Exception:  # a schedd need not tell its configuration
        condor.reload_config()
        values = _values(partial(in_files, condor), (f"SCHEDD.{_MAX_RELEASES}",))
    most = classad.ExprTree(f"int({next(iter(values.values()), -1)})").eval()
    return messages.ReleaseLimit(most if type(most) is int and most >= 0 else None)


def find_job(schedd: Any, request: messages.FindJob) -> messages.FoundJob:
    for ad in schedd.query(request.constraint, ["ClusterId", "ProcId", "Owner"], limit=1):
        return messages.FoundJob((ad["ClusterId"], ad["ProcId"]), str(ad.get("Owner")))
    return messages.FoundJob(None, None)


def in_schedd(condor: Any, location: Any) -> Callable[[str], object]:
    remote = condor.RemoteParam(location)
    keys = {key.upper(): key for key in remote}

    def look_up(name: str) -> object:
        key = keys.get(f"SCHEDD.{name.upper()}") or keys.get(name.upper())
        return None if key is None or remote[key] == _UNSET else remote[key]

    return look_up


def _transforms(look_up: Callable[[str], object]) -> dict[str, str]:
    names = re.findall(r"[^\s,]+", str(look_up("JOB_TRANSFORM_NAMES") or ""))
    return _values(lambda name: look_up(f"JOB_TRANSFORM_{name}"), tuple(names))


def _plain(classad: Any, values: dict[str, str]) -> dict[str, str]:
    """Works out 20 * 1024 and the like. The bindings do so only for some settings, the schedd for none."""
    plain = dict(values)
    for name, text in values.items():
        if _NUMBER_OR_FLAG.fullmatch(text):
            with suppress(Exception):
                if type(value := classad.ExprTree(text).eval()) in (int, bool):
                    plain[name] = str(value).lower()
    return plain


def _values(look_up: Callable[[str], object], names: tuple[str, ...]) -> dict[str, str]:
    return {name: str(value) for name in names if (value := look_up(name)) not in (None, "")}


def _version(banner: str) -> str:
    return found[0] if (found := re.search(r"\d+\.\d+\.\d+", banner)) else banner
