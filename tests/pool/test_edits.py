"""An owner's condor_qedit against a real schedd."""

import time
from functools import partial

import pytest

from condor_ledger.admin.doctor.attributes import START_ATTRIBUTES
from tests.admin.test_doctor_pool import configure, doctor, reconfigure
from tests.support.paths import CHECKOUT
from tests.support.record import select
from tests.support.rules import STARTED, rule, wait_for_states, wait_until_running_and_fetched
from tests.support.waiting import wait_until

pytestmark = pytest.mark.slow

ACTIONS_CONF = CHECKOUT / "daemon/condor_ledger/admin/setup/templates/actions.conf"
DATES = ("JobCurrentStartDate", "JobCurrentStartExecutingDate", "EnteredCurrentStatus", "ShadowBday", "QDate")


def test_no_edit_lifts_a_limit_or_changes_the_record(pool, start_daemon):
    jobs = [pool.submit() for _ in range(5)]
    ads = [pool.wait_for_job(job, STARTED) for job in jobs]
    config = '[queue]\ninterval = "1s"\n'
    daemon = start_daemon(config=config + rule(limit="1h"), env=pool.environment)
    for job in jobs:
        wait_until_running_and_fetched(daemon, job)
    pool.wait_for_job(jobs[-1], "time() > JobCurrentStartExecutingDate + 8")
    now = int(time.time())
    edits = [
        [f"JobCurrentStartDate={now}"],
        [f"JobCurrentStartDate={now + 86400}"],
        [f"{name}=time()" for name in DATES],
        [f"QDate={now}", f'GlobalJobId="other#1.0#{now}"', 'RemoteHost="slot1@elsewhere"'],
        ["NumJobStarts=0", "NumShadowStarts=0", "CumulativeSuspensionTime=9999", f"LastSuspensionTime={now}"],
    ]
    for job, edit in zip(jobs, edits, strict=True):
        pool.run("condor_qedit", job, *edit, user="alice")
    where = 'NumJobStarts >= 1 && time() - QDate > 5 && RemoteHost != "slot1@elsewhere"'
    daemon.reload(config + rule(limit="5s", where=where))

    of_job = "SELECT * FROM attempt_rows WHERE job_id = ?"
    for job, ad in zip(jobs, ads, strict=True):
        wait_for_states(daemon, ["done"], job)
        assert pool.job(job)["JobStatus"] == 5
        # The queue can confirm the hold before its event is read.
        wait_until(partial(select, daemon.database, f"{of_job} AND ended_at NOT NULL", job), "its ending")
        (attempt,) = select(daemon.database, of_job, job)
        assert abs(attempt["started_at"] - ad["JobCurrentStartExecutingDate"]) <= 2
        assert (attempt["outcome"], attempt["suspended_seconds"]) == ("held", 0)
        assert attempt["host"] == ad["RemoteHost"].partition("@")[2]
        (record,) = select(daemon.database, "SELECT * FROM job_rows WHERE job_id = ?", job)
        assert record["global_job_id"] == ad["GlobalJobId"]


def test_a_job_that_its_owner_passes_off_as_not_running_is_vacated(pool, start_daemon):
    jobs = {status: pool.submit() for status in (1, 7)}
    daemon = start_daemon(config=rule(limit="1h"), env=pool.environment)
    for status, job in jobs.items():
        pool.wait_for_job(job, STARTED)
        wait_until_running_and_fetched(daemon, job)
        pool.run("condor_qedit", job, f"JobStatus={status}", user="alice")
    daemon.reload(rule(action="vacate", limit="1s", times=1))
    for job in jobs.values():
        wait_for_states(daemon, ["done"], job)
        pool.wait_for_job(job, "NumShadowStarts == 2")


def test_setup_and_doctor_protect_attributes_and_jobs_still_run(start_pool):
    pool = start_pool(ACTIONS_CONF.read_text())
    job = pool.submit("bob", ulog_execute_attrs="KFlops", **{"MY.TIER": '"Low"'})
    config = rule(where='TIER != "Critical" && RemoteUserCpu < 5')
    finding = doctor(pool, config)["editable-attributes"]
    assert all(f"{name} (for rule 'runaway')" in finding["message"] for name in ("TIER", "RemoteUserCpu"))
    assert finding["fix_lines"] == ["PROTECTED_JOB_ATTRS = $(PROTECTED_JOB_ATTRS) TIER"]
    configure(pool, finding)
    reconfigure(pool, "PROTECTED_JOB_ATTRS", "TIER")
    assert doctor(pool, rule(where='TIER != "Critical"'))["editable-attributes"]["status"] == "ok"

    pool.wait_for_job(job, STARTED)
    before = pool.job(job, "TIER", "UserLogExecuteEventAttrs", *START_ATTRIBUTES)
    for name in before:
        pool.run("condor_qedit", job, name, "7", user="bob", check=False)
    assert pool.job(job, *before) == before

    pool.run("condor_hold", job, user="bob")
    pool.wait_for_job(job, "JobStatus == 5 && RemoteHost =?= undefined")
    pool.release(job, user="bob")
    pool.wait_for_job(job, f"{STARTED} && NumShadowStarts == 2 && RemoteHost =!= undefined")
    pool.run("condor_rm", job, user="bob")
    cluster = pool.submit_text("executable = /bin/true\nmax_materialize = 1\nqueue 3\n", "bob")
    pool.wait_until_gone(last := f"{str(cluster).partition('.')[0]}.2")
    assert pool.history(last)["JobCurrentStartDate"] >= before["JobCurrentStartDate"]


def test_doctor_names_the_attributes_that_carry_the_machines_to_the_log(start_pool):
    pool = start_pool("EVENT_LOG_JOB_AD_INFORMATION_ATTRS = Owner MachineAttrMips0\n")
    finding = doctor(pool, rule(where="TARGET.KFlops > 0 && TARGET.Mips > 0"))["editable-attributes"]
    (line,) = finding["fix_lines"]
    assert set(line.split()[3:]) - set(START_ATTRIBUTES) == {"UserLogExecuteEventAttrs", "MachineAttrMips0"}
