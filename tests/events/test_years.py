from datetime import UTC

import pytest

from condor_ledger.events.years import first_year
from tests.events.reading import HEADER, TERMINATED, ad, as_json, epoch, record


def on(*days):
    return "".join(record(11, "Job was unsuspended.", f"{day} 12:00:00") for day in days)


def year_of(log, modified="2031-06-01", year=None):
    data = log.encode()
    chunks = (data[start : start + 50] for start in range(0, len(data), 50))
    return first_year(chunks, zone=UTC, modified_at=epoch(modified), year=year).year


@pytest.mark.parametrize(
    "evidence",
    [
        on("2024-01-03"),
        as_json(ad(11)),
        record(8, HEADER, "11/30 00:00:00", "-01.-01.-01"),
        record(
            28, 'Job ad information event triggered.\nEventTime = "2024-01-03T00:00:00"', "01/03 00:00:00"
        ),
        record(
            5,
            f"{TERMINATED}\n\n\tJob terminated of its own accord at 2023-12-31T23:30:00Z.",
            "01/01 00:30:00",
        ),
    ],
)
def test_evidence_wins_and_is_counted_back_over_new_year(evidence):
    assert year_of(on("12/30") + evidence, year=2010) == 2023


def test_a_job_s_note_is_no_evidence():
    assert year_of(record(8, HEADER, "03/05 10:00:00")) == 2031


def test_the_given_year_is_that_of_the_first_event():
    assert year_of(on("12/30", "01/02"), year=2010) == 2010


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        ([], 2031),
        (["05/01"], 2031),
        (["06/01"], 2031),
        (["07/01"], 2030),
        (["12/30", "01/02"], 2030),
        (["12/30", "06/01", "12/01", "01/02"], 2029),
        (["12/30", "02/29"], 2027),
    ],
)
def test_the_last_event_is_not_after_the_file_s_time(days, expected):
    assert year_of(on(*days)) == expected


def test_29_february_overrules_the_given_year():
    assert year_of(on("02/29"), year=2023) == 2024


def test_a_dated_log_costs_one_chunk():
    chunks = iter([on("2024-01-03").encode(), b"unread"])
    assert first_year(chunks, zone=UTC, modified_at=0, year=None) == (2024, False)
    assert list(chunks) == [b"unread"]
