"""Event logs written by hand, in HTCondor's text format."""

import time

T0 = 1_790_000_000
USAGE = (
    "\t\tUsr 0 00:00:07, Sys 0 00:00:01  -  {0} Remote Usage\n"
    "\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  {0} Local Usage\n"
)
BYTES = "\t10  -  {0} Bytes Sent By Job\n\t20  -  {0} Bytes Received By Job\n"
TABLE = (
    "\tPartitionable Resources :    Usage  Request Allocated \n"
    "\t   Cpus                 :     0.90        2         2 \n"
    "\t   Memory (MB)          :      300     2048      2048 \n"
)


def memory_table(used, asked, had):
    return TABLE.replace("     300     2048      2048", f"{used:8} {asked:8} {had:9}")


def address(host, ip="192.0.2.7"):
    return f"<{ip}:9618?addrs={ip}-9618&alias={host}&noUDP&sock=startd_1_2>"


class JobLog:
    """Each method appends one event of one job, `at` seconds after `start`, and returns the log."""

    def __init__(self, job_id="1.0", start=T0):
        self.cluster, self.proc = map(int, job_id.split("."))
        self.start = int(start)
        self.records = []

    @property
    def text(self):
        return "".join(self.records)

    def write(self, path):
        path.write_text(self.text)
        return path

    def append_to(self, path):
        """Move the events so far to the end of a file."""
        with path.open("a") as file:
            file.write(self.text)
        self.records = []
        return self

    def event(self, number, at, body, subproc=0):
        stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(self.start + at))
        self.records.append(
            f"{number:03} ({self.cluster:03}.{self.proc:03}.{subproc:03}) {stamp} {body}\n...\n"
        )
        return self

    def header(self, at=0):
        stamp = time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(self.start + at))
        ctime = self.start + at
        text = (
            f"Global JobLog: ctime={ctime} id=0.1.{ctime}.1 sequence=1 size=0 events=0 offset=0 event_off=0"
        )
        self.records.append(f"008 (-01.-01.-01) {stamp} {text} max_rotation=1 creator_name=<>\n...\n")
        return self

    def submit(self, at=0, schedd="ap.example.org", ip="192.0.2.1"):
        return self.event(0, at, f"Job submitted from host: {address(schedd, ip)}")

    def input_started(self, at, host="wn1"):
        return self.event(
            40, at, f"Started transferring input files\n\tTransferring to host: {address(host)}"
        )

    def input_finished(self, at):
        return self.event(40, at, "Finished transferring input files")

    def output_started(self, at):
        return self.event(40, at, "Started transferring output files")

    def output_finished(self, at):
        return self.event(40, at, "Finished transferring output files")

    def execute(self, at, host="wn1", slot="slot1_1", **machine):
        lines = "".join(f"\n\t{name} = {value}" for name, value in machine.items())
        return self.event(1, at, f"Job executing on host: {address(host)}\n\tSlotName: {slot}@{host}{lines}")

    def image_size(self, at, memory=100):
        return self.event(6, at, f"Image size of job updated: 1000\n\t{memory}  -  MemoryUsage of job (MB)")

    def checkpointed(self, at):
        return self.event(3, at, "Job was checkpointed.\n" + USAGE.format("Run").rstrip("\n"))

    def evicted(self, at, code=None, reason=None, checkpointed=False, subcode=0, table=TABLE):
        first = "Job was evicted." + (f" Code {code} Subcode {subcode}" if code else "")
        second = "(1) Job was checkpointed." if checkpointed else "(0) CPU times"
        why = f"\tReason: {reason}\n" if reason else ""
        body = f"{first}\n\t{second}\n{USAGE.format('Run')}{BYTES.format('Run')}{why}{table}"
        return self.event(4, at, body.rstrip("\n"))

    def requeued(self, at, exit_code=1):
        body = f"Job was evicted.\n\t(0) Job terminated and was requeued\n{USAGE.format('Run')}"
        return self.event(
            4, at, f"{body}{BYTES.format('Run')}\t(1) Normal termination (return value {exit_code})"
        )

    def terminated(self, at, exit_code=0, table=TABLE):
        usage = USAGE.format("Run") + USAGE.format("Total") + BYTES.format("Run") + BYTES.format("Total")
        body = f"Job terminated.\n\t(1) Normal termination (return value {exit_code})\n{usage}{table}"
        return self.event(5, at, body.rstrip("\n"))

    def shadow_exception(self, at, message="Error from slot1@wn1: it broke"):
        return self.event(7, at, f"Shadow exception!\n\t{message}\n{BYTES.format('Run')}".rstrip("\n"))

    def aborted(self, at, reason="via condor_rm (by user alice)"):
        return self.event(9, at, f"Job was aborted.\n\t{reason}")

    def suspended(self, at):
        return self.event(10, at, "Job was suspended.\n\tNumber of processes actually suspended: 1")

    def unsuspended(self, at):
        return self.event(11, at, "Job was unsuspended.")

    def held(self, at, code=1, reason="via condor_hold (by user alice)", subcode=0):
        return self.event(12, at, f"Job was held.\n\t{reason}\n\tCode {code} Subcode {subcode}")

    def released(self, at):
        return self.event(13, at, "Job was released.\n\tvia condor_release (by user alice)")

    def starter_error(self, at, host="wn1", message="it broke"):
        return self.event(21, at, f"Error from starter on slot1@{host}:\n\t{message}")

    def disconnected(self, at, host="wn1"):
        body = "Job disconnected, attempting to reconnect\n    Socket closed unexpectedly"
        return self.event(22, at, f"{body}\n    Trying to reconnect to slot1_1@{host} {address(host)}")

    def reconnected(self, at, host="wn1"):
        addresses = f"    startd address: {address(host)}\n    starter address: {address(host)}"
        return self.event(23, at, f"Job reconnected to slot1_1@{host}\n{addresses}")

    def reconnect_failed(self, at, host="wn1"):
        body = "Job reconnection failed\n    Job not found at execution machine"
        return self.event(24, at, f"{body}\n    Can not reconnect to slot1_1@{host}, rescheduling job")

    def ad(self, at, trigger, **attributes):
        values = {"TriggerEventTypeNumber": trigger, **attributes}
        lines = (f'{name} = "{v}"' if isinstance(v, str) else f"{name} = {v}" for name, v in values.items())
        return self.event(28, at, "Job ad information event triggered.\n" + "\n".join(lines))
