"""Whether `condor_now` could start a job on what other jobs' slots would free.

How it works. The schedd vacates the victims and asks their startd to coalesce their slots, also if there is
only one. The startd gives them back to their partitionable slot, and carves the new slot out of that. So the
host's free resources count too, and all victims must share one partitionable slot. This module does the same
sum on the collector's ads, and matches the job with the result.

How it can fail. HTCondor checks none of this before it vacates, so a wrong answer here costs the victims
their work for nothing. The collector's ads are some seconds old, and the negotiator can give the free
resources away while the victims wind down.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from condor_ledger.rules.fitting import Offer, cheapest, price
from condor_ledger.schedd.guard import literal
from condor_ledger.schedd.messages import Room

_DYNAMIC_PART = re.compile(r"^([^@]*\d)_\d+@")
_DEVICES = "AvailableGPUs"  # the ads that `require_gpus` is matched with


def parent_of(slot: str) -> str:
    """The name of a dynamic slot's partitionable slot. A static slot's name stays as it is."""
    return _DYNAMIC_PART.sub(r"\1@", slot)


def read_slots(condor: Any, names: Iterable[str]) -> list[Any]:
    """The ads of these slots' parents, and of the slots themselves no more than is summed."""
    query = partial(condor.Collector().query, condor.AdType.Startd)
    parents = query(_one_of("Name", map(parent_of, names)))
    if not parents:
        return []
    resources = {name for parent in parents for name in _resources(parent)}
    has_devices = any(_DEVICES in parent for parent in parents)  # these refer to attributes of any name
    machines = _one_of("Machine", (parent["Machine"] for parent in parents))
    return [*parents, *query(f"DynamicSlot && {machines}", [] if has_devices else ["Name", *resources])]


def find_room(classad: Any, job: Any, slots: Iterable[Any], costs: Mapping[str, float]) -> Room:
    ads = {ad["Name"]: ad for ad in slots}
    room, best = Room(), list[Offer]()
    families = defaultdict(list)
    for name in costs:
        if name not in ads or parent_of(name) not in ads:
            room.unknown += 1
        elif parent_of(name) == name:
            room.static += 1
        else:
            families[parent_of(name)].append(name)
    for parent, names in families.items():
        host = _Host(classad, job, ads[parent], {name: ads[name] for name in names})
        offers = [Offer(name, costs[name], host.size_of(name)) for name in names]
        if host.is_enough([]):
            room.free.append(parent)
        elif best and min(offer.cost for offer in offers) > price(best)[0]:
            continue
        elif chosen := cheapest(offers, host.is_enough):
            best = min(best or chosen, chosen, key=price)
        elif lacking := host.shortfall(offers):
            room.too_small[parent] = lacking
        else:
            room.unsuitable += 1
    room.slots = [offer.name for offer in best]
    return room


class _Host:
    def __init__(self, classad: Any, job: Any, parent: Any, slots: Mapping[str, Any]) -> None:
        self._job, self._merged = job, classad.ClassAd(repr(parent))
        self._free = {name: _amount(parent, name) for name in _resources(parent)}
        self._amounts = {name: {each: _amount(ad, each) for each in self._free} for name, ad in slots.items()}
        self._free_devices = _devices(classad, parent)
        self._devices = {name: _devices(classad, ad) for name, ad in slots.items()}

    def size_of(self, slot: str) -> tuple[object, ...]:
        return *self._amounts[slot].values(), *map(repr, self._devices[slot])

    def is_enough(self, offers: Sequence[Offer]) -> bool:
        self._merged.update(self._sums(offers))
        if _DEVICES in self._merged:
            freed = [device for offer in offers for device in self._devices[offer.name]]
            self._merged[_DEVICES] = self._free_devices + freed
        return bool(self._job.symmetricMatch(self._merged))

    def shortfall(self, offers: Sequence[Offer]) -> list[tuple[str, float, float]]:
        sums = self._sums(offers).items()
        wanted = [(name, _amount(self._job, f"Request{name}"), amount) for name, amount in sums]
        return [(name, asked, amount) for name, asked, amount in wanted if asked > amount]

    def _sums(self, offers: Sequence[Offer]) -> dict[str, float]:
        return {
            name: free + sum(self._amounts[offer.name][name] for offer in offers)
            for name, free in self._free.items()
        }


def _resources(ad: Any) -> list[str]:
    names = str(ad.get("MachineResources", "Cpus Memory Disk")).replace(",", " ").split()
    return [name for name in names if name in ad]


def _amount(ad: Any, name: str) -> float:
    value = ad.eval(name) if name in ad else 0
    return value if type(value) in (int, float) else 0


def _devices(classad: Any, ad: Any) -> list[Any]:
    listed = ad.eval(_DEVICES) if _DEVICES in ad else []
    found = [each if isinstance(each, classad.ClassAd) else each.eval(ad) for each in listed or []]
    return [each for each in found if isinstance(each, classad.ClassAd)]


def _one_of(attribute: str, values: Iterable[str]) -> str:
    return f"member({attribute}, {{{', '.join(map(literal, sorted(set(values))))}}})"
