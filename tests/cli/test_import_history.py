"""`import` and `--log` on history files."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from condor_ledger.ingest import read_ahead
from condor_ledger.ingest.read_ahead import ReadingSettings, read_batches
from condor_ledger.store.event_chunks import load_chunks
from condor_ledger.tail.model import Source
from tests.events.history_text import SECRET, final_ad, history, json_output
from tests.support.ledger import ledger, rows
from tests.support.logtext import JobLog
from tests.support.paths import RECORDINGS


def test_the_summary_tells_ads_from_events(tmp_path):
    (path := tmp_path / "history").write_bytes(history(7, 8))
    log = JobLog().submit().write(tmp_path / "log")
    assert ledger("import", path, log).stdout.startswith(
        "Read 1 event and 2 job ads from 2 files: 3 new jobs"
    )
    (summary,) = rows("import", "-", stdin=json_output(8, 9))
    assert (summary["events"], summary["new_jobs"], "ads" in summary) == (2, 1, False)


def test_the_environment_reaches_neither_the_database_nor_a_message(tmp_path):
    torn = final_ad(2)[: final_ad(2).index(SECRET) + len(SECRET)]
    (path := tmp_path / "history").write_text(final_ad(1) + torn + final_ad(3) + torn)
    database = tmp_path / "record" / "ledger.db"
    outputs = [ledger("import", path, "--db", database), ledger("status", "--db", database, check=False)]
    assert "Skipped 2 damaged records." in outputs[0].stdout
    assert not any(SECRET in output.stdout + output.stderr for output in outputs)
    assert not any(SECRET.encode() in file.read_bytes() for file in database.parent.iterdir())
    with closing(sqlite3.connect(database)) as db:
        chunks = load_chunks(db, [cluster << 32 for cluster in (1, 2, 3)]).chunks
    stored = [event for _, _, events in chunks for event in events]
    assert ([event.cluster for event in stored], SECRET in repr(stored)) == ([1, 3], False)


@pytest.mark.parametrize(
    "config",
    ['attributes = ["Tier"]', '[[rule]]\nname = "low"\naction = "notify"\nwhere = \'Tier == "Low"\''],
    ids=["attributes", "rule"],
)
def test_the_site_s_attributes_are_kept(tmp_path, config):
    (path := tmp_path / "history").write_text(final_ad(1, TIER='"Low"'))
    (config_path := tmp_path / "ledger.toml").write_text(config)
    ledger("import", path, "--config", config_path)
    for source in ([], ["--log", path]):
        assert '"Low"' in ledger("show", "1.0", "--format", "json", "--config", config_path, *source).stdout


def test_a_plain_import_does_not_load_the_bindings(tmp_path):
    (path := tmp_path / "history").write_bytes(history(1))
    argv = [sys.executable, "-X", "importtime", "-m", "condor_ledger", "import", "--trusted", path]
    assert "classad2" not in subprocess.run(argv, capture_output=True, text=True, check=True).stderr


def test_a_second_process_reads_the_same(tmp_path, monkeypatch):
    (path := tmp_path / "history").write_bytes(history(1, 2))

    def read():
        return list(read_batches([Source(str(path))], [], ReadingSettings(named=("Args",)), print, print))

    expected = read()
    monkeypatch.setattr(read_ahead, "_WORTHWHILE_BYTES", 0)
    monkeypatch.setattr(read_ahead, "usable_cores", lambda: 2)
    monkeypatch.delattr(read_ahead, "read_to_end")  # in this process only
    assert read() == expected
    assert expected[0].events[1].attributes["Args"] == "-n 3"


def test_the_schedd_s_history_of_itself_among_a_shell_s_matches_is_passed_over(tmp_path):
    (tmp_path / "schedd_daemon_history").write_text('MyType = "Scheduler"\n*** SCHEDD CurrentTime = 1\n')
    history = RECORDINGS / "history" / "endings-23.9" / "history"
    assert len(rows("jobs", "--log", history, "--log", tmp_path / "schedd_daemon_history")) == 7
