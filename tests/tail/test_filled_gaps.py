"""A rotated file that was missing is imported after all."""

import shutil

import pytest

from tests.support.paths import RECORDINGS
from tests.support.record import import_into, select, whole_record
from tests.tail.rotating_writer import FORMATS, RotatingWriter

GAPS = "SELECT after, before, certain, explanation FROM gaps ORDER BY after"


def recorded(folder):
    shutil.copytree(RECORDINGS / "rotation-text", folder)


def modelled(style):
    def write(folder):
        folder.mkdir()
        RotatingWriter(folder / "EventLog", style, max_size=2000, max_rotations=100).write(150)

    return pytest.param(write, id=style)


@pytest.mark.slow
@pytest.mark.parametrize("write", [recorded, *map(modelled, FORMATS)])
@pytest.mark.parametrize("order", [(2, 3, 4), (3, 4, 2)])
def test_a_gap_shrinks_and_goes_as_its_files_are_imported(tmp_path, write, order):
    logs, database = tmp_path / "logs", tmp_path / "db"
    write(logs)
    for age in order:
        (logs / f"EventLog.{age}").rename(tmp_path / f"away{age}")
    assert import_into(database, logs / "EventLog").gaps == 1
    for age in order:
        (tmp_path / f"away{age}").rename(logs / f"EventLog.{age}")
        assert import_into(database, logs / "EventLog").gaps == 0
        import_into(tmp_path / f"fresh{age}", logs / "EventLog")
        assert select(database, GAPS) == select(tmp_path / f"fresh{age}", GAPS)
        assert whole_record(database) == whole_record(tmp_path / f"fresh{age}")
    assert select(database, GAPS) == []
