import re
from collections import Counter
from contextlib import closing

import pytest

from condor_ledger.record import reservations
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.lists import list_attempts
from condor_ledger.store.reader import open_for_queries
from tests.reports.asking import ask, case, keyed, runs_in
from tests.reports.samples import NOON, Sample
from tests.support.paths import RECORDINGS, SHARED_LOGS, needs_shared_logs
from tests.support.record import import_into

HOUR = 3600
EXITED = {"outcome": "completed", "cause": "job", "result": "succeeded"}


def run(**fields):
    """An hour from noon on 4 cores with 8 GB, of which it used 1 core and 2 GB."""
    times = {"opened_at": NOON, "started_at": NOON, "ended_at": NOON + HOUR, "wall_seconds": HOUR}
    return (
        times | {"cpus": 4, "cpu_seconds": HOUR, "request_memory_mb": 8192, "peak_memory_mb": 2048} | fields
    )


def ledger_of(*attempts, **job):
    sample = Sample()
    for proc, attempt in enumerate(attempts):
        sample.job(f"1.{proc}", attempt, **job)
    return sample.connection


def parts(row, unit):
    return [row[f"{part}_{unit}_hours"] for part in ("reserved", "used", "unused", "unknown")]


def about(*amounts):
    return pytest.approx(list(amounts), abs=1e-6)


def test_an_idle_gpu(tmp_path):
    report = ask("resources", case(tmp_path, "idle-gpu"), "site")
    row, ran = keyed(report)["Site-A"], 21592 / HOUR  # 08:00:10 to 14:00:02
    assert parts(row, "gpu") == about(ran, 0, ran, 0)
    assert parts(row, "core") == about(ran, 28 / HOUR, ran - 28 / HOUR, 0)
    assert parts(row, "memory_gb") == about(24 * ran, 900 / 1024 * ran, (24 - 900 / 1024) * ran, 0)
    assert "GPUs sat idle in 1 attempt" in report.summary


def test_nothing_is_unused_of_attempts_that_were_stopped(tmp_path):
    (row,) = ask("resources", case(tmp_path, "peak-carried-over")).rows
    reserved, used = (20480 * 3590 + 4096 * 44) / 1024 / HOUR, (9000 * 3590 + 4090 * 44) / 1024 / HOUR
    assert parts(row, "memory_gb") == about(reserved, used, 0, reserved - used)
    assert parts(row, "core") == about(3634 / HOUR, 0, 0, 3634 / HOUR)
    assert (row["unused_memory_share"], row["unused_core_share"]) == (None, None)


@pytest.mark.parametrize(
    ("fields", "memory", "cores"),
    [
        ({}, [8, 2, 6, 0], [4, 1, 3, 0]),
        ({"peak_memory_mb": None, "cpu_seconds": None}, [8, 0, 0, 8], [4, 0, 0, 4]),
        ({"peak_memory_mb": 9000, "cpu_seconds": 5 * HOUR}, [8, 8, 0, 0], [4, 4, 0, 0]),
        ({"exit_signal": 9, "result": "failed"}, [8, 2, 0, 6], [4, 1, 3, 0]),
        ({"request_memory_mb": None, "machine": {"Memory": 4096}}, [4, 2, 2, 0], [4, 1, 3, 0]),
        ({"request_memory_mb": None, "machine": {"Memory": "a lot"}}, [0, 0, 0, 0], [4, 1, 3, 0]),
        ({"node_hosts": ["wn1", "wn2"]}, [16, 0, 0, 16], [4, 0, 0, 4]),
    ],
)
def test_an_attempt_that_exited_in_the_report_and_for_the_metrics(fields, memory, cores):
    ledger = ledger_of(run(**EXITED | fields))
    (row,) = ask("resources", ledger).rows
    assert (parts(row, "memory_gb"), parts(row, "core")) == (memory, cores)
    (attempt,) = list_attempts(ledger, Filters())
    assert [amount / 1024 for amount in reservations.memory_of(attempt).split()] == memory[1:]
    assert list(reservations.cores_of(attempt).split()) == cores[1:]


def test_a_gpu_that_nothing_measured_is_not_idle():
    (row,) = ask("resources", ledger_of(run(**EXITED, gpus=2), run(**EXITED, gpus=2, gpu_usage=1.5))).rows
    assert parts(row, "gpu") == [4, 1.5, 0.5, 2]
    assert row["idle_gpu_attempts"] == 0


def test_a_window_takes_its_part_of_an_attempt():
    (row,) = ask("resources", ledger_of(run(**EXITED)), since=NOON + 2700).rows
    assert parts(row, "core") == [1, 0.25, 0.75, 0]


def test_dagman_reserves_nothing():
    assert ask("resources", ledger_of(run(**EXITED), universe="scheduler")).rows == []


def test_the_report_and_the_metrics_agree_on_a_recording(tmp_path):
    import_into(tmp_path / "ledger.db", *(RECORDINGS / "htcondor-25" / "userlogs").iterdir())
    expected = Counter()
    with closing(open_for_queries(tmp_path / "ledger.db")) as db:
        for attempt in list_attempts(db, Filters()):
            ran = (attempt.wall_seconds or 0) / HOUR
            for use, amount in zip(reservations.USES, reservations.cores_of(attempt).split(), strict=True):
                expected[f"{use}_core_hours"] += amount * ran
            for use, amount in zip(reservations.USES, reservations.memory_of(attempt).split(), strict=True):
                expected[f"{use}_memory_gb_hours"] += amount * ran / 1024
        totals = ask("resources", db, "host", "hour").totals
    assert all(expected.values())
    assert {name: totals[name] for name in expected} == pytest.approx(expected, abs=1e-6)


@needs_shared_logs
def test_a_real_sweep_against_a_second_reading_of_its_log(tmp_path):
    log = SHARED_LOGS / "pool25" / "sweep-and-dags" / "EventLog"
    endings = re.findall(r"^005 \(009\.(\d+).*?Memory \(MB\) +: +(\d+) +500 ", log.read_text(), re.S | re.M)
    peaks = {int(proc): int(peak) for proc, peak in endings}
    ran = {each.job[1]: each.end - each.start for each in runs_in(log) if each.job[0] == 9}
    assert len(peaks) == 37
    import_into(tmp_path / "ledger.db", log)
    unused = sum((500 - peak) * ran[proc] for proc, peak in peaks.items()) / 1024 / HOUR
    row = keyed(ask("resources", tmp_path / "ledger.db", "cluster"))[9]
    assert row["unused_memory_gb_hours"] == pytest.approx(unused, abs=1e-6)
