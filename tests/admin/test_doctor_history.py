"""How far `doctor` finds the history to reach."""

import pytest

from condor_ledger.admin.doctor.history import EPOCH, FINAL, Reach, check_rotation, measure
from condor_ledger.schedd.messages import Settings

DAY, NOW = 86400, 1_800_000_000
BY_SETUP = {"MAX_HISTORY_LOG": "100000000", "MAX_HISTORY_ROTATIONS": "5"}


def test_the_reach_is_from_the_first_ad_of_the_oldest_file(tmp_path):
    ad = "EnteredCurrentStatus = {}\n*** Offset = 0\n"
    days = {"history": 1, "history.20270102T000000": 3, "history.20270101T000000": 5, "history.bak": 9}
    for name, age in days.items():
        (tmp_path / name).write_text(ad.format(NOW - age * DAY) + ad.format(NOW))

    assert measure(tmp_path / "history", NOW) == Reach(6 * len(ad.format(NOW)), 5 * DAY)
    assert measure(tmp_path / "epoch_history", NOW) == measure(tmp_path / "no/history", NOW) == Reach()


@pytest.mark.parametrize(
    ("values", "reach", "advised_rotations"),
    [
        ({}, Reach(), 5),
        ({}, Reach(5_000_000, DAY), None),
        ({}, Reach(7_000_000, DAY), 5),
        (BY_SETUP, Reach(), None),
        (BY_SETUP, Reach(200_000_000, DAY), 14),
        ({**BY_SETUP, "ROTATE_HISTORY_DAILY": "true"}, Reach(1000, DAY), 7),
        ({"ENABLE_HISTORY_ROTATION": "false"}, Reach(10**10, DAY), None),
    ],
)
def test_the_rotated_files_should_last_a_week(values, reach, advised_rotations):
    finding = check_rotation(FINAL, reach, Settings(True, "", values, {}))

    assert finding.status == ("warning" if advised_rotations else "ok")
    if advised_rotations:
        assert finding.fix_lines[1] == f"MAX_HISTORY_ROTATIONS = {advised_rotations}"


def test_the_epoch_history_has_limits_of_its_own():
    settings = Settings(True, "", {**BY_SETUP, "ENABLE_HISTORY_ROTATION": "false"}, {})

    assert check_rotation(EPOCH, Reach(), settings).fix_lines[0] == "MAX_EPOCH_HISTORY_LOG = 100000000"
