from zoneinfo import ZoneInfo

import pytest

from tests.events.reading import HEADER, epoch, read, read_in_chunks, record

BERLIN = ZoneInfo("Europe/Berlin")


def log_of(*stamps):
    return "".join(record(11, "Job was unsuspended.", stamp) for stamp in stamps)


def times(log, **options):
    return [event.time for event in read(log, **options).events]


@pytest.mark.parametrize(
    ("stamp", "utc", "millis"),
    [
        ("2023-07-01 12:00:00", "2023-07-01 10:00:00", None),
        ("2023-07-01T12:00:00.5", "2023-07-01 10:00:00", 500),
        ("2023-07-01 12:00:00-03:30", "2023-07-01 15:30:00", None),
        ("07/01 12:00:00.123456", "2024-07-01 10:00:00", 123),
        ("07/01 12:00:00.007Z", "2024-07-01 12:00:00", 7),
    ],
)
def test_date_styles(stamp, utc, millis):
    (event,) = read(log_of(stamp), zone=BERLIN).events
    assert (event.time, event.millis) == (epoch(utc), millis)


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        (["12/31", "01/01", "12/31", "01/01"], ["2024-12-31", "2025-01-01", "2024-12-31", "2025-01-01"]),
        (["05/30", "03/30"], ["2024-05-30", "2024-03-30"]),
        (["03/20", "12/29", "06/01"], ["2024-03-20", "2024-12-29", "2025-06-01"]),
        (["02/29", "2020-12-31", "01/02"], ["2024-02-29", "2020-12-31", "2021-01-02"]),
        (["2023-02-27", "02/29"], ["2023-02-27", "2023-03-01"]),
    ],
)
def test_years_follow_the_order(days, expected):
    assert times(log_of(*(f"{day} 00:00:00" for day in days))) == [epoch(day) for day in expected]


def test_the_repeated_hour_is_resolved_by_order_wherever_reading_resumes():
    local = ["02:30:00", "02:29:58", "02:59:59", "02:00:00", "02:59:59", "02:00:01", "02:45:00", "03:00:00"]
    utc = ["00:30:00", "00:29:58", "00:59:59", "01:00:00", "00:59:59", "01:00:01", "01:45:00", "02:00:00"]
    data = log_of(*(f"10/27 {time}" for time in local)).encode()
    for cuts in ([], range(len(data))):
        events, *_ = read_in_chunks(data, cuts, zone=BERLIN)
        assert [event.time for event in events] == [epoch(f"2024-10-27 {time}") for time in utc]


@pytest.mark.parametrize(
    "stamp", ["13/01 00:00:00", "04/31 00:00:00", "01/01 24:00:00", "0000-01-01 00:00:00"]
)
def test_an_impossible_date_costs_only_its_event(stamp):
    parsed = read(log_of(stamp, "06/01 00:00:00"))
    assert [damage.problem for damage in parsed.damage] == ["impossible date"]
    assert [event.time for event in parsed.events] == [epoch("2024-06-01")]


def test_a_rewritten_header_does_not_move_the_events_below_it():
    parsed = read(record(8, HEADER, "01/10 00:00:00", "-01.-01.-01") + log_of("03/05 10:00:00"), year=1999)
    assert parsed.events[0].time == epoch("2024-03-05 10:00:00")


def test_event_time_corrects_the_year_after_a_long_silence():
    note = record(
        28, 'Job ad information event triggered.\nEventTime = "2027-06-02T00:00:00"', "06/02 00:00:00"
    )
    log = log_of("06/01 00:00:00") + note + log_of("06/03 00:00:00")
    assert times(log) == [epoch("2024-06-01"), epoch("2027-06-02"), epoch("2027-06-03")]
