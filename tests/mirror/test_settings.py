import sys

import pytest

from condor_ledger.config import load_config
from condor_ledger.errors import UsageError
from condor_ledger.mirror.replicator import Mirror
from condor_ledger.mirror.settings import MirrorError, MirrorSettings
from tests.mirror.ledgers import ledger_with, local, mirrored, sync
from tests.support.postgres import PASSWORD


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ("", "either `url` or `url_file`"),
        ('url = "mysql://me:hunter2@db/pool"', "must be a URL"),
        ('url = "postgresql://me:a@hunter2@db/pool"', "%40"),
        ('url = "postgresql://me:hunter2/b@db/pool"', "%2F"),
        ('url_file = "relative"', "absolute"),
        ('url_file = "/url"\ntimeout = "soon"', "mirror.timeout"),
    ],
)
def test_mistakes_are_named_without_the_url(tmp_path, section, message):
    (path := tmp_path / "config.toml").write_text(f"[mirror]\n{section}")
    with pytest.raises(UsageError, match=message) as caught:
        load_config(path)
    assert "hunter2" not in str(caught.value)


def test_a_missing_psycopg_is_explained(monkeypatch):
    monkeypatch.delitem(sys.modules, "condor_ledger.mirror.server", raising=False)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(UsageError, match=r"pip install .psycopg"):
        Mirror(None, MirrorSettings(), "ap1")


@pytest.mark.slow
def test_the_url_comes_from_a_file_and_stays_out_of_errors(tmp_path, url):
    path, file = ledger_with(tmp_path, "ap1", [1]), tmp_path / "url"
    for wrong, message in (("hunter2", "authentication failed"), ("hunter2%zz", "understands")):
        file.write_text(url.replace(PASSWORD, wrong))
        with pytest.raises(MirrorError, match=message) as caught:
            sync(path, None, url_file=str(file))
        assert "hunter2" not in str(caught.value)
    file.write_text(f"{url}\n")
    sync(path, None, url_file=str(file))
    assert mirrored(path, url) == local(path)
