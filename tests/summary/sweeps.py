"""Logs of sweeps whose jobs take the time and the memory that a test says."""

from tests.support.logtext import BYTES, T0, JobLog


def usage(seconds):
    clock = f"0 {seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return "".join(
        f"\t\tUsr {clock if side == 'Remote' else '0 00:00:00'}, Sys 0 00:00:00  -  {span} {side} Usage\n"
        for span in ("Run", "Total")
        for side in ("Remote", "Local")
    )


def started(job_id, *, start=T0, host="wn1", cpus=1, owner="alice", schedd="ap.example.org", **attributes):
    log = JobLog(job_id, start).submit(schedd=schedd, ip=f"192.0.2.{len(schedd)}")
    return log.ad(0, 0, Owner=owner, **attributes).execute(10, host, Cpus=cpus)


def finished(job_id, seconds=100, memory=300, *, exit_code=0, cpus=1, busy=1.0, gpu=None, **how):
    """It asks for 2,048 MB of memory and 1,000 MB of disk, and uses 50 MB of disk."""
    rows = [("Cpus", busy, cpus), ("Disk (KB)", 51200, 1024000), ("Memory (MB)", memory, 2048)]
    rows += [("GPUs", gpu, 1)] * (gpu is not None)
    table = "".join(f"\n\t   {name:20} : {used:>8} {asked:>8} {asked:>9}" for name, used, asked in rows)
    body = (
        f"Job terminated.\n\t(1) Normal termination (return value {exit_code})\n{usage(int(seconds * busy))}"
        f"{BYTES.format('Run')}{BYTES.format('Total')}"
        f"\tPartitionable Resources :    Usage  Request Allocated{table}"
    )
    return started(job_id, cpus=cpus, **how).event(5, 10 + seconds, body)


def write(path, logs):
    path.write_text("".join(log.text for log in logs))
    return path
