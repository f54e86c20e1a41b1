import os

import pytest

from condor_ledger.errors import LedgerError
from condor_ledger.ingest import read_ahead
from tests.support.paths import RECORDINGS
from tests.support.record import import_into, whole_record


@pytest.fixture
def use_a_second_process(monkeypatch):
    def use():
        monkeypatch.setattr(read_ahead, "_WORTHWHILE_BYTES", 0)
        monkeypatch.setattr(os, "cpu_count", lambda: 2)
        monkeypatch.delattr(read_ahead, "read_to_end")  # in this process only

    return use


def test_the_record_and_the_summary_are_the_same(tmp_path, use_a_second_process):
    logs = RECORDINGS / "scenarios", RECORDINGS / "rotation-text"
    expected = import_into(tmp_path / "here.db", *logs)
    use_a_second_process()
    assert import_into(tmp_path / "ahead.db", *logs) == expected
    assert whole_record(tmp_path / "ahead.db", keys=True) == whole_record(tmp_path / "here.db", keys=True)
    assert import_into(tmp_path / "ahead.db", *logs).events == 0


def test_its_failure_keeps_its_message(tmp_path, use_a_second_process):
    use_a_second_process()
    with pytest.raises(LedgerError, match=r"absent\.log"):
        import_into(tmp_path / "db", tmp_path / "absent.log")
