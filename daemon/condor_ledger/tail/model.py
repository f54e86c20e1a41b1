"""What the reader of files is given, and what it hands to the store."""

from msgspec import Struct

from condor_ledger.events.model import Damage, Event


class Source(Struct, frozen=True, forbid_unknown_fields=True):
    """A file, a directory or a glob to read, and how to read it. It is also a [[source]] table."""

    path: str
    schedd: str | None = None
    timezone: str | None = None  # an IANA name; None for what the log shows, else this host's zone
    year: int | None = None
    trusted: bool | None = None  # None: decided by who owns the file


class LogFile(Struct, frozen=True):
    """One file of a log, and how far it has been read."""

    log: str  # the absolute path that HTCondor writes to; rotated files share it
    number: int  # unique within the log and never reused
    chain: int  # rotated files share one; a truncated or replaced user log starts another
    rank: float  # orders the files of a chain, oldest first
    path: str  # where it was last seen
    owner: str
    trusted: bool
    is_global: bool  # part of a global event log
    schedd: str | None
    offset: int
    size: int
    retired: bool  # gone for good
    resume: bytes  # what the reader needs to recognise the file and go on; only tail decodes it


class Gap(Struct, frozen=True):
    """A stretch of a log that was lost before it could be read."""

    after: int | None  # time of the last event before it
    before: int | None  # time of the first event after it, once there is one; never less than `after`
    certain: bool
    explanation: str  # one sentence: what was lost and which setting prevents it


class Batch(Struct):
    """Events and the position after them, to be committed together."""

    file: LogFile
    events: list[Event] = []
    damage: list[Damage] = []
    gaps: list[Gap] = []
    unknown_events: int = 0
    unknown_lines: int = 0
    bytes_read: int = 0
    revised_gaps: list[Gap] | None = None  # replace those stored with this file; they are no news
    # Damage that was handed over while the file ended in it, and what it turned out to be.
    revised_damage: list[Damage] = []
    withdrawn_damage: list[int] = []  # offsets
    # How many of `events` and `damage` were counted already, in a file that this one replaces.
    repeated_events: int = 0
    repeated_damage: int = 0
    private: bool = False  # not every account can read the file
    has_header: bool = False  # it was read from a global log's file, whether that is trusted or not


class LogStatus(Struct, frozen=True):
    """How the following of one log is going."""

    log: str
    trusted: bool
    lag_bytes: int
    caught_up_at: float | None  # all that was written before this time has been handed over
    problem: str | None = None  # why it cannot be read, in one sentence
    written_at: float | None = None  # the latest mtime of its files, while it is caught up
