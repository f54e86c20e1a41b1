"""The HTCondor snippet after a site's own settings, as HTCondor's parser reads it."""

import json
import subprocess
import sys

import pytest

from condor_ledger.admin.setup.files import HISTORY_SNIPPET, SNIPPET, system_files

ENDINGS = ["", "_MAX_SIZE", "_MAX_ROTATIONS", "_FORMAT_OPTIONS", "_JOB_AD_INFORMATION_ATTRS"]
NAMES = tuple(f"EVENT_LOG{ending}" for ending in ENDINGS)
READ = "import htcondor2, json, sys; print(json.dumps([htcondor2.param.get(n) for n in sys.argv[1:]]))"


def settings(folder, site, path=SNIPPET, names=NAMES):
    (snippet,) = (file for file in system_files(["/x"], set()) if file.path == path)
    (folder / "config").write_text(f"LOG = /log\n{site}\n{snippet.content.decode()}")
    environment = {"CONDOR_CONFIG": str(folder / "config")}
    read = subprocess.run(
        [sys.executable, "-c", READ, *names], env=environment, capture_output=True, text=True
    )
    assert not read.stderr
    return json.loads(read.stdout)


@pytest.mark.parametrize(
    ("site", "size", "rotations"),
    [
        ("", 100_000_000, 10),
        ("EVENT_LOG_MAX_SIZE = -1", 100_000_000, 10),
        ("EVENT_LOG_MAX_SIZE = 5000\nEVENT_LOG_MAX_ROTATIONS = 50", 100_000_000, 50),
        ("EVENT_LOG_MAX_SIZE = 5000000000\nEVENT_LOG_MAX_ROTATIONS = 2", 5_000_000_000, 10),
        ("EVENT_LOG_MAX_SIZE = 0\nEVENT_LOG_MAX_ROTATIONS = 0", 0, 0),
    ],
)
def test_limits_only_grow(tmp_path, site, size, rotations):
    path, *limits, _, _ = settings(tmp_path, site)

    assert path == "/log/EventLog"
    assert [int(limit) for limit in limits] == [size, rotations]


@pytest.mark.parametrize("size", ["1024 * 1024 * 1024", "2 Gb"])
def test_an_expression_or_a_mistake_is_left_alone(tmp_path, size):
    assert settings(tmp_path, f"EVENT_LOG_MAX_SIZE = {size}")[1] not in (100_000_000, "100000000")


def test_the_path_format_and_attributes_of_a_site_stay(tmp_path):
    site = (
        "EVENT_LOG = /data/events\nEVENT_LOG_FORMAT_OPTIONS = JSON\nEVENT_LOG_JOB_AD_INFORMATION_ATTRS = GUID"
    )

    path, _, _, options, attributes = settings(tmp_path, site)

    assert (path, options) == ("/data/events", "JSON")
    assert {"GUID", "GlobalJobId", "Owner", "PublicClaimId"} <= set(attributes.split())


@pytest.mark.parametrize("history", ["HISTORY", "EPOCH_HISTORY"])
@pytest.mark.parametrize(
    ("size", "rotations", "expected"),
    [
        ("", "", ["100000000", "5"]),
        ("1000", "8", ["100000000", "8"]),
        ("200000000", "1", ["200000000", "5"]),
        ("5000000000", "1", ["5000000000", "1"]),
        ("20 * 1024 * 1024", "365", ["20 * 1024 * 1024", "365"]),
        ("2 Gb", "3", ["2 Gb", "3"]),
    ],
)
def test_the_historys_limits_only_grow(tmp_path, history, size, rotations, expected):
    names = [f"MAX_{history}_LOG", f"MAX_{history}_ROTATIONS"]
    site = f"{names[0]} = {size}\n{names[1]} = {rotations}"

    assert settings(tmp_path, site, HISTORY_SNIPPET, names) == expected


def test_an_epoch_history_that_the_site_turned_off_stays_off(tmp_path):
    assert settings(tmp_path, "JOB_EPOCH_HISTORY =", HISTORY_SNIPPET, ["JOB_EPOCH_HISTORY"]) == [None]
