"""Whether the schedd would take a quarantine from this account."""

from condor_ledger.admin.doctor.condor import Condor
from condor_ledger.admin.doctor.model import Finding, Installation, Status, sentence
from condor_ledger.schedd.client import ScheddClient, ScheddUnavailable

_FIX = ("condor-ledger setup --allow-quarantine", "condor_restart -fast -schedd")


async def check_quarantine(client: ScheddClient, installation: Installation, condor: Condor) -> Finding:
    settings = installation.config and installation.config.quarantine
    if not (settings and settings.restrict_schedd):
        return Finding("quarantine", "skipped", "No quarantine is configured that needs the schedd.")
    if not condor.can_query:
        return Finding("quarantine", "skipped", "It takes a schedd that answers.")
    try:
        refused = (await client.restrict(None)).problem
    except ScheddUnavailable as error:
        return Finding("quarantine", "skipped", sentence(f"the trial broke off: {error}"))
    if not refused:
        return Finding("quarantine", "ok", f"The schedd lets {installation.account} close hosts.")
    status: Status = "failure" if settings.enforce else "warning"
    message = f"The schedd does not let {installation.account} close hosts."
    return Finding("quarantine", status, message, "As root, run:", _FIX)
