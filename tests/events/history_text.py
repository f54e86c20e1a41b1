"""Small histories, and ways to read them."""

import json

from condor_ledger.events.framing import Layout
from condor_ledger.events.history_parse import parse_history, start_of_history

QUEUED = 1_790_000_000
SECRET = "hunter2"


def attributes(cluster, **changes):
    """Expressions by name. None leaves one out."""
    usual = {
        "Args": '"-n 3"',
        "ClusterId": cluster,
        "Cmd": '"/bin/work"',
        "CompletionDate": QUEUED + 100 + cluster,
        "EnteredCurrentStatus": QUEUED + 101 + cluster,
        "Environment": f'"TOKEN={SECRET}"',
        "Err": '"/dev/null"',
        "ExitCode": 0,
        "GlobalJobId": f'"ap.test#{cluster}.0#{QUEUED + 1}"',
        "ImageSize": 75,
        "Iwd": '"/home/alice"',
        "JobCurrentStartDate": QUEUED + 10,
        "JobPrio": 0,
        "JobStatus": 4,
        "JobUniverse": 5,
        "LastRemoteHost": '"slot1@wn1"',
        "NumJobStarts": 1,
        "Out": '"/dev/null"',
        "Owner": '"alice"',
        "ProcId": 0,
        "QDate": QUEUED,
        "Requirements": '(TARGET.Arch == "X86_64")',
    }
    return {name: value for name, value in (usual | changes).items() if value is not None}


def body(cluster, **changes):
    return "".join(f"{name} = {value}\n" for name, value in attributes(cluster, **changes).items())


def banner(cluster):
    ended = QUEUED + 100 + cluster
    return f'*** Offset = 0 ClusterId = {cluster} ProcId = 0 Owner = "alice" CompletionDate = {ended}\n'


def final_ad(cluster, **changes):
    return body(cluster, **changes) + banner(cluster)


def epoch_ad(cluster, kind="EPOCH", **changes):
    return body(cluster, **{"JobStatus": 2, "EpochWriteDate": QUEUED + 50, **changes}) + (
        f'*** {kind} ClusterId={cluster} ProcId=0 RunInstanceId=0 Owner="alice" CurrentTime={QUEUED + 50}\n'
    )


def history(*clusters):
    return "".join(map(final_ad, clusters)).encode()


def quoted(text):
    """As HTCondor prints a string."""
    return '"' + text.replace('"', '\\"') + '"'


def json_ad(cluster, indent=2, **changes):
    def value(text):
        try:
            return json.loads(str(text))
        except ValueError:
            return f"/Expr({text})/"

    ad = {name: value(text) for name, text in attributes(cluster, **changes).items()}
    return json.dumps(ad, indent=indent).replace("/Expr(", "\\/Expr(").replace(')/"', ')\\/"')


def long_output(*clusters):
    return "".join(body(cluster) + "\n" for cluster in clusters)


def json_output(*clusters):
    return "[\n" + "\n,\n".join(map(json_ad, clusters)) + "\n]\n"


def read(text, *, named=(), final=True, layout=Layout.UNKNOWN):
    data = text.encode() if isinstance(text, str) else text
    return parse_history(data, offset=0, state=start_of_history(layout), final=final, named=named)


SMALL_SAMPLES = [
    final_ad(1) + final_ad(2, Tier="2 * 3", MachineAttrCpus0=4),
    epoch_ad(3, "SPAWN") + epoch_ad(3, HoldReason=quoted('a "b"\n\nc\\'), RequestMemory="1e3"),
    final_ad(4, Chirp="'a\"\nb'", Tier='{ "a\nb", [ c = 1 ] }'),
    long_output(5, 6),
    json_output(7, 8),
    json_ad(9, None) + "\n",
    body(10),
]
