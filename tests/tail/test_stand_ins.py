"""Saved copies are read in place, whatever their size."""

import gzip
import random
import resource
import subprocess
import sys

import pytest

from condor_ledger.tail.stand_ins import Content
from tests.events.reading import record
from tests.support.logtext import JobLog
from tests.support.record import import_into, select


@pytest.mark.parametrize("seed", range(5))
def test_any_reads_give_the_bytes_of_the_whole(seed):
    rng = random.Random(seed)
    whole = rng.randbytes(600_000)
    cuts = sorted([0, 0, *rng.sample(range(len(whole)), 40), len(whole)])
    content = Content(lambda: (whole[a:b] for a, b in zip(cuts, cuts[1:], strict=False)), len(whole))  # noqa: RUF007
    for _ in range(300):
        offset, length = rng.choice([0, rng.randrange(650_000)]), rng.choice([0, 1, 1024, 200_000])
        assert content.read(length, offset) == whole[offset : offset + length]


def test_reading_on_goes_through_the_copy_once():
    made = []
    content = Content(lambda: (made.append(n) or bytes(10_000) for n in range(300)), 3_000_000)
    for offset in range(500_000, 3_000_000, 500_000):
        content.read(8192, 0)
        content.read(501_024, offset - 1024)
        content.read(1024, offset - 1024)
    assert len(made) <= 300 + 5


def test_the_whole_copy_takes_back_the_damage_of_one_that_was_cut_short(tmp_path):
    whole = gzip.compress("".join(JobLog(f"{cluster}.0").submit().text for cluster in range(1, 301)).encode())
    for share in (1 / 3, 2 / 3, 1):
        (tmp_path / "job.log.gz").write_bytes(whole[: int(len(whole) * share)])
        import_into(tmp_path / "ledger.db", tmp_path / "job.log.gz")
        problems = [row["problem"] for row in select(tmp_path / "ledger.db", "SELECT problem FROM damage")]
        assert sum("gzip" in problem for problem in problems) == (share < 1)
    assert select(tmp_path / "ledger.db", "SELECT events, damaged FROM files") == [
        {"events": 300, "damaged": 0}
    ]


@pytest.mark.parametrize("how", ["named", "piped"])
def test_a_gzip_can_be_larger_than_any_file_that_may_be_written(tmp_path, how):
    packed = tmp_path / "job.log.gz"
    packed.write_bytes(gzip.compress((record(8, "x" * 4000) * 2500).encode()))
    command = ["import", str(packed) if how == "named" else "-", "--db", str(tmp_path / "ledger.db")]
    with packed.open("rb") as stream:
        subprocess.run(
            [sys.executable, "-m", "condor_ledger", *command],
            stdin=stream,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3 << 20, 3 << 20)),
            check=True,
        )
    assert select(tmp_path / "ledger.db", "SELECT events FROM files") == [{"events": 2500}]
