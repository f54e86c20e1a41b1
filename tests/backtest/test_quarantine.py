"""`rules test quarantine`."""

from datetime import datetime

import pytest

from tests.support.ledger import ledger, rows
from tests.support.logtext import T0, JobLog


@pytest.fixture
def options(tmp_path):
    """Every minute a job fails on `bad` after 5 s, and its sibling succeeds on one of nine others."""
    log = []
    for number in range(40):
        start = T0 + 60 * number
        log.append(JobLog(f"1.{2 * number}", start).submit().execute(1, f"wn{number % 9}").terminated(4))
        if number >= 10:
            log.append(JobLog(f"1.{2 * number + 1}", start).submit(4).execute(5, "bad").terminated(10, 1))
    (tmp_path / "job.log").write_text("".join(each.text for each in log))
    (tmp_path / "config.toml").write_text("[quarantine]")
    return "quarantine", "--log", tmp_path / "job.log", "--config", tmp_path / "config.toml"


def test_it_closes_the_host_by_what_was_known_then_and_counts_the_failures_after(options):
    (hit,) = rows("rules", "test", *options)
    failed = (datetime.fromisoformat(hit["decided_at"]).timestamp() - (T0 + 610)) / 60 + 1
    assert (hit["host"], hit["action"], failed in range(3, 11)) == ("bad", "quarantine", True)
    assert f"{failed:.0f} of its last {failed:.0f} attempts failed" in hit["explanation"]
    said = ledger("rules", "test", *options).stdout
    assert (
        f"quarantine: it would have closed 1 host.\n  {30 - failed:.0f} later attempts failed there." in said
    )


def test_it_says_what_would_have_kept_a_host_open(options):
    options[-1].write_text("[quarantine]\nmax_share = 0.05")
    said = " ".join(ledger("rules", "test", *options).stdout.split())
    assert "closed no host. It would have left bad open: `max_share` is 5% of the 10 hosts in use" in said
