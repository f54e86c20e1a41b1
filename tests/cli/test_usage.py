"""What `show` says of requests and use."""

import pytest

from condor_ledger.reports.wording import stderr_path
from tests.cli.test_show import told
from tests.reports.samples import Sample
from tests.support.paths import RECORDINGS


def story_of(case):
    return told("1.0", "--log", RECORDINGS / "cases" / f"{case}.log")


def test_an_idle_gpu_is_told_before_the_attempts():
    top, _, attempt = story_of("idle-gpu").partition("Attempt 1 on")
    assert "Warning: idle GPU The job had 1 GPU for 5h 59m and left it idle." in top
    assert "Site Site-A Memory 900 MB of 24,576 MB requested (4%)" in attempt
    assert "28s of CPU time Disk 977 MB of 1,024 MB requested (95%) GPU 0 of 1 GPU requested" in attempt


def test_a_killed_job_s_peak_is_a_lower_bound_and_its_zero_cpu_time_is_no_measurement():
    story = story_of("memory-kill")
    assert "at least 40,877 MB of 40,960 MB requested (>99%); it was stopped for needing more" in story
    assert "CPU 1 core requested; its use is not recorded" in story


def test_each_attempt_is_compared_with_its_own_request():
    story = story_of("peak-carried-over")
    assert "at least 9,000 MB of 20,480 MB requested (44%)" in story
    assert "at least 4,090 MB of 4,096 MB requested" in story


@pytest.mark.parametrize(
    ("usage", "words", "warns"),
    [
        (None, "2 GPUs requested; its use is not", False),
        (1.8, "(90%)", False),
        (0.04, "them only 2% busy", True),
    ],
)
def test_only_a_measured_gpu_is_idle(tmp_path, usage, words, warns):
    sample = Sample(tmp_path / "ledger.db")
    sample.job("1.0", {"gpus": 2, "request_gpus": 2, "gpu_usage": usage})
    story = told("1.0", "--db", sample.path)
    assert words in story
    assert ("idle GPU" in story) == warns


def test_the_batch_the_dag_and_the_stderr_path(tmp_path):
    sample = Sample(tmp_path / "ledger.db")
    attributes = {"Err": "fit.err", "Iwd": "/home/alice/wf"}
    sample.job(
        "12.0", batch_name="wf.dag+11", dag_job_id="11.0", inferred=["dag_job_id"], attributes=attributes
    )
    story = told("12.0", "--db", sample.path)
    assert "Batch wf.dag+11 DAG 11.0 (inferred from the batch name) Stderr /home/alice/wf/fit.err" in story


@pytest.mark.parametrize(
    ("attributes", "path"),
    [
        ({"err": "./logs/a.err", "IWD": "/w/"}, "/w/logs/a.err"),
        ({"Err": "/x/a.err", "Iwd": "/w"}, "/x/a.err"),
        ({"Err": "/x/a.err"}, "/x/a.err"),
        ({"Err": "/dev/null", "Iwd": "/w"}, None),
        ({"Err": "a.err"}, None),
        ({"Err": 7, "Iwd": "/w"}, None),
    ],
)
def test_stderr_path(attributes, path):
    assert stderr_path(attributes) == path
