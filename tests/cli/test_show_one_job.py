"""`show JOB --log` passes over the other jobs' events, and tells the same as after reading them all."""

import gzip
import random
import re
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from msgspec.structs import replace

from condor_ledger.events.parse import ParserState, parse
from condor_ledger.events.sieve import Sieve
from condor_ledger.events.utc_offsets import Pending
from condor_ledger.ingest import one_job
from condor_ledger.ingest.importer import scratch_database
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.job_names import parse_job_name
from condor_ledger.reports.lists import list_jobs
from condor_ledger.reports.story import read_stories
from condor_ledger.store.reader import open_for_queries
from condor_ledger.tail.model import Source
from tests.ingest.test_zones import ZonedLog, text_of, utc, write
from tests.support.ledger import ledger
from tests.support.logtext import T0, JobLog
from tests.support.paths import RECORDINGS
from tests.support.record import import_into

BERLIN = ZoneInfo("Europe/Berlin")
# Shortly before Berlin's clocks go back, before they go forward, and before its new year.
STARTS = [T0, 1_792_889_400, 1_774_745_400, 1_798_757_400]
JSON_EVENT = (
    '{\n  "Cluster": 7,\n  "EventTime": "%s",\n  "EventTypeNumber": 12,\n  "MyType": "JobHeldEvent",\n'
    '  "Proc": 1,\n  "Subproc": 0\n}\n'
)
XML_EVENT = (
    '<c>\n    <a n="Cluster"><i>7</i></a>\n    <a n="EventTime"><s>%s</s></a>\n'
    '    <a n="EventTypeNumber"><i>12</i></a>\n    <a n="Proc"><i>1</i></a>\n</c>\n'
)


# How far a host's clock is behind: around the ends of what repeats an offset, and enough to state another.
SKEWS = [-3600, -900, -781, -780, -750, -21, 61, 800, 840, 841, 900, 3600]


@pytest.fixture
def as_in_a_long_log(monkeypatch):
    monkeypatch.setattr("condor_ledger.events.sieve._BYTES_WITH_ALL_TRANSFERS", 9000)


def life(rng, job_id, start, *, tickets, ads, oddities):
    """A job's records, each with its time."""
    job, at = JobLog(job_id, start), 0

    def skew():
        return rng.choice(SKEWS) if rng.random() < oddities else 0

    def ad(trigger, **attributes):
        if rng.random() < ads:
            written = datetime.fromtimestamp(start + at - 366 * 86400 * (rng.random() < oddities / 9), UTC)
            job.ad(at, trigger, EventTime=f"{written:%Y-%m-%dT%H:%M:%S}", **attributes)

    if rng.random() < 0.9:
        job.submit(at, *rng.choice([()] * 9 + [("ap2.example.org", "192.0.2.2")]))
        created = start - skew()
        ad(
            0,
            **rng.choice(
                [{"GlobalJobId": f"schedd@ap.example.org#{job_id}#{created}"}] * 19 + [{"QDate": created}]
            ),
        )
    behind = skew()
    sends_output = rng.random() < 0.5 and behind > -900  # the sieve cannot see it make up for such a clock
    for left in range(rng.randint(1, 3), 0, -1):
        job.execute(at := at + rng.randint(1, 90), f"wn{rng.randrange(3)}")
        ad(1, JobCurrentStartExecutingDate=start + at - skew())
        job.image_size(at := at + rng.randint(1, 200))
        ad(6, TIER="Low")
        exited = datetime.fromtimestamp(start + at - behind, UTC)
        if sends_output:
            job.output_started(at).output_finished(at := at + (abs(skew()) or rng.choice([1, 100, 700])))
        if left > 2:
            job.held(at).released(at := at + 9)
            ad(13, EnteredCurrentStatus=start + at - skew())
        elif left > 1:
            job.evicted(at)
        elif rng.random() < 0.9:
            ticket = f"\n\tJob terminated of its own accord at {exited:%Y-%m-%dT%H:%M:%SZ} with exit-code 0."
            job.terminated(at)
            if rng.random() < tickets:
                job.records[-1] = job.records[-1].replace("\n...\n", f"\n{ticket}\n...\n")
    return [(datetime.fromisoformat(f"{each[18:37]}Z").timestamp(), each) for each in job.records]


def spoiled(rng, record, stamp):
    quoted = f"012 (007.001.000) {stamp} Job was held.\n\tnot really\n\tCode 1 Subcode 0"
    torn = record[: rng.randrange(len(record))]
    line = rng.choice(record.splitlines(keepends=True))
    return rng.choice(
        [
            torn,
            record.replace(line, ""),
            record.replace(line, line + line.replace("1", "2")),
            record.replace(line, line[:-1] + rng.choice([" ", "\r", ' = "a" = "b>', "\n"]) + "\n"),
            torn + "\0" * 9,
            record[:-12] + JSON_EVENT % stamp[:19],
            record[:-5] + " {\n  " + '"Cluster": 7\n  }\n...\n',
            record[:-5] + ' <c>\n    <a n="Cluster"><i>7</i></a>\n  </c>\n...\n',
            record + rng.choice([JSON_EVENT, XML_EVENT]) % stamp[:19],
            record + "no event\n",
            record.replace("\n", "\r\n"),
            record.replace("Job", "Jöb"),
            re.sub(r" \d\d:", " 25:", record, count=1),
            f'028 (008.000.000) {stamp} Job ad information event triggered.\nA = "x\n...\n{quoted}\n...\n'
            f'001 (008.000.000) {stamp} y"\nTriggerEventTypeNumber = 6\n...\n',
            f'001 (008.000.000) {stamp} Job executing on host: <a>\n\tA = "x\n...\n{quoted}\n...\n',
            f"007 (007.-1002.000) {stamp} Shadow exception!\n\tno common files\n...\n",
        ]
    )


def random_records(rng):
    start, span = rng.choice(STARTS), rng.choice([30, 2000, 6000])
    tickets, ads, damage = (
        rng.choice([0, 0.03, 1, 1]),
        rng.choice([0, 0, 0.1, 1]),
        rng.choice([0, 0.01, 0.05]),
    )
    zone, disorder = rng.choice([UTC, BERLIN, BERLIN]), rng.choice([0, 3, 100])
    oddities, line_end = rng.choice([0, 0, 0.02, 0.3]), rng.choice(["\n"] * 5 + ["\r\n"])
    form = rng.choice(["%Y-%m-%d %H:%M:%S"] * 3 + ["%m/%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.250%z"])
    ids = [f"{cluster}.{proc}" for cluster in (7, 8, 17) for proc in (0, 1, 2, 11)] + ["7.1"]
    ids += [f"9.{proc}" for proc in range(20)]
    timed = [
        each
        for job_id in ids
        for each in life(
            rng, job_id, start + rng.randrange(span), tickets=tickets, ads=ads, oddities=oddities
        )
    ]
    records = []
    for at, record in sorted(timed, key=lambda each: each[0] + rng.uniform(0, disorder)):
        stamp = datetime.fromtimestamp(at, zone).strftime(form)
        record = record[:18] + stamp + record[37:]
        records.append(spoiled(rng, record, stamp) if rng.random() < damage else record)
    return [record.replace("\n", line_end) for record in records]


def write_logs(rng, directory, records):
    """As one file, a packed one, rotated ones, or two logs that overlap."""
    cut = rng.randrange(len(records))
    header = JobLog().header().text * rng.randrange(2)
    files = rng.choice(
        [
            {"a.log": records},
            {"a.log": records},
            {"a.log.gz": records},
            {"a.log.1": [header, *records[:cut]], "a.log": [header.replace("=1 ", "=2 ", 1), *records[cut:]]},
            {"a.log": records[:cut], "b.log": records[cut // 2 :]},
        ]
    )
    for name, part in files.items():
        data = "".join(part).encode()
        (directory / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)


def stories(db, name):
    return list(read_stories(db, list(list_jobs(db, Filters(jobs=[name])))))


def warnings(caplog):
    """But for those about other jobs."""
    found = [message for message in caplog.messages if "appears twice" not in message]
    caplog.clear()
    return found


def compare(sources, choose, caplog):
    """Returns for how many of the chosen ids the quick way gave an answer."""
    answered = 0
    with scratch_database(sources) as path, closing(open_for_queries(path)) as everything:
        warned = warnings(caplog)
        for job_id in choose(sorted({job.job_id for job in list_jobs(everything, Filters())})):
            name = parse_job_name(job_id)
            with one_job.record_of_job(sources, job_id) as db:
                assert warnings(caplog) == ([] if db is None else warned), job_id
                if db is not None:
                    assert stories(db, name) == stories(everything, name), job_id
                    answered += 1
    return answered


@pytest.mark.usefixtures("as_in_a_long_log")
@pytest.mark.parametrize("seed", range(4))
def test_the_story_is_the_same_in_random_logs(seed, tmp_path, caplog, monkeypatch):
    rng, answered = random.Random(seed), 0
    for number in range(10):
        (directory := tmp_path / str(number)).mkdir()
        write_logs(rng, directory, random_records(rng))
        monkeypatch.setattr(one_job, "_BATCH_BYTES", rng.choice([9000, 1 << 20]))
        monkeypatch.setenv("TZ", rng.choice(["UTC", "Europe/Berlin"]))
        source = Source(str(directory), timezone=rng.choice([None, None, "Europe/Berlin"]), trusted=True)
        answered += compare([source], lambda ids: ["7.1", rng.choice(ids)], caplog)
    assert answered >= 5


@pytest.mark.usefixtures("as_in_a_long_log")
@pytest.mark.parametrize("seed", range(3))
def test_the_parser_learns_the_same_from_what_the_sieve_leaves(seed):
    rng, thinned = random.Random(seed), 0
    for _ in range(50):
        data = "".join(random_records(rng)).encode()
        data = data[: rng.randint(len(data) // 2, len(data))]
        how = {
            "offset": 100,
            "state": ParserState(year=2026),
            "zone": rng.choice([UTC, BERLIN]),
            "final": rng.random() < 0.5,
            "zone_is_guess": rng.random() < 0.7,
        }
        sifted = (sieve := Sieve(7, 1)).parse(data, **how)
        while needs := sieve.sighted.needs:
            sifted = (sieve := Sieve(7, 1, needs)).parse(data, **how)
        assert learned(sifted) == learned(parse(data, **how))
        thinned += any(vote.count > 1 for vote in votes(sifted))
    assert thinned


@pytest.mark.parametrize(
    ("first_lag", "others"),
    [
        (3600, f"EnteredCurrentStatus = {T0 + 300}"),  # five minutes early, after a wrong statement
        (0, f"EnteredCurrentStatus = {T0 + 600}\nEnteredCurrentStatus = {T0 - 3000}"),
    ],
)
def test_what_only_looks_like_a_repeat_is_parsed(first_lag, others):
    job = JobLog("8.0")
    for _ in range(50):  # more than is parsed in full on meeting a first ad
        job.ad(0, 13, EnteredCurrentStatus=T0 - first_lag)
    for line in (others, others, others, f"EnteredCurrentStatus = {T0 + 600}"):
        job.event(28, 600, f"Job ad information event triggered.\nTriggerEventTypeNumber = 13\n{line}")
    how = {"offset": 0, "state": ParserState(), "zone": UTC, "final": True, "zone_is_guess": True}
    assert learned(Sieve(7, 1).parse(job.text.encode(), **how)) == learned(parse(job.text.encode(), **how))


@pytest.mark.parametrize("place", [2, 3, 5])
def test_a_ticket_that_its_transfer_sets_apart_votes_only_for_itself(place):
    logs = [ZonedLog("8.0", T0, "UTC").ran(100)]
    for proc in range(6):
        job, end = ZonedLog(f"9.{proc}", T0, "UTC"), 3700 + 20 * proc
        if proc == place:
            job.output_started(end - 3600).output_finished(end - 1)
        logs.append(job.terminated(end).with_ticket(end))
    data = text_of(*logs).encode()
    how = {"offset": 0, "state": ParserState(), "zone": UTC, "final": True, "zone_is_guess": True}
    offsets = Counter()
    for vote in votes(Sieve(7, 1).parse(data, **how)):
        offsets[vote.offset] += vote.count
    assert offsets == {0: 6, -3600: 1}


def votes(parsed):
    return [event.dating.stated for event in parsed.events if getattr(event.dating, "stated", None)]


def learned(parsed):
    events, tally, pending = parsed.events, Counter(), parsed.state.pending
    for vote in votes(parsed):
        tally[vote.time // 900, vote.offset, vote.agrees, vote.in_header] += vote.count
    return (
        [event for event in events if (event.cluster, event.proc) == (7, 1)],
        tally,
        (events[0].time, events[-1].time, max(event.time for event in events)),
        (parsed.damage, parsed.consumed, parsed.first_event_offset),
        replace(parsed.state, pending=Pending(pending.header, pending.rotated_at)),
    )


@pytest.mark.parametrize("folder", sorted(path.name for path in RECORDINGS.iterdir() if path.is_dir()))
def test_the_story_is_the_same_in_the_recordings(folder, caplog):
    rng = random.Random(folder)
    logs = sorted(path for path in (RECORDINGS / folder).rglob("*") if path.name.endswith((".log", "Log")))
    answered = sum(
        compare([Source(str(log), trusted=True)], lambda ids: rng.sample(ids, min(2, len(ids))), caplog)
        for log in logs
    )
    assert answered


def test_the_other_jobs_are_not_in_the_record(tmp_path):
    jobs = [JobLog(f"1.{proc}").submit().execute(5).terminated(9) for proc in range(50)]
    (log := tmp_path / "job.log").write_text("".join(job.text for job in jobs))
    with one_job.record_of_job([Source(str(log), trusted=True)], "1.20") as db:
        assert [(job.job_id, job.wall_seconds) for job in list_jobs(db, Filters())] == [("1.20", 4)]


def test_a_story_from_a_database_loads_no_parser_rules_or_summary(tmp_path):
    import_into(tmp_path / "db", JobLog().submit().execute(5).terminated(9).write(tmp_path / "job.log"))
    shown = ledger("show", "1.0", "--db", tmp_path / "db", env={"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = set(re.findall(r"condor_ledger\.(\S+)", shown.stderr))
    assert "reports.story" in loaded
    assert loaded.isdisjoint({"events.records", "rules.facts", "reports.summary", "ingest"})


def test_another_job_names_the_schedd_and_damage_is_reported_once(tmp_path):
    other = JobLog("1.0").submit().ad(0, 0, GlobalJobId=f"pool-a@ap.example.org#1.0#{T0}")
    (log := tmp_path / "job.log").write_text(f"{other.text}no event\n{JobLog('2.0').submit(5).text}")
    shown = ledger("show", "2.0", "--log", log)
    assert shown.stdout.startswith("Job 2.0 on pool-a@ap.example.org:")
    assert shown.stderr.count("not an event") == 1


def submitted_at(sources, job_id):
    """By the quick way where it answers, as in the command."""
    with (
        one_job.record_of_job(sources, job_id) as db,
        scratch_database(sources) as path,
        closing(open_for_queries(path)) as everything,
    ):
        (story,) = stories(db or everything, parse_job_name(job_id))
    return story.job.submitted_at.timestamp()


def test_a_transfer_from_before_the_first_ticket_of_execution_still_tells_the_zone(tmp_path, monkeypatch):
    ticket = "\n\n\tJob terminated of its own accord at 2026-09-21T13:13:25Z with exit-code 0.\n...\n"
    slow = JobLog("1.0").submit().execute(1).output_started(5)  # stamped an hour after its ticket
    others = "".join(JobLog(f"2.{proc}").submit(6).text for proc in range(100))
    ending = JobLog("1.0").output_finished(300).terminated(300).text.removesuffix("\n...\n") + ticket
    (log := tmp_path / "job.log").write_text(slow.text + others + ending)
    monkeypatch.setattr(one_job, "_BATCH_BYTES", 9000)
    assert submitted_at([Source(str(log), trusted=True)], "2.50") == T0 + 6 - 3600


def test_a_slow_transfer_of_another_job_tells_that_the_clock_went_back(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "America/Phoenix")
    zone, winter = "America/Los_Angeles", utc("2026-11-10")
    before = ZonedLog("1.0", utc("2026-10-20"), zone).ran()
    slow = ZonedLog("2.0", winter, zone).submit().output_started(9)
    slow.output_finished(3000).terminated(3000).with_ticket(9)
    others = [ZonedLog(f"3.{proc}", winter + 5 + 9 * proc, zone).submit() for proc in range(3)]
    log = write(tmp_path / "job.log", before, slow, *others)
    assert submitted_at([Source(str(log), trusted=True)], "3.0") == winter + 5


def test_another_job_that_is_also_in_a_log_in_utc_tells_the_zone(tmp_path):
    (tmp_path / "utc.log").write_text(
        JobLog("1.1").submit().text.replace(" Job submitted", "Z Job submitted")
    )
    local = [JobLog(f"1.{proc}", T0 + 3600).submit(proc - 1) for proc in range(3)]
    (tmp_path / "local.log").write_text("".join(job.text for job in local))
    assert submitted_at([Source(str(tmp_path), trusted=True)], "1.2") == T0 + 1
