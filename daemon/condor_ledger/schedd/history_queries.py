"""The child's answers about the schedd's history, which comes newest first."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from condor_ledger.events.history_ads import history_ad, wanted_attributes
from condor_ledger.events.literals import read_expression
from condor_ledger.events.model import AdKind, HistoryAd
from condor_ledger.schedd import messages
from condor_ledger.schedd.inspection import in_files

# A projection takes no pattern for MachineAttr...0. The schedd's own list is added to these.
_USUAL_MACHINE_ATTRIBUTES = ("KFlops", "Mips", "MinRunTimeHours")
_HAS_NONE = re.compile("undefined in remote configuration|history has been disabled")


def read_history(condor: Any, location: Any, request: messages.ReadHistory) -> messages.HistoryAds:
    schedd, projection = condor.Schedd(location), _projection(condor, request.named)
    query = schedd.jobEpochHistory if request.kind is AdKind.EPOCH else schedd.history
    try:
        found = query(request.constraint, projection, request.most, request.until)
    except condor.HTCondorException as error:
        if not _HAS_NONE.search(str(error)):
            raise
        found = []
    # As text, so that they are read just as those in the files are.
    ads = (from_lines(ad.printOld().split("\n"), request.named, request.kind) for ad in found)
    return messages.HistoryAds(location["Name"], projection, len(found), [ad for ad in ads if ad])


def from_lines(lines: Iterable[str], named: Sequence[str], kind: AdKind) -> HistoryAd | None:
    pairs = (line.partition(" = ") for line in lines)
    ad = history_ad({name: read_expression(text) for name, _, text in pairs if text}, named, kind)
    return ad if isinstance(ad, HistoryAd) else None


def _projection(condor: Any, named: Sequence[str]) -> list[str]:
    """The answer spells each name as the projection does, so the site's own spelling comes last and wins."""
    of_site = re.findall(r"\w+", str(in_files(condor, "SCHEDD.SYSTEM_JOB_MACHINE_ATTRS") or ""))
    of_machines = (f"MachineAttr{name}0" for name in (*_USUAL_MACHINE_ATTRIBUTES, *of_site))
    return list({name.lower(): name for name in (*wanted_attributes(named), *of_machines)}.values())
