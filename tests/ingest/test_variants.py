"""Logs as people pass them around, through the command line."""

import gzip

import pytest

from tests.support.ledger import rows
from tests.support.paths import RECORDINGS

pytestmark = pytest.mark.slow

MIXED = RECORDINGS / "scenarios" / "mixed.log"  # a text, an XML and a JSON job
VARIANTS = {
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "lone-cr": lambda data: data.replace(b"\n", b"\r"),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "utf-16": lambda data: data.decode().replace("\n", "\r\n").encode("utf-16"),
    "gzip": gzip.compress,
    "mail": lambda data: b"Hello,\n\nhere is my log:\n\n" + data.rstrip(),
}


@pytest.fixture(scope="module")
def clean():
    attempts = rows("attempts", "--log", MIXED, env={"TZ": "UTC"})
    assert [a["job_id"] for a in attempts] == ["3.0", "4.0", "5.0"]
    return attempts


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_result(tmp_path, clean, variant):
    (tmp_path / "job.log").write_bytes(VARIANTS[variant](MIXED.read_bytes()))
    assert rows("attempts", "--log", tmp_path / "job.log") == clean


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_that_was_read_is_not_behind(tmp_path, variant):
    (tmp_path / "job.log").write_bytes(VARIANTS[variant](MIXED.read_bytes()))
    assert [source["lag_bytes"] for source in rows("status", "--log", tmp_path / "job.log")] == [0]


@pytest.mark.parametrize("variant", ["crlf", "gzip"])
def test_standard_input(clean, variant):
    assert rows("attempts", "--log", "-", stdin=VARIANTS[variant](MIXED.read_bytes())) == clean


def test_a_directory_with_other_files(tmp_path, clean):
    others = {"job.sub": b"queue 3\n", "job.err": b"", "out.json": b'{"a": 1}', "core": bytes(range(256))}
    for name, content in {**others, "job.log": MIXED.read_bytes()}.items():
        (tmp_path / name).write_bytes(content)
    assert rows("attempts", "--log", tmp_path) == clean
