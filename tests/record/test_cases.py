"""Small logs, each of a kind that is easy to misread, with values worked out from their events."""

import pytest

from tests.support.paths import RECORDINGS
from tests.support.record import import_into, select

CASES = RECORDINGS / "cases"


@pytest.fixture
def read(tmp_path):
    def read(log, columns, view="attempts"):
        database = tmp_path / "ledger.db"
        import_into(database, CASES / f"{log}.log" if isinstance(log, str) else log)
        rows = select(database, f"SELECT {columns} FROM {view}")
        return [tuple(row.values()) for row in rows]

    return read


def test_a_job_that_fails_loses_its_time(read):
    assert read("every-job-fails", "result, exit_code, exit_signal, kept_seconds, lost_seconds", "jobs") == [
        ("failed", 1, None, 0, 14_400),
        ("failed", 255, None, 0, 14_400),
        ("failed", None, 11, 0, 14_400),
        ("failed", None, 9, 0, 14_400),
    ]
    assert set(read("every-job-fails", "outcome, result, cause")) == {("completed", "failed", "job")}


def test_a_post_script_has_the_last_word(read):
    jobs = read("post-script-fails", "dag_node, result, exit_code, post_script_exit_code", "jobs")
    assert jobs == [("fit", "failed", 0, 1), ("fit", "failed", 0, 1), ("fit", "failed", 0, 2)]
    assert set(read("post-script-fails", "result, cause, kept_seconds")) == {("failed", "job", 0)}


def test_output_that_comes_back_as_a_job_is_removed_is_no_checkpoint(read):
    attempts = read("removed-with-output", "outcome, cause, checkpoints, lost_seconds")
    assert attempts == [("removed", "policy", 0, 72_000), ("removed", "user", 0, 72_000)]


def test_a_memory_kill_does_not_erase_the_checkpoint_before_it(read):
    columns = "checkpoints, kept_seconds, lost_seconds, peak_memory_mb"
    assert read("checkpoint-then-memory-kill", columns) == [(1, 14_385, 35, 2040)]


@pytest.mark.parametrize(
    ("log", "count"),
    [("rescheduled", 26), ("rescheduled-old-schedd", 2), (RECORDINGS / "htcondor-25/old-schedd.log", 3)],
)
def test_a_rescheduled_job_has_no_error_and_loses_nothing(read, log, count):
    *moved, last = read(log, "outcome, result, reason_code, checkpoints, lost_seconds")
    assert moved == [("rescheduled", None, 1025, 1, 0)] * count
    assert last == ("completed", "succeeded", None, 0, 0)


@pytest.mark.parametrize(("log", "peaks"), [("memory-kill", [40_877]), ("peak-carried-over", [9000, 4090])])
def test_the_peak_is_the_attempts_own_and_heeds_a_kills_reason(read, log, peaks):
    assert read(log, "peak_memory_mb") == [(peak,) for peak in peaks]


def test_a_broken_plugin_is_the_hosts_fault_and_failed_the_input(read):
    attempts = read("plugin-broken-on-host", "host, cause, reason_code, reason_subcode")
    assert attempts[::2] == [("wn1.example.org", "host", 13, -1004)] * 4


def test_a_host_that_is_out_of_memory_is_to_blame(read):
    assert read("host-out-of-memory", "outcome, cause") == [("error", "host")] * 2


def test_a_hold_on_exit_is_the_jobs_own_failure(read):
    held = read(
        "on-exit-hold-bad-host", "cause, result, exit_code, inferred", "attempts WHERE outcome = 'held'"
    )
    assert held == [("job", "failed", None, '["result"]')] * (
        (CASES / "on-exit-hold-bad-host.log").read_text().count("Job was held")
    )


@pytest.mark.parametrize("log", ["dataflow-skipped", RECORDINGS / "htcondor-25/common-files.EventLog"])
def test_a_skipped_dataflow_job_never_started(read, log):
    assert read(log, "state, result, starts, hosts", "jobs")[-1] == ("completed", "succeeded", 0, "[]")
    assert read(log, "executed, disk_mb, cpu_seconds", "attempts WHERE reason IS NOT NULL") == [
        (0, None, None)
    ]


def test_requests_use_and_site_are_kept(read):
    requests = "request_cpus, request_gpus, request_memory_mb, request_disk_mb"
    assert read("idle-gpu", requests) == [(1, 1, 24_576, 1024)]
    use = "peak_memory_mb, disk_mb, gpu_usage, bytes_sent, bytes_received, site"
    assert read("idle-gpu", use) == [(900, 977, 0, 7458, 5_474_534, "Site-A")]


def test_attempts_that_break_off_keep_their_site(read):
    assert read("bad-site", "site", "attempts WHERE outcome = 'disconnected'") == [("Site-Bad",)] * 12
