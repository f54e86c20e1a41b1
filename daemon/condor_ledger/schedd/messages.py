"""What the daemon and its child say to each other."""

from typing import Literal

from msgspec import Struct

from condor_ledger.events.model import AdKind, Attributes, HistoryAd
from condor_ledger.record.observations import Figures
from condor_ledger.schedd.guard import Guard

JobAction = Literal["Hold", "Release", "Remove", "Vacate"]

MOVED_ON = "one of the jobs had moved on"
NO_LONGER_FITS = "these slots were no longer what the waiting job needs"


class ReadTime(Struct, tag=True):
    pass


class Query(Struct, tag=True):
    constraint: str
    attributes: tuple[str, ...]
    with_logs: bool = False


class Act(Struct, tag=True):
    action: JobAction
    guard: Guard
    reason: str
    subcode: int


class ReadReleaseLimit(Struct, tag=True):
    pass


class Edit(Struct, tag=True):
    guard: Guard
    values: Attributes


class RequireAlso(Struct, tag=True):
    """Add a clause to the job's Requirements, unless they have it."""

    guard: Guard
    clause: str


class FindRoom(Struct, tag=True):
    """Which of these slots would, at the least cost, make room for the job."""

    cluster: int
    proc: int
    costs: dict[str, float]  # by slot


class HandOver(Struct, tag=True):
    """Run condor_now, if all the guards hold and the job needs just these slots."""

    waiting: Guard
    victims: dict[str, Guard]  # by slot


class Restrict(Struct, tag=True):
    """Have the schedd start vanilla jobs only where this is true. Empty for anywhere."""

    expression: str | None  # None changes nothing, and only tries the right to do it


class ReadSettings(Struct, tag=True):
    names: tuple[str, ...]  # SCHEDD.HISTORY asks for HISTORY as the schedd sees it, with a prefix or without


class InspectSchedd(Struct, tag=True):
    names: tuple[str, ...]  # of settings, in upper case
    account: str


class FindJob(Struct, tag=True):
    constraint: str


class ReadHistory(Struct, tag=True):
    kind: AdKind
    named: tuple[str, ...]  # the attributes that the site keeps
    most: int  # ads; -1 for no limit
    constraint: str = "true"
    until: str | None = None  # the scan ends at the first ad of which this is true


Request = (
    ReadTime
    | Query
    | Act
    | ReadReleaseLimit
    | Edit
    | RequireAlso
    | FindRoom
    | HandOver
    | Restrict
    | ReadSettings
    | InspectSchedd
    | FindJob
    | ReadHistory
)


class Configuration(Struct):
    found: bool  # whether this host has an HTCondor configuration at all
    event_log: str | None
    # Where these are unset, the defaults are the bindings', and an older schedd may never write the file.
    history: str | None = None
    epoch_history: str | None = None


class Time(Struct, tag=True):
    seconds: int | None


class QueueAd(Struct, array_like=True, gc=False):
    cluster: int
    proc: int
    status: int
    queued_at: int
    status_since: int | None
    start_date: int | None  # JobCurrentStartDate
    executing_date: int | None  # None until this attempt's process has started
    slot: str | None
    hold_reason: str | None
    hold_code: int | None
    hold_subcode: int | None
    attributes: Attributes
    not_scalar: tuple[str, ...] = ()  # lists and nested ads, which are given as their text
    logs: tuple[str, ...] = ()
    interruptions: int | None = None  # see `guard.INTERRUPTIONS`
    holds: int = 0  # NumHolds
    starts: int = 0  # NumJobStarts
    last_hold_reason: str | None = None
    last_slot: str | None = None  # LastRemoteHost
    other_reason: str | None = None  # RemoveReason if the job is removed, else ReleaseReason
    avoided_hosts: str | None = None  # LedgerAvoidHosts
    stamps: tuple[int | None, int | None] | None = None  # the first two dates, before a clock step moved them
    figures: Figures = Figures()
    has_shadow: bool = False  # it has ShadowBday, which condor_qedit can change but not take out
    overruled: bool = False  # set by `LiveQueue`: the status or the dates are its owner's edits


class Queue(Struct, tag=True):
    schedd_name: str
    address: str
    ads: list[QueueAd]


class Totals(Struct, tag=True):
    """A refusal raises nothing; it shows only here. All are 0 when the guard matched no job."""

    success: int
    permission_denied: int
    error: int


class ReleaseLimit(Struct, tag=True):
    most: int | None  # SYSTEM_MAX_RELEASES; None if there is no limit


class Edited(Struct, tag=True):
    """From reading the job back, as the bindings report refusals and misses alike, or as success."""

    matched: bool
    kept: bool


class Room(Struct, tag=True):
    """Hosts go by the names of their partitionable slots."""

    slots: list[str] = []  # empty if there is no room to be made
    free: list[str] = []  # hosts that need no victim
    too_small: dict[str, list[tuple[str, float, float]]] = {}  # each resource, the request, and the most
    unsuitable: int = 0  # hosts that are large enough, and still do not match
    static: int = 0  # slots
    unknown: int = 0  # slots that the collector does not list


class HandedOver(Struct, tag=True):
    """Both are None if the schedd accepted it."""

    withheld: str | None = None  # why condor_now was not run
    error: str | None = None


class Restricted(Struct, tag=True):
    problem: str | None = None


class Settings(Struct, tag=True):
    """HTCondor's configuration as its files have it. What is unset is left out."""

    found: bool
    bindings_version: str
    values: dict[str, str]
    transforms: dict[str, str]


class Inspection(Struct, tag=True):
    name: str
    version: str
    values: dict[str, str] | None = None  # the settings that it runs with, if it tells them
    has_user_record: bool | None = None
    user_record_error: str = ""
    authentication_error: str = ""
    transforms: dict[str, str] = {}


class FoundJob(Struct, tag=True):
    job: tuple[int, int] | None
    owner: str | None


class HistoryAds(Struct, tag=True):
    """It has no ads if the schedd keeps no such history, or tells it to no one."""

    schedd_name: str
    projection: list[str] = []
    count: int = 0  # of ads sent, with those that were of no use
    ads: list[HistoryAd] = []  # newest first


class Failure(Struct, tag=True):
    message: str


Reply = (
    Time
    | Queue
    | Totals
    | ReleaseLimit
    | Edited
    | Room
    | HandedOver
    | Restricted
    | Settings
    | Inspection
    | FoundJob
    | HistoryAds
    | Failure
)
