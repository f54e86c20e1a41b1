"""Telling schedds apart by whatever is known of them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache

from msgspec import Struct

from condor_ledger.record.hosts import place_of_address


class Schedd(Struct, frozen=True, gc=False, cache_hash=True):
    name: str | None = None  # the GlobalJobId prefix, or the configured name
    alias: str | None = None  # the host name in its 000 events
    address: str | None = None

    def same_as(self, other: "Schedd") -> bool | None:
        """Judged by the best evidence that both have; None when they have none in common."""
        for mine, theirs in (
            (self.name, other.name),
            (self.alias, other.alias),
            (self.address, other.address),
        ):
            if mine and theirs:
                return mine == theirs
        return None

    def tells_all_of(self, other: "Schedd") -> bool:
        same_host = (self.alias, self.address) == (other.alias, other.address)
        return other.name in (None, self.name) and (same_host or not (other.alias or other.address))

    def completed_by(self, other: "Schedd") -> "Schedd":
        if self.alias or self.address:
            return self if self.name or not other.name else _shared(other.name, self.alias, self.address)
        return _shared(self.name or other.name, other.alias, other.address)


_shared = lru_cache(maxsize=1024)(Schedd)  # or each job would have its own
UNKNOWN_SCHEDD = Schedd()


@lru_cache(maxsize=1024)
def schedd_at(address: str | None, name: str | None = None) -> Schedd:
    place = place_of_address(address)
    return Schedd(name, place.name, place.address)


def schedd_name_in(global_job_id: str | None) -> str | None:
    name, separator, _ = (global_job_id or "").partition("#")
    return name if name and separator else None


def is_named_after(name: str | None, host: Schedd) -> bool:
    """A schedd's name is its host's, or ends in it, unless the site says otherwise."""
    return name is not None and name.rpartition("@")[2].lower() == host.alias


def names_one_job(global_job_id: str | None) -> bool:
    """With GLOBAL_JOB_ID_WITH_TIME = false it has no time, and repeats with the job id."""
    return (global_job_id or "").count("#") > 1


def shown_names(schedds: Iterable[Schedd], trusted_schedds: Iterable[Schedd]) -> Mapping[Schedd, str | None]:
    """What to call each schedd. An alias or address stands in until the teachers tie it to one name."""
    names: defaultdict[str | None, set[str]] = defaultdict(set)
    aliases: defaultdict[str | None, set[str]] = defaultdict(set)
    for trusted_schedd in trusted_schedds:
        if trusted_schedd.name and (trusted_schedd.alias or trusted_schedd.address):
            names[trusted_schedd.alias or trusted_schedd.address].add(trusted_schedd.name)
        if trusted_schedd.alias and trusted_schedd.address:
            aliases[trusted_schedd.address].add(trusted_schedd.alias)

    def shown(schedd: Schedd) -> str | None:
        host = schedd.alias or _only(aliases[schedd.address]) or schedd.address
        return schedd.name or _only(names[host]) or host

    return {schedd: shown(schedd) for schedd in schedds}


def _only(values: set[str]) -> str | None:
    return next(iter(values)) if len(values) == 1 else None
