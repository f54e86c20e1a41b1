"""Real logs, field by field against HTCondor's own reader and against their copies in other formats.

Where JobEventLog is wrong:

- It gives a year-less date the current year, so years are compared only where the log has them.
- It stops at damage and at a change of format, and cannot return text that is not UTF-8. So it gets
  the whole records of each format in a file of their own, decoded.
- The rest is in `UNREADABLE` and `is_known_mistake`.
"""

import re
import time
from collections import defaultdict
from datetime import UTC, datetime

import pytest
from msgspec.structs import asdict, replace

from condor_ledger.events.ad_events import read_ad
from condor_ledger.events.common_files import as_common_files
from condor_ledger.events.literals import ExpressionText
from condor_ledger.events.model import CommonFiles, Other
from condor_ledger.events.years import first_year
from tests.events.reading import epoch, read
from tests.support.paths import RECORDINGS, SHARED_LOGS, needs_shared_logs

RECORD = {
    "text": re.compile(r"^\d{3} \(.*?\n\.\.\.\r?(?:\n|\Z)", re.MULTILINE | re.DOTALL),
    "json": re.compile(r"^\{\n.*?\n\}\n", re.MULTILINE | re.DOTALL),
    "xml": re.compile(r"^( *)<c>\n.*?\n\1</c>\n?", re.MULTILINE | re.DOTALL),
}
DAMAGED = {
    "rotation-format-change/EventLog.1",
    "rotation-format-change/EventLog.4",
    "rotation-format-change/EventLog.10",
    "public/htcondor-starts-mid-event.log",
}
# Records on which it raises: a note that is three dots, and two that someone edited by hand.
UNREADABLE = re.compile(r"008 \S+ \S+ \S+ \.\.\.\n|007 .* Image size|005 .*\n.*Unnormal")


NO_EVENT_LOG = re.compile(r"(epoch_)?history|.*\.(tsv|md|ads|sub|sh|dag|out|metrics|rescue\d+)")


def log_sets(root, *marks):
    folders = sorted({path.parent for path in root.rglob("*") if "submit" not in path.parts} - {root})
    named = [(folder, str(folder.relative_to(root.parent))) for folder in folders if logs_in(folder)]
    return [pytest.param(folder, id=name, marks=marks) for folder, name in named]


def logs_in(folder):
    return [
        path for path in sorted(folder.iterdir()) if path.is_file() and not NO_EVENT_LOG.fullmatch(path.name)
    ]


def read_file(path):
    data = path.read_bytes()
    return read(data, year=first_year([data], zone=UTC, modified_at=epoch("2026-12-31"), year=None).year)


def plain(value):
    if isinstance(value, list):
        return [plain(item) for item in value]
    if hasattr(value, "keys"):
        return {name: plain(value[name]) for name in value}
    if type(value).__name__ == "Value":
        return ExpressionText(value.name.lower())
    return value if isinstance(value, bool | int | float | str) else ExpressionText(str(value))


def is_known_mistake(ours, field, theirs, text):
    if ours.number == 33 and text:
        # It splits at blanks, loses a "Setting" altogether, and never returns the old value.
        return field == "old_value" or ours.old_value is None or " " in ours.value
    if field == "resources" and theirs is None:
        # It misses the table of a text 004, and any table that is indented with spaces.
        return bool(text) and (ours.number == 4 or "\t" not in text)
    if field == "resources":
        # From JSON and XML it restores only the resources that the job requested.
        return not text and theirs == {
            name: row for name, row in ours.resources.items() if row.request is not None
        }
    if field in ("sent_bytes", "code", "subcode", "resident_kb"):
        # It says 0 where an old log says nothing.
        return (getattr(ours, field), theirs) == (None, 0)
    if (ours.number, field) in ((0, "notes"), (8, "text")):
        # It drops a submit event's further notes, and the end of a note of the greatest length.
        return bool(theirs) and getattr(ours, field).startswith(theirs)
    return False


def differences(ours, reference, record):
    text = record if record[0].isdigit() else None
    ad = plain(reference)
    written = ad["EventTime"][:19]
    if text and text.split()[2][2] == "/":
        written = f"{datetime.fromtimestamp(ours.time, UTC).year}{written[4:]}"
    head = (reference.cluster, reference.proc, ad.get("Subproc", -1), epoch(written), ours.millis, 0)
    # Its ads have the names of the JSON format, which the tests of each wording tie to the fields.
    if isinstance(ours, CommonFiles):  # it loses their negative proc
        head = (head[0], int(record.split(".")[1]), *head[2:])
    theirs = as_common_files(read_ad(int(reference.type), head, ad))
    assert type(theirs) is type(ours)
    ignored = {"unknown_lines", "text", "attributes"} if isinstance(ours, Other) else {"unknown_lines"}
    return [
        (ours.number, field, getattr(ours, field), value)
        for field, value in asdict(theirs).items()
        if field not in ignored
        and value != getattr(ours, field)
        and not is_known_mistake(ours, field, value, text)
    ]


def second_opinions(path, job_event_log, scratch):
    """Each record that is no header, in order, with what JobEventLog makes of it."""
    content = path.read_bytes().replace(b"\xff", "ÿ".encode()).decode()
    opinions = []
    for log_format, pattern in RECORD.items():
        records = [(found.start(), found[0].strip() + "\n") for found in pattern.finditer(content)]
        readable = [record for record in records if not UNREADABLE.match(record[1])]
        opinions += [(*record, None) for record in records if UNREADABLE.match(record[1])]
        if readable:
            copy = scratch / f"{path.name}.{log_format}"
            copy.write_bytes("".join(text for _, text in readable).encode())
            with job_event_log(str(copy)) as log:
                opinions += [(*record, event) for record, event in zip(readable, log.events(0), strict=True)]
    return [
        (record, event)
        for _, record, event in sorted(opinions)
        if event is None or event.cluster >= 0 or "Global JobLog" not in record
    ]


@pytest.fixture
def job_event_log(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        patch.setenv("CONDOR_CONFIG", "/dev/null")
        time.tzset()
        yield pytest.importorskip("htcondor2").JobEventLog
    time.tzset()


@pytest.mark.parametrize("folder", log_sets(RECORDINGS) + log_sets(SHARED_LOGS, pytest.mark.slow))
def test_events_agree_with_job_event_log(folder, job_event_log, tmp_path):
    found = []
    for path in logs_in(folder):
        name, parsed = f"{folder.name}/{path.name}", read_file(path)
        assert bool(parsed.damage) == (name in DAMAGED), name
        opinions = second_opinions(path, job_event_log, tmp_path)
        for ours, (record, reference) in zip(parsed.events, opinions, strict=True):
            if reference is not None:
                found += [(name, *difference) for difference in differences(ours, reference, record)]
    assert found == []


def by_job(events):
    jobs = defaultdict(list)
    for event in events:
        # The writer leaves these out of JSON and XML, and milliseconds out of text.
        changes = {33: {"old_value": None}, 4: {"resources": None}}.get(event.number, {})
        if event.number != 28:
            jobs[event.cluster, event.proc].append(replace(event, millis=None, **changes))
    return jobs


@pytest.mark.parametrize(
    "name",
    ["scenarios/json.log", "scenarios/mixed.log", "scenarios/chirp-json.log", "scenarios/newline-json.log"],
)
def test_json_and_xml_logs_equal_their_text_copy(name):
    path = RECORDINGS / name
    jobs, copies = by_job(read_file(path).events), by_job(read_file(path.with_name("EventLog")).events)
    assert jobs
    assert jobs == {job: copies[job] for job in jobs}


@needs_shared_logs
def test_a_json_global_log_equals_its_text_user_log():
    folder = SHARED_LOGS / "pool" / "rotation-json"
    files = sorted(folder.glob("EventLog*"), key=lambda path: -int(path.suffix[1:] or 0))
    events = [event for path in files for event in read_file(path).events]
    assert by_job(events) == by_job(read_file(folder / "jobs.log").events)


def test_028s_hold_only_attributes_of_the_job():
    events = read_file(RECORDINGS / "lifecycle" / "EventLog").events
    assert {name for event in events if event.number == 28 for name in event.attributes} == {
        *("GlobalJobId", "Owner", "QDate", "UserLog", "TIER", "RemoteHost", "MachineAttrKFlops0"),
        *("CheckpointNumber", "CommittedTime", "NumJobStarts", "NumShadowStarts"),
    }
