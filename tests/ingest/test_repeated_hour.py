from datetime import UTC, datetime
from itertools import permutations

import pytest

from tests.support.logtext import JobLog
from tests.support.record import import_into, select

# As a wall clock in Chicago shows it: the hour from 01:00 comes twice.
ONE_O_CLOCK = datetime(2025, 11, 2, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("submitted", [-600, 300])
def test_a_quiet_log_follows_the_busy_one_into_the_second_pass(tmp_path, submitted):
    job = JobLog("1.0", ONE_O_CLOCK).submit(submitted).execute(600).image_size(900).terminated(4000)
    before = 1 if submitted < 0 else 0
    other = JobLog("2.0", ONE_O_CLOCK).submit(3500).aborted(10)  # the clock goes back between these two
    quiet = job.write(tmp_path / "quiet.log")
    (busy := tmp_path / "busy.log").write_text(
        "".join([*job.records[:before], other.text, *job.records[before:]])
    )
    for number, order in enumerate(permutations([quiet, busy])):
        for log in order:
            import_into(tmp_path / f"{number}.db", log, timezone="America/Chicago")
        assert select(
            tmp_path / f"{number}.db", "SELECT started_at, wall_seconds, outcome FROM attempts"
        ) == [{"started_at": "2025-11-02T07:10:00Z", "wall_seconds": 3400, "outcome": "completed"}]
