import pytest

from condor_ledger.errors import LedgerError
from condor_ledger.ingest import read_ahead
from tests.support.logtext import JobLog
from tests.support.paths import RECORDINGS
from tests.support.record import import_into, whole_record


@pytest.fixture
def use_a_second_process(monkeypatch):
    def use():
        monkeypatch.setattr(read_ahead, "_WORTHWHILE_BYTES", 0)
        monkeypatch.setattr(read_ahead, "usable_cores", lambda: 2)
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


@pytest.mark.parametrize("is_large", [False, True])
def test_a_name_that_is_not_utf_8_costs_only_its_own_log(tmp_path, use_a_second_process, caplog, is_large):
    (logs := tmp_path / "logs").mkdir()
    JobLog("1.0").submit().write(logs / "job.log")
    JobLog("2.0").submit().write(logs / "caf\udce9.log")
    (logs / "caf\udce9.txt").write_text("notes")
    if is_large:
        use_a_second_process()
    summary = import_into(tmp_path / "db", logs)
    assert (summary.jobs, summary.skipped_files) == (1, 2)
    problem = f"cannot read {logs}/caf\ufffd.log: its path is not valid UTF-8, so rename it"
    assert caplog.messages == [problem]
    with pytest.raises(LedgerError, match="not valid UTF-8"):
        import_into(tmp_path / "db", logs / "caf\udce9.log")
