"""Logs with local stamps, dated by what states UTC. Unless a test says otherwise, this host is in UTC."""

import json
import os
import random
import re
import time
from datetime import UTC, datetime
from itertools import permutations
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from condor_ledger.events.parse import ParserState, parse
from condor_ledger.ingest.maintenance import Maintenance
from condor_ledger.ingest.pipeline import Pipeline
from condor_ledger.ingest.rebuild import forget, rebuild
from condor_ledger.record.observations import LeftQueue
from condor_ledger.tail.model import Source
from tests.events.reading import ad, as_json, as_xml
from tests.record.feeding import File, at_once, feed, in_pieces, keep_up
from tests.support.logtext import JobLog, address
from tests.support.record import import_into, select, whole_record

CASES = Path(__file__).parents[1] / "recordings" / "cases"
CHICAGO, BERLIN = "America/Chicago", "Europe/Berlin"
HOUR, DAY = 3600, 86400


def utc(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


JULY = utc("2026-07-01 14:00")
BERLIN_FALLS_BACK = utc("2026-10-25 01:00")


class ZonedLog(JobLog):
    """As a host in `zone` writes it, or with a `Z` if that is None. The times given are true ones."""

    def __init__(self, job_id, start, zone=CHICAGO):
        super().__init__(job_id, start)
        self.zone, self.times = zone, []

    def _restamp(self, at):
        moment = datetime.fromtimestamp(self.start + at, ZoneInfo(self.zone or "UTC"))
        stamp = f"{moment:%Y-%m-%d %H:%M:%S}{'' if self.zone else 'Z'}"
        self.records[-1] = re.sub(r"\d{4}-\S+ \S+", stamp, self.records[-1], count=1)
        self.times.append(self.start + at)
        return self

    def event(self, number, at, body, subproc=0):
        return super().event(number, at, body, subproc)._restamp(at)

    def header(self, at=0, rotated_at=None, sequence=1):
        super().header(at)._restamp(at if rotated_at is None else rotated_at)
        self.times[-1] = self.start + at
        size = 0 if rotated_at is None else 999
        self.records[-1] = self.records[-1].replace("sequence=1 size=0", f"sequence={sequence} size={size}")
        return self

    def with_ticket(self, exited_at):
        when = f"{datetime.fromtimestamp(self.start + exited_at, UTC):%Y-%m-%dT%H:%M:%SZ}"
        line = f"\n\n\tJob terminated of its own accord at {when} with exit-code 0.\n...\n"
        self.records[-1] = self.records[-1].replace("\n...\n", line)
        return self

    def ran(self, seconds=1000, ticket=True):
        self.submit().execute(10).terminated(seconds)
        return self.with_ticket(seconds - 1) if ticket else self


def text_of(*logs):
    records = [each for log in logs for each in zip(log.times, log.records, strict=True)]
    return "".join(record for _, record in sorted(records, key=lambda each: each[0]))


def write(path, *logs):
    path.write_text(text_of(*logs))
    return path


def jobs(database):
    rows = select(database, "SELECT * FROM job_rows ORDER BY cluster, submitted_at")
    guesses = [[name for name in json.loads(row["inferred"]) if name in ("year", "zone")] for row in rows]
    return [(row["submitted_at"], row["ended_at"], each) for row, each in zip(rows, guesses, strict=True)]


def imported(tmp_path, *logs, **how):
    import_into(tmp_path / "db", write(tmp_path / "log", *logs), **how)
    return jobs(tmp_path / "db")


@pytest.fixture
def host_zone(monkeypatch):
    return lambda name: monkeypatch.setenv("TZ", name)


def test_the_other_zone_case(tmp_path):
    import_into(tmp_path / "db", CASES / "other-zone.log")
    assert jobs(tmp_path / "db") == [(utc("2026-07-01 14:00"), utc("2026-07-01 15:01"), [])]
    assert select(tmp_path / "db", "SELECT first_at, last_at FROM files") == [
        {"first_at": utc("2026-07-01 14:00"), "last_at": utc("2026-07-01 15:01")}
    ]


@pytest.mark.parametrize(
    ("zone", "lags", "offsets"),
    [
        ("UTC", [300], [None]),
        ("UTC", [0, 300, 840, 841, 900], [0, 0, 0, None, 900]),
        ("UTC", [900, 1200, 0], [900, None, 0]),  # the first host's clock is a quarter hour slow
        (BERLIN, [0, 300], [2 * HOUR, None]),
    ],
)
def test_a_late_ticket_only_repeats_the_offset_that_the_log_is_read_with(zone, lags, offsets):
    endings = [ZonedLog("1.0", JULY, zone).terminated(0).with_ticket(-lag) for lag in lags]
    data = "".join(ending.text for ending in endings).encode()
    events = parse(data, offset=0, state=ParserState(), zone=UTC, final=True, zone_is_guess=True).events
    assert [event.dating.stated and event.dating.stated.offset for event in events] == offsets


@pytest.mark.parametrize(
    ("zone", "host", "falls_back", "transfer"),
    [
        ("America/Los_Angeles", "America/Phoenix", "2026-11-01", 3000),
        ("Australia/Lord_Howe", "Etc/GMT-11", "2026-04-04", 1500),
    ],
)
def test_a_slow_transfer_does_not_hide_that_the_clock_went_back(
    tmp_path, host_zone, zone, host, falls_back, transfer
):
    host_zone(host)
    before = ZonedLog("1.0", utc(falls_back) - 9 * DAY, zone).ran()
    after = ZonedLog("2.0", utc(falls_back) + 9 * DAY, zone).submit().output_started(9)
    after.output_finished(transfer).terminated(transfer).with_ticket(9)
    assert [job[0] for job in imported(tmp_path, before, after)] == [before.start, after.start]


def test_a_named_zone_is_kept(tmp_path):
    import_into(tmp_path / "db", CASES / "other-zone.log", timezone="UTC")
    assert jobs(tmp_path / "db") == [(utc("2026-07-01 09:00"), utc("2026-07-01 10:01"), [])]


@pytest.mark.parametrize(("host", "named"), [("UTC", BERLIN), (BERLIN, None), ("UTC", None), (CHICAGO, None)])
def test_the_repeated_hour_case(tmp_path, host_zone, host, named):
    host_zone(host)
    import_into(tmp_path / "db", CASES / "repeated-hour.log", timezone=named)
    assert select(tmp_path / "db", "SELECT started_at, wall_seconds FROM attempts") == [
        {"started_at": "2026-10-25T00:10:00Z", "wall_seconds": 90 * 60}
    ]


@pytest.mark.parametrize(
    ("how", "year", "inferred"),
    [({}, 2025, ["year", "zone"]), ({"timezone": "UTC"}, 2025, ["year"]), ({"year": 2023}, 2023, ["zone"])],
)
def test_the_no_year_case(tmp_path, how, year, inferred):
    (log := tmp_path / "log").write_bytes((CASES / "no-year.log").read_bytes())
    os.utime(log, (utc("2025-06-01"),) * 2)
    import_into(tmp_path / "db", log, **how)
    assert jobs(tmp_path / "db") == [(utc(f"{year}-02-28 12:00"), utc(f"{year}-03-01 12:00"), inferred)]


def test_a_year_that_the_log_states_later_is_no_guess_any_more(tmp_path):
    waiting, done = ZonedLog("1.0", JULY).submit(-5), ZonedLog("2.0", JULY).ran()
    text, log = re.sub(r"\) 2026-07-01", ") 07/01", text_of(waiting, done)), tmp_path / "log"
    for part, inferred in [(text[: text.index("005 (")], ["year", "zone"]), (text, [])]:
        log.write_text(part)
        os.utime(log, (JULY + DAY,) * 2)
        import_into(tmp_path / "db", log)
        assert [job[2] for job in jobs(tmp_path / "db")] == [inferred, inferred]
    import_into(tmp_path / "whole", log)
    assert whole_record(tmp_path / "db") == whole_record(tmp_path / "whole")


@pytest.mark.parametrize("zone", ["UTC", CHICAGO, "Asia/Kathmandu", "Pacific/Auckland"])
def test_one_job_dates_those_before_and_after_it(tmp_path, zone):
    before = ZonedLog("1.0", JULY - 5000, zone).submit().execute(5).evicted(90)
    after = ZonedLog("3.0", JULY + 5000, zone).submit().execute(5)
    assert imported(tmp_path, before, ZonedLog("2.0", JULY, zone).ran(), after) == [
        (JULY - 5000, None, []),
        (JULY, JULY + 1000, []),
        (JULY + 5000, None, []),
    ]


STATEMENTS = {
    "header": lambda log: log.header(0).submit(),
    "rotated header": lambda log: log.header(0, rotated_at=2 * HOUR, sequence=2).submit(),
    "GlobalJobId": lambda log: log.submit().ad(0, 0, GlobalJobId=f"ap#1.0#{JULY - 2}", QDate=JULY - HOUR),
    "QDate": lambda log: log.submit().ad(0, 0, QDate=JULY - 1),
    "start": lambda log: log.submit().execute(9).ad(9, 1, JobCurrentStartExecutingDate=JULY + 9),
    "release": lambda log: log.submit().held(5).released(9).ad(9, 13, EnteredCurrentStatus=JULY + 9),
    "slow output": lambda log: (
        log.submit().output_started(9).output_finished(9 + HOUR).terminated(9 + HOUR).with_ticket(9)
    ),
}


@pytest.mark.parametrize("statement", STATEMENTS)
def test_what_states_utc(tmp_path, statement):
    ((submitted_at, _, inferred),) = imported(tmp_path, STATEMENTS[statement](ZonedLog("1.0", JULY)))
    assert (submitted_at, inferred) == (JULY, [])


@pytest.mark.parametrize("render", [as_json, as_xml])
def test_the_ticket_in_an_ad(tmp_path, render):
    ticket = {"Who": "itself", "HowCode": 0, "When": utc("2024-03-05 16:00")}
    (tmp_path / "log").write_text(render(ad(5, TerminatedNormally=True, ReturnValue=0, ToE=ticket)))
    import_into(tmp_path / "db", tmp_path / "log")
    assert jobs(tmp_path / "db") == [(None, utc("2024-03-05 16:00"), [])]


NO_STATEMENTS = {
    "nothing": lambda log: log.ran(ticket=False),
    "20 minutes": lambda log: log.submit().terminated(5000).with_ticket(5000 - 1200),
    "15 minutes, which no zone has": lambda log: log.submit().terminated(5000).with_ticket(5000 - 900),
    "an abort's old ticket": lambda log: log.submit().aborted(5000).with_ticket(5000 - HOUR),
    "a restamped first header": lambda log: log.header(-HOUR, rotated_at=HOUR).submit(),
    "late materialization": lambda log: log.submit().ad(0, 0, QDate=JULY - HOUR),
    "a slow input": lambda log: log.submit().execute(HOUR).ad(HOUR, 1, JobCurrentStartDate=JULY),
}


@pytest.mark.parametrize("other", NO_STATEMENTS)
def test_what_is_merely_some_time_apart(tmp_path, other):
    ((submitted_at, _, inferred),) = imported(tmp_path, NO_STATEMENTS[other](ZonedLog("1.1", JULY, "UTC")))
    assert (submitted_at, inferred) == (JULY, ["zone"])


@pytest.mark.parametrize("zone", ["UTC", CHICAGO])
def test_a_host_whose_clock_is_an_hour_off_is_outvoted(tmp_path, zone):
    wrong = ZonedLog("1.0", JULY, zone).ran(ticket=False).with_ticket(1000 + HOUR)
    right = [ZonedLog(f"{n}.0", JULY + n, zone).ran() for n in (2, 3)]
    assert [job[0] for job in imported(tmp_path, wrong, *right)] == [JULY, JULY + 2, JULY + 3]


def test_an_owner_s_attributes_do_not_move_a_log_with_a_header(tmp_path):
    first = ZonedLog("1.0", JULY, "UTC").header().submit()
    starts = [JULY + n * DAY for n in range(2, 6)]
    edited = [
        ZonedLog(f"{n}.0", at, "UTC").submit().ad(0, 0, QDate=at - HOUR) for n, at in enumerate(starts, 2)
    ]
    assert [job[0] for job in imported(tmp_path, first, *edited)] == [JULY, *starts]


@pytest.mark.parametrize(("zone", "host"), [(BERLIN, "UTC"), ("Europe/London", "UTC"), (BERLIN, CHICAGO)])
def test_both_sides_of_a_change_of_daylight_saving(tmp_path, host_zone, zone, host):
    host_zone(host)
    starts = [BERLIN_FALLS_BACK + days * DAY for days in (-3, -1, 3)]
    across = ZonedLog("2.0", starts[1], zone).ran(2 * DAY, ticket=False)
    found = imported(
        tmp_path, ZonedLog("1.0", starts[0], zone).ran(), across, ZonedLog("3.0", starts[2], zone).ran()
    )
    assert found[1] == (starts[1], starts[1] + 2 * DAY, [])
    assert [job[0] for job in found] == starts


def test_a_season_that_nothing_covers_is_a_guess(tmp_path):
    winter = utc("2026-01-10")
    found = imported(tmp_path, ZonedLog("1.0", winter).submit(), ZonedLog("2.0", JULY).ran())
    assert found == [(winter, None, ["zone"]), (JULY, JULY + 1000, [])]  # Chicago, but Lima fits as well


def test_a_host_that_was_set_to_another_zone(tmp_path):
    starts = [JULY + n * DAY for n in range(12)]
    logs = [
        ZonedLog(f"{n + 1}.0", at, CHICAGO if n < 8 else "Asia/Tokyo").ran() for n, at in enumerate(starts)
    ]
    late = ZonedLog("20.0", starts[-1] + DAY, "Asia/Tokyo").submit()
    found = imported(tmp_path, *logs, late)
    assert [job[1] for job in found[:-1]] == [at + 1000 for at in starts]
    assert found[-1] == (late.start, None, ["zone"])


@pytest.mark.parametrize("host", ["UTC", BERLIN])
def test_a_job_ad_event_takes_its_trigger_into_the_second_pass(tmp_path, host_zone, host):
    host_zone(host)
    start = BERLIN_FALLS_BACK + 600
    log = ZonedLog("1.0", start, BERLIN).submit().ad(0, 0, GlobalJobId=f"ap#1.0#{start}").aborted(300)
    assert imported(tmp_path, log)[0][:2] == (start, start + 300)


def test_keys_are_kept_when_the_times_move(tmp_path):
    start, log, database = BERLIN_FALLS_BACK - DAY, tmp_path / "log", tmp_path / "db"
    across = ZonedLog("1.0", start, BERLIN).submit().execute(10).evicted(HOUR).execute(HOUR + 10)
    across.evicted(2 * HOUR).execute(2 * DAY)
    headless = ZonedLog("2.0", start, BERLIN).execute(20).evicted(90)
    import_into(database, write(log, across, headless))
    before = select(database, "SELECT attempt_key, started_at FROM attempt_rows ORDER BY cluster, attempt")
    with log.open("a") as file:
        file.write(ZonedLog("3.0", start + 3 * DAY, BERLIN).ran().text)
    import_into(database, log)
    after = select(database, "SELECT attempt_key, started_at FROM attempt_rows ORDER BY cluster, attempt")[:4]
    assert [row["attempt_key"] for row in after] == [row["attempt_key"] for row in before]
    assert [row["started_at"] - start for row in after] == [10, HOUR + 10, 2 * DAY, 20]


def test_a_copy_in_utc_dates_the_whole_log_until_it_is_forgotten(tmp_path):
    older = ZonedLog("1.0", JULY - 5000).ran(ticket=False)
    local = write(tmp_path / "local", older, ZonedLog("2.0", JULY).ran(ticket=False))
    in_utc = write(tmp_path / "utc", ZonedLog("2.0", JULY, None).ran(ticket=False))
    import_into(tmp_path / "alone", local)
    for number, order in enumerate(permutations([local, in_utc])):
        database = tmp_path / f"{number}.db"
        for log in order:
            import_into(database, log)
        assert jobs(database) == [(JULY - 5000, JULY - 4000, []), (JULY, JULY + 1000, [])]
        keep_up(database, forget, str(in_utc))
        assert whole_record(database) == whole_record(tmp_path / "alone")


@pytest.mark.parametrize("zone", [None, CHICAGO])
def test_copies_become_one_although_only_one_has_the_submit_event(tmp_path, zone):
    rotated = ZonedLog("1.0", JULY, zone).header(5).execute(10).terminated(1000)
    user = ZonedLog("1.0", JULY).ran(ticket=False)
    import_into(tmp_path / "db", write(tmp_path / "EventLog", rotated), write(tmp_path / "user", user))
    assert jobs(tmp_path / "db") == [(JULY, JULY + 1000, [])]
    assert select(tmp_path / "db", "SELECT attempts FROM jobs") == [{"attempts": 1}]


@pytest.mark.parametrize("zone", [None, CHICAGO])
def test_an_untrusted_log_does_not_move_a_trusted_one(tmp_path, zone):
    trusted = write(tmp_path / "trusted", ZonedLog("1.0", JULY).ran(ticket=False))
    untrusted = Source(str(write(tmp_path / "user", ZonedLog("1.0", JULY, zone).ran())), trusted=False)
    import_into(tmp_path / "db", trusted, untrusted)
    rows = select(tmp_path / "db", "SELECT submitted_at, inferred FROM job_rows WHERE trusted")
    assert rows == [{"submitted_at": JULY - 5 * HOUR, "inferred": '["zone"]'}]


def test_an_absence_from_the_queue_is_not_left_behind_as_a_job(tmp_path):
    log = write(tmp_path / "log", ZonedLog("1.0", JULY, "Asia/Tokyo").submit())
    import_into(tmp_path / "db", log)

    async def find_absent(database):
        absence = LeftQueue(1, 0, 0, JULY + DAY, queued_at=JULY + 9 * HOUR)
        await (await Pipeline.open(database)).observe("ap", address("ap.example.org", "192.0.2.1"), [absence])

    keep_up(tmp_path / "db", find_absent)
    with log.open("a") as file:
        file.write(ZonedLog("2.0", JULY + DAY, "Asia/Tokyo").ran().text)
    import_into(tmp_path / "db", log)
    assert [job[0] for job in jobs(tmp_path / "db")] == [JULY, JULY + DAY]


@pytest.mark.parametrize("zone", [CHICAGO, "Asia/Tokyo"])
def test_pruning_goes_by_the_true_times(tmp_path, zone):
    first, again = ZonedLog("1.0", JULY, zone).ran(), ZonedLog("1.0", JULY + 2000, zone).ran()
    imported(tmp_path, first, again)

    async def prune(database):
        await Maintenance(await Pipeline.open(database), time.time).prune(JULY + 1500)

    keep_up(tmp_path / "db", prune)
    keep_up(tmp_path / "db", rebuild)
    assert jobs(tmp_path / "db") == [(JULY + 2000, JULY + 3000, [])]
    import_into(tmp_path / "db", write(tmp_path / "copy", first, again))
    assert jobs(tmp_path / "db") == [(JULY + 2000, JULY + 3000, [])]


@pytest.mark.parametrize("seed", range(12))
def test_the_record_does_not_depend_on_how_the_logs_were_read(tmp_path, seed):
    chance = random.Random(seed)
    zone, host = chance.choice([BERLIN, "Europe/London"]), ZoneInfo(chance.choice(["UTC", BERLIN, CHICAGO]))
    tickets = chance.random() < 0.6
    plans = [
        (f"{n}.0", BERLIN_FALLS_BACK + chance.randrange(-3 * DAY, DAY), chance.randrange(500, 2 * DAY))
        for n in range(1, 7)
    ]

    def events(zone, plans):
        logs = [ZonedLog(job_id, start, zone) for job_id, start, _ in plans]
        for log, (_, _, seconds) in zip(logs, plans, strict=True):
            log.submit().execute(7).evicted(seconds // 2).execute(seconds // 2 + 9).terminated(seconds)
            if tickets and log.cluster % 2:
                log.with_ticket(seconds)
        data = text_of(*logs).encode()
        return parse(data, offset=0, state=ParserState(), zone=host, final=True, zone_is_guess=True).events

    files = [File("user", events(zone, plans)), File("other", events(chance.choice([None, zone]), plans[:4]))]
    whole = whole_record(feed(tmp_path / "whole", at_once(files)))
    assert [row["attempts"] for row in whole if "attempts" in row] == [2] * 6
    assert whole_record(feed(tmp_path / "pieces", in_pieces(chance, files), daemon=True)) == whole
