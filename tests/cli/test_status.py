import csv
import gzip
import sqlite3
from contextlib import closing

import pytest

from tests.support.ledger import ledger, rows
from tests.support.logtext import T0, JobLog
from tests.support.paths import RECORDINGS
from tests.support.record import import_into
from tests.support.waiting import wait_until


def test_position_lag_damage_and_gaps_in_each_format(tmp_path):
    log, old, database = tmp_path / "EventLog", tmp_path / "EventLog.3", tmp_path / "db"
    start = JobLog().header().submit().text
    old.write_text(f"{start}junk\n{JobLog().execute(5).text}")
    after = JobLog().header(500).evicted(600).text
    log.write_text(after.replace("sequence=1", "sequence=4").replace(" offset=0", " offset=9"))
    import_into(database, log)
    position = log.stat().st_size
    JobLog().aborted(700).append_to(log)
    lag = log.stat().st_size - position

    (source,) = rows("status", "--db", database)
    (line,) = csv.DictReader(ledger("status", "--db", database, "--format", "csv").stdout.splitlines())
    expected = {"source": str(log), "position": position, "lag_bytes": lag, "damaged_records": 1, "gaps": 1}
    for name, value in expected.items():
        assert (source[name], line[name]) == (value, str(value))
    assert [(d["file"], d["offset"]) for d in source["damage_list"]] == [(str(old), len(start))]
    table = ledger("status", "--db", database, env={"COLUMNS": 300}).stdout
    assert f"byte {position}, {lag} bytes behind" in table
    assert f"{old}, 5 bytes at offset {len(start)}" in table
    assert "EVENT_LOG_MAX_ROTATIONS" in table


def test_a_compressed_log_that_was_read_is_not_behind(tmp_path):
    (tmp_path / "log.gz").write_bytes(gzip.compress(JobLog().submit().execute(1).terminated(2).text.encode()))
    assert [source["lag_bytes"] for source in rows("status", "--log", tmp_path / "log.gz")] == [0]


def test_it_tells_whether_a_daemon_follows(tmp_path, start_daemon):
    daemon = start_daemon(JobLog().submit().write(tmp_path / "log"))
    assert [source["followed"] for source in daemon.rows("status")] == [True]
    daemon.stop()
    assert [source["followed"] for source in daemon.rows("status")] == [False]


def test_the_queue_is_not_listed_as_a_log(pool, start_daemon):
    daemon = start_daemon(env=pool.environment)
    job = pool.submit(hold=True)  # which only the queue shows
    wait_until(lambda: daemon.rows("jobs", job, "--state", "held"), "the queue to be seen")
    assert [source["source"] for source in daemon.rows("status")] == [str(pool.event_log)]


@pytest.mark.slow
def test_of_ten_thousand_sources_the_troubled_come_first(tmp_path):
    database = tmp_path / "db"
    import_into(database, JobLog().submit().write(tmp_path / "log"))
    (tmp_path / "torn").write_text(f"{JobLog('2.0').submit().text}junk\n{JobLog('2.0').execute(1).text}")
    import_into(database, tmp_path / "torn")
    with closing(sqlite3.connect(database)) as connection:
        connection.executescript("CREATE TEMP TABLE copy AS SELECT * FROM files WHERE file_id = 1")
        connection.execute("UPDATE copy SET file_id = 2")
        for _ in range(9998):
            connection.execute("UPDATE copy SET file_id = file_id + 1, log = path || file_id")
            connection.execute("INSERT INTO files SELECT * FROM copy")
        connection.commit()
    lines = ledger("status", "--db", database, env={"COLUMNS": 300}).stdout.splitlines()
    assert lines[1] == "10,000 sources: 0 unreadable, 0 with gaps, 1 with damage, 0 behind."
    assert lines[3] == str(tmp_path / "torn")
    assert len(lines) < 200
    assert len(rows("status", "--db", database)) == 10_000
    assert ledger("status", "--all", "--db", database).stdout.count("  position") == 10_000


def test_a_pause_is_told_while_it_lasts(tmp_path):
    import_into(tmp_path / "db", JobLog().submit().write(tmp_path / "log"))
    for switch, is_told in (("pause", True), ("resume", False)):
        ledger("rules", switch, "--db", tmp_path / "db")
        assert ("Rules are paused" in ledger("status", "--db", tmp_path / "db").stdout) is is_told


def test_a_missing_file_is_not_caught_up(tmp_path):
    database, log = tmp_path / "db", JobLog().submit().write(tmp_path / "log")
    import_into(database, log)
    size = log.stat().st_size
    assert [source["missing"] for source in rows("status", "--db", database)] == [False]
    log.unlink()
    (source,) = rows("status", "--db", database)
    assert (source["missing"], source["position"], source["lag_bytes"]) == (True, size, 0)
    (line,) = csv.DictReader(ledger("status", "--db", database, "--format", "csv").stdout.splitlines())
    assert line["missing"] == "true"
    table = ledger("status", "--db", database).stdout
    assert f"the file is missing; it was read up to byte {size}" in table
    assert "caught up" not in table


def test_standard_input_is_not_missing():
    (source,) = rows("status", "--log", "-", stdin=JobLog().submit().text)
    assert not source["missing"]


def test_a_backwards_gap_that_format_1_stored_ends_where_it_begins(tmp_path):
    import_into(tmp_path / "db", JobLog().submit().write(tmp_path / "log"))
    with closing(sqlite3.connect(tmp_path / "db")) as connection, connection:
        connection.execute("INSERT INTO gaps VALUES (1, 120, 60, 0, 'edited')")
    (gap,) = rows("status", "--db", tmp_path / "db")[0]["gap_list"]
    assert gap["after"] == gap["before"] == "1970-01-01T00:02:00Z"


def test_a_gap_is_dated_in_the_zone_that_its_log_states(tmp_path):
    def file(at):
        """Its stamps are five hours behind the UTC that its header gives."""
        text = JobLog().header(at).submit(at).text
        return text.replace(f"ctime={T0 + at}", f"ctime={T0 + at + 5 * 3600}")

    (tmp_path / "EventLog.3").write_text(file(0))
    later = file(600).replace("sequence=1", "sequence=4").replace(" offset=0", " offset=9")
    (tmp_path / "EventLog").write_text(later)
    (source,) = rows("status", "--log", tmp_path / "EventLog")
    (gap,) = source["gap_list"]
    assert (gap["after"], gap["before"]) == ("2026-09-21T19:13:20Z", "2026-09-21T19:23:20Z")


@pytest.mark.parametrize(
    ("name", "options", "inferred"),
    [
        ("no-year", [], ["year", "zone"]),
        ("no-year", ["--timezone", "UTC"], ["year"]),
        ("no-year", ["--timezone", "UTC", "--year", "2020"], []),
        ("other-zone", [], []),
    ],
)
def test_it_says_where_a_logs_times_rest_on_a_guess(name, options, inferred):
    arguments = ["status", "--log", RECORDINGS / "cases" / f"{name}.log", *options]
    assert rows(*arguments)[0]["inferred"] == inferred
    assert ("guess" in ledger(*arguments).stdout) == bool(inferred)
