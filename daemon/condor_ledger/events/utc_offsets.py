"""Finds the places where a log with local stamps also states UTC, which gives its zone's offset.

Each is a time in UTC that HTCondor took just before it stamped an event. The difference counts as an offset
only if it is a whole number of quarter hours, give or take that moment. One can still be wrong: an execute
host's clock may be off by an hour, and owners can set their jobs' attributes. `record.dates.zones`
weighs them. Once a file has confirmed the offset that it is read with, a time that is some minutes off
confirms it again, unless the start of the job's output transfer states another. No other offset gets that
benefit.

Some times look usable and are not. The ticket of execution in an abort event (009), or one that names the
startd, can be left from an earlier attempt. JobCurrentStartDate precedes the input transfer, and the
EnteredCurrentStatus of a hold precedes the job's vacating. CurrentTime is logged as the text `time()`.
"""

import re
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from condor_ledger.events.literals import Ad
from condor_ledger.events.model import (
    Attributes,
    Event,
    Execute,
    FileTransfer,
    Guess,
    Header,
    JobAdInformation,
    Released,
    StatedOffset,
    Submit,
    Terminated,
    Transfer,
)
from condor_ledger.events.timestamps import QUARTER_HOUR, DateResolver

WIDEST_ZONE_DIFFERENCE = 26 * 3600
# How long after the stated time its event can be stamped. It is negative where two hosts' clocks differ.
_LAGS = range(-20, 61)
LAGS_OF_REPEAT = range(-780, 841)  # a minute short of the lags of the next quarter hour
_MOST_TRANSFERS = 256
_OWN_ACCORD = re.compile(
    r"\n\s*Job terminated of its own accord at (\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)", re.ASCII
)
SET_JUST_BEFORE = {Execute.number: "JobCurrentStartExecutingDate", Released.number: "EnteredCurrentStatus"}

MAY_STATE_OFFSET = frozenset({Terminated, JobAdInformation, FileTransfer})


class Pending(Struct, frozen=True, omit_defaults=True):
    """What earlier records of a file leave for later ones."""

    header: StatedOffset | None = None
    rotated_at: int | None = None
    transfers: dict[str, int] = {}  # by job id: when an output transfer began that was not over at once
    skipped_transfers: bool = False  # `sieve` has passed over some
    missed_transfers: bool = False  # and then a ticket of execution needed them


def offset_between(wall_clock: int, utc: int | None) -> int | None:
    """The offset of a zone in which a stamp of `wall_clock` was written just after `utc`."""
    if utc is None:
        return None
    offset = (wall_clock - utc - _LAGS[0]) // QUARTER_HOUR * QUARTER_HOUR
    return offset if abs(offset) <= WIDEST_ZONE_DIFFERENCE and wall_clock - utc - offset in _LAGS else None


def created_at(global_job_id: object, queue_date: object, proc: int) -> int | None:
    """When the schedd made a job. With late materialization, QDate is that only for a cluster's first."""
    parts = global_job_id.split("#") if isinstance(global_job_id, str) else []
    if len(parts) > 2 and parts[-1].isdecimal() and len(parts[-1]) <= 10:
        return int(parts[-1])
    return queue_date if proc == 0 and type(queue_date) is int else None


class OffsetFinder:
    """Notes on each event the offset that it states, and passes it on to the `DateResolver`."""

    def __init__(self, dates: DateResolver, pending: Pending) -> None:
        self._dates = dates
        self._header, self._rotated_at = pending.header, pending.rotated_at
        self._transfers = dict(pending.transfers)
        self._skipped, self._missed = pending.skipped_transfers, pending.missed_transfers
        self.follows_header = bool(self._header or self._rotated_at)

    @property
    def pending(self) -> Pending:
        return Pending(self._header, self._rotated_at, self._transfers, self._skipped, self._missed)

    def read_header(self, header: Header, assumed: int | None) -> None:
        """Rotation restamps a header and gives it a size. But the event that caused a rotation follows it."""
        self._header = self._rotated_at = None
        if assumed is not None and header.ctime and header.size == 0:
            offset = offset_between(header.time + assumed, header.ctime)
            if offset is not None:
                self._header = StatedOffset(header.ctime, offset, offset == assumed, in_header=True)
        elif assumed is not None and header.id and (header.sequence or 0) > 1:
            self._rotated_at = header.ctime
        self.follows_header = bool(self._header or self._rotated_at)

    def read_event(self, event: Event, record: str | Ad) -> None:
        """`record` is its ad, or the body of its text."""
        header, rotated_at = self._header, self._rotated_at
        self._header = self._rotated_at = None
        self.follows_header = False
        if (assumed := self._dates.offset) is None:
            return
        wall_clock = event.time + assumed
        stamped, utc = (wall_clock, rotated_at) if rotated_at else self._both_times(event, wall_clock, record)
        if (offset := offset_between(stamped, utc)) is not None and utc is not None:
            # After a slow transfer, the clock may have gone back since the stated time.
            if stamped == wall_clock:
                event.time = self._dates.take_offset(offset)
                event.dating = self._dates.dating
            agrees = offset in (self._dates.offset, self._dates.offset_at(utc))
            header = header or StatedOffset(utc, offset, agrees, in_header=bool(rotated_at))
        if header and isinstance(event.dating, Guess):
            event.dating = replace(event.dating, stated=header)

    def _both_times(self, event: Event, wall_clock: int, record: str | Ad) -> tuple[int, int | None]:
        """One moment, by the log's clock and in UTC."""
        utc, began = None, wall_clock
        if type(event) is JobAdInformation:
            utc = _time_in(event.attributes or {}, event.trigger, event.proc)
        elif type(event) is Terminated:  # the ticket is from before the output was sent
            utc, began = _exited_at(record), self._transfers.pop(f"{event.cluster}.{event.proc}", wall_clock)
        elif type(event) is FileTransfer and event.phase and event.phase >= Transfer.OUTPUT_QUEUED:
            self._note_output(f"{event.cluster}.{event.proc}", event.phase, wall_clock)
        if utc is None:
            return wall_clock, None
        is_near = self._dates.clues.stated_offset == self._dates.offset and event.time - utc in LAGS_OF_REPEAT
        # A transfer of an hour hides that the clock has gone back by an hour.
        if is_near and (began == wall_clock or self._fits_zone(began, utc)):
            return wall_clock, event.time
        self._missed |= self._skipped and type(event) is Terminated
        return began, utc

    def _fits_zone(self, wall_clock: int, utc: int) -> bool:
        return offset_between(wall_clock, utc) in (None, self._dates.offset, self._dates.offset_at(utc))

    def _note_output(self, job_id: str, phase: Transfer, wall_clock: int) -> None:
        transfers = self._transfers
        if phase is not Transfer.OUTPUT_FINISHED:
            # A wait in the transfer queue is part of the transfer, so its start is kept under its own name.
            began = transfers.pop(f"{job_id} queued", wall_clock)
            transfers[f"{job_id} queued" if phase is Transfer.OUTPUT_QUEUED else job_id] = began
            if len(transfers) > _MOST_TRANSFERS:
                del transfers[next(iter(transfers))]
        elif 0 <= wall_clock - transfers.get(job_id, 0) < _LAGS[-1] // 2:
            del transfers[job_id]


def _time_in(attributes: Attributes, trigger: int | None, proc: int) -> int | None:
    if trigger == Submit.number:
        return created_at(attributes.get("GlobalJobId"), attributes.get("QDate"), proc)
    time = attributes.get(SET_JUST_BEFORE[trigger]) if trigger in SET_JUST_BEFORE else None
    return time if type(time) is int else None


def _exited_at(record: str | Ad) -> int | None:
    """The time in the ticket of execution, which HTCondor wrote from 8.9 to 24.7."""
    if isinstance(record, str):
        found = _OWN_ACCORD.match(record, record.rfind("\n"))
        try:
            return int(datetime.fromisoformat(found[1]).timestamp()) if found else None
        except ValueError:
            return None
    ticket = record.get("ToE")
    when = ticket.get("When") if isinstance(ticket, dict) and ticket.get("HowCode") == 0 else None
    return when if type(when) is int else None
