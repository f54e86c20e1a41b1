"""A sweep on a real pool: its summary, and what HTCondor makes of the ids and the lines that it prints."""

from tests.support.ledger import ledger, rows


def test_held_jobs_are_released_by_their_ids_and_the_advice_is_submitted(pool):
    work = pool.work_directory()
    log = work / "sweep.log"
    job = pool.script("sweep", 'sleep 3; exit "$(($1 == 1 ? 7 : 0))"')
    for proc in (0, 1, 2):
        (work / f"in.{proc}").touch()
    first = pool.submit(
        count=5,
        executable=job,
        arguments="$(Process)",
        log=log,
        should_transfer_files="YES",
        transfer_input_files=work / "in.$(Process)",
        skip_filechecks=True,
    )
    cluster = first.removesuffix(".0")
    for proc in (0, 1, 2):
        pool.wait_until_gone(f"{cluster}.{proc}")
    for proc in (3, 4):
        pool.wait_for_job(f"{cluster}.{proc}", "JobStatus == 5")

    (summary,) = rows("summary", log)
    assert (summary["done"], summary["results"]) == (False, {"succeeded": 2, "failed": 1})
    assert [(each["kind"], each["job_ids"], each["exit_code"]) for each in summary["problems"]] == [
        ("held", [f"{cluster}.3", f"{cluster}.4"], None),
        ("failed", [f"{cluster}.1"], 7),
    ]

    for proc in (3, 4):
        (work / f"in.{proc}").touch()
    pool.release(*ledger("summary", log, "--ids", "held").stdout.split(), user="alice")
    for proc in (3, 4):
        pool.wait_until_gone(f"{cluster}.{proc}")
    text = ledger("summary", log).stdout
    assert "done, but 1 did not succeed" in text

    advice = text.partition("For the next submit file:\n")[2]
    again = pool.submit_text(f"executable = /bin/true\nhold = true\n{advice}queue\n")
    assert pool.job(again, "RequestDisk")["RequestDisk"] == 128 * 1024
