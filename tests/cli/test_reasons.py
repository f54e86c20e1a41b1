"""Lists say why, at any width."""

from tests.support.ledger import ledger
from tests.support.logtext import JobLog

NO_INPUT = (
    "Transfer input files failure at access point ap: reading from file /data/in.dat: (errno 2) No such file"
)


def printed(tmp_path, *logs, command="jobs", columns=80):
    (tmp_path / "job.log").write_text("".join(log.text for log in logs))
    text = ledger(command, "--log", tmp_path / "job.log", env={"COLUMNS": columns}).stdout
    assert max(map(len, text.splitlines())) <= columns
    return text


def words(text):
    return " ".join(text.split())


def test_a_job_that_never_started_has_its_reason_and_its_host(tmp_path):
    log = JobLog().submit().input_started(5, "wn7").held(6, 13, NO_INPUT, 2)
    assert f"{NO_INPUT}. Never started on wn7" in words(printed(tmp_path, log))
    assert NO_INPUT in words(printed(tmp_path, log, command="attempts"))
    heading, row = printed(tmp_path, log, columns=250).splitlines()[:2]
    assert row[heading.index("LAST HOST") :].split()[:2] == ["wn7", "Transfer"]


def test_a_removal_names_the_hold_only_if_that_still_lasted(tmp_path):
    given_up = JobLog("1.0").submit().execute(1).held(5, 34, "out of memory").aborted(9)
    released = JobLog("2.0").submit().execute(1).held(5, 34, "out of disk").released(6).aborted(9)
    text = words(printed(tmp_path, given_up, released))
    assert "via condor_rm (by user alice), while held: out of memory" in text
    assert "out of disk" not in text


def test_a_job_that_waits_after_a_failed_start_names_that_host(tmp_path):
    log = JobLog().submit().execute(1).evicted(5).shadow_exception(9, "Error from slot1@wn2: no scratch")
    assert "Its last attempt did not start on wn2: Error from slot1@wn2" in words(printed(tmp_path, log))


def test_long_names_do_not_push_out_the_exit_code(tmp_path):
    log = JobLog("123456789.12345").submit().ad(0, 0, Owner="a" * 18).execute(1).terminated(5, 127)
    assert "failed 127" in words(printed(tmp_path, log))


def test_a_long_reason_keeps_both_ends_and_is_not_repeated(tmp_path):
    reason = f"first {'word ' * 300}last"
    lines = printed(tmp_path, *(JobLog(f"1.{n}").submit().held(1, 13, reason) for n in (0, 1))).splitlines()
    assert (lines[2].split()[0], lines[4].strip(), lines[6].split()[-1]) == ("first", "...", "last")
    assert lines[8] == "    (the same reason)"


def test_a_lower_bound_has_its_footnote(tmp_path):
    log = JobLog().submit().execute(0).image_size(600).execute(900).terminated(999)
    assert ">= marks a lower bound" in printed(tmp_path, log)
