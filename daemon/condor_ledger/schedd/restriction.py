"""The child's part of a quarantine: giving the schedd an expression for START_VANILLA_UNIVERSE."""

import time
from typing import Any

from condor_ledger.schedd import messages
from condor_ledger.schedd.inspection import in_schedd

_SETTING = "LEDGER_QUARANTINE"
_HOW = "run `condor-ledger setup --allow-quarantine`, and then `condor_restart -fast -schedd`"
_POLL_SECONDS = 0.05
_RECONFIG_SECONDS = 10


def restrict(condor: Any, location: Any, expression: str | None) -> messages.Restricted:
    """A schedd that has it already is not disturbed."""

    def present() -> str:
        return str(in_schedd(condor, location)(_SETTING) or "")

    if expression is None:
        return messages.Restricted(_set(condor, location, present()))
    if present() != expression:
        if refusal := _set(condor, location, expression):
            return messages.Restricted(refusal)
        condor.send_command(location, condor.DaemonCommand.Reconfig)
        deadline = time.monotonic() + _RECONFIG_SECONDS
        while present() != expression:
            if time.monotonic() > deadline:
                return messages.Restricted("the schedd has not read its configuration again")
            time.sleep(_POLL_SECONDS)
    if expression not in str(in_schedd(condor, location)("START_VANILLA_UNIVERSE") or ""):
        return messages.Restricted(f"the schedd's START_VANILLA_UNIVERSE does not use {_SETTING}; {_HOW}")
    return messages.Restricted()


def _set(condor: Any, location: Any, expression: str) -> str | None:
    """It takes effect at the next reconfiguration. Returns why it was refused."""
    remote = condor.RemoteParam(location)
    # The schedd asks nobody who they are for this command, and then refuses them as anonymous.
    condor.param["SEC_CLIENT_AUTHENTICATION"] = "REQUIRED"
    try:
        remote[_SETTING] = expression
    except condor.HTCondorException:
        return f"the schedd does not let this account set {_SETTING}; {_HOW}"
    return None
