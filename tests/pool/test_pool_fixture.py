"""The test pool does what the other pool tests rely on."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.paths import CHECKOUT
from tests.support.pool_config import KFLOPS, NODE_A, NODE_B
from tests.support.processes import descendants, is_alive
from tests.support.waiting import wait_until

pytestmark = pytest.mark.pool

EXECUTING = "JobStatus == 2 && JobCurrentStartExecutingDate >= JobCurrentStartDate"


def run_on_host(pool, *argv):
    environment = {**os.environ, **pool.environment}
    return subprocess.run(argv, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def test_the_schedd_has_the_version_that_the_test_is_named_for(pool, request):
    advertised = pool.run("condor_status", "-schedd", "-af", "CondorVersion")

    assert advertised.startswith("$CondorVersion: {}.{}.{} ".format(*pool.version))
    assert request.node.callspec.id in (f"condor{pool.version[0]}", "installed")


def test_a_job_runs_on_each_host(pool):
    jobs = {host: pool.submit(host=host, arguments=0, job_machine_attrs="KFlops") for host in KFLOPS}

    for host, job in jobs.items():
        ad = pool.wait_until_gone(job)
        assert (ad["ExitCode"], ad["MachineAttrKFlops0"]) == (0, KFLOPS[host])
        assert [epoch["RemoteHost"].partition("@")[2] for epoch in pool.epochs(job, "RemoteHost")] == [host]
        assert f"005 ({ad['ClusterId']:03}.000.000)" in pool.event_log.read_text()


def test_a_job_runs_as_its_owner_and_can_chirp(pool):
    script = pool.script("chirp-uid", f'{pool.chirp} set_job_attr RanAs "$(id -u)"')
    job = pool.submit("bob", executable=script, want_io_proxy=True, log="chirp-uid.log")

    pool.wait_until_gone(job)

    assert pool.history(job, "Owner", "RanAs") == {"Owner": "bob", "RanAs": pool.uid("bob")}
    log = pool.work_directory("bob") / "chirp-uid.log"
    assert log.stat().st_uid == pool.uid("bob")
    assert run_on_host(pool, *pool.launcher, "stat", "--format=%U", log) == "bob\n"


def test_the_bindings_on_the_host_query_edit_and_act(pool):
    job = pool.submit(hold=True)
    program = f"""if True:
        import htcondor2
        schedd, constraint = htcondor2.Schedd(), "ClusterId == {job.partition(".")[0]}"
        schedd.edit(constraint, "Edited", "42")
        print(schedd.query(constraint, ["Edited"])[0]["Edited"])
        schedd.act(htcondor2.JobAction.Remove, constraint)
    """

    assert run_on_host(pool, sys.executable, "-c", program) == "42\n"
    assert pool.wait_until_gone(job)["JobStatus"] == 3


def test_condor_now_on_the_host_hands_a_slot_over(pool):
    running = pool.submit(host=NODE_A, request_cpus=4)
    pool.wait_for_job(running, EXECUTING)
    waiting = pool.submit(host=NODE_A, request_cpus=4)

    run_on_host(pool, "condor_now", waiting, running)

    pool.wait_for_job(waiting, EXECUTING)
    assert pool.job(running, "JobStatus") == {"JobStatus": 1}


def test_the_schedd_can_hang_stop_and_come_back(pool):
    job = pool.submit(hold=True)
    query = ["timeout", "1", "condor_q", job, "-af", "JobStatus"]
    first_pid = pool.schedd_pid

    pool.hang_schedd()
    assert pool.run(*query, check=False) == ""
    pool.resume_schedd()
    assert pool.job(job, "JobStatus") == {"JobStatus": 5}

    pool.stop_schedd()
    assert pool.run(*query, check=False) == ""
    pool.start_schedd()
    assert pool.job(job, "JobStatus") == {"JobStatus": 5}
    assert pool.schedd_pid != first_pid


def test_removing_all_jobs_ends_one_that_ignores_sigterm(pool):
    job = pool.submit(executable=pool.script("stubborn", "trap '' TERM; sleep 600"))
    sleeper = wait_until(lambda: pool.processes("sleep"), "the job to start")[0]

    pool.remove_all_jobs()

    assert pool.job(job) is None
    assert not is_alive(sleeper.pid)


def test_a_private_pool_runs_beside_the_shared_one_and_leaves_nothing(pool, start_pool):
    private = start_pool("NUM_CPUS = 7")
    private.submit(host=NODE_B, request_cpus=7)
    wait_until(lambda: private.processes("sleep"), "the job to start")
    assert pool.run("condor_q", "-allusers", "-af", "ClusterId") == ""
    processes = private.processes()

    private.stop()

    assert [found for found in processes if is_alive(found.pid)] == []
    assert not private.directory.exists()


def test_a_pool_ends_when_its_owner_is_killed(condor_installation, request):
    program = f"""if True:
        from tests.support.installation import find_installation
        from tests.support.pool import Pool
        pool = Pool(find_installation("{request.node.callspec.id}"))
        print(pool.directory, flush=True)
        input()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], cwd=CHECKOUT, text=True, **pipes) as owner:
        directory = Path(owner.stdout.readline().strip())
        processes = descendants(owner.pid)
        assert "condor_schedd" in [found.name for found in processes]

        owner.send_signal(signal.SIGKILL)

        wait_until(lambda: not any(is_alive(found.pid) for found in processes), "the pool to end")
    assert not directory.exists()
