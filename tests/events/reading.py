"""Small logs, and ways to read them."""

import json
from datetime import UTC, datetime
from xml.sax.saxutils import escape

import msgspec

from condor_ledger.events.parse import ParserState, parse

STAMP = "2024-03-05 10:00:00"


def epoch(text):
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp())


HEAD = (12, 3, 0, epoch(STAMP))


def record(number, body, stamp=STAMP, job="012.003.000"):
    return f"{number:03} ({job}) {stamp} {body}\n...\n"


def ad(number, **attributes):
    common = {"Cluster": 12, "Proc": 3, "Subproc": 0, "EventTime": STAMP.replace(" ", "T")}
    return {**common, "EventTypeNumber": number, **attributes}


def as_json(attributes):
    return json.dumps(attributes, indent=2) + "\n"


def as_xml(value, depth=0):
    match value:
        case dict():
            indent = "    " * depth
            lines = [f'{indent}    <a n="{name}">{as_xml(v, depth + 1)}</a>\n' for name, v in value.items()]
            return f"<c>\n{''.join(lines)}{indent}</c>" + ("" if depth else "\n")
        case list():
            return f"<l>{''.join(as_xml(item, depth + 1) for item in value)}</l>"
        case bool():
            return f'<b v="{"t" if value else "f"}"/>'
        case int():
            return f"<i>{value}</i>"
        case float():
            return f"<r>{value:.15E}</r>"
        case None:
            return "<un/>"
    return f"<s>{escape(value)}</s>"


def read(log, *, year=2024, zone=UTC, final=True):
    data = log.encode() if isinstance(log, str) else log
    return parse(data, offset=0, state=ParserState(year=year), zone=zone, final=final)


def only_event(log):
    parsed = read(log)
    assert parsed.damage == []
    (event,) = parsed.events
    return event


def read_in_chunks(data, cuts, *, year=2024, zone=UTC):
    """Events, headers, damage and the most bytes left over, with the state stored after each chunk."""
    events, headers, damage = [], [], []
    offset, state, most_left = 0, ParserState(year=year), 0
    for end, final in [*((cut, False) for cut in sorted(cuts)), (len(data), True)]:
        parsed = parse(data[offset:end], offset=offset, state=state, zone=zone, final=final)
        events += parsed.events
        headers += parsed.headers
        damage += parsed.damage
        offset += parsed.consumed
        most_left = max(most_left, end - offset)
        state = msgspec.msgpack.decode(msgspec.msgpack.encode(parsed.state), type=ParserState)
    return events, headers, damage, most_left


RUN_CPU = (
    "\n\t\tUsr 1 02:03:04, Sys 0 00:00:05  -  Run Remote Usage"
    "\n\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  Run Local Usage"
)
RUN_BYTES = "\n\t10  -  Run Bytes Sent By Job\n\t20  -  Run Bytes Received By Job"
ALL_CPU = RUN_CPU + RUN_CPU.replace("Run", "Total").replace("Usr 1", "Usr 2")
ALL_BYTES = RUN_BYTES + RUN_BYTES.replace("Run", "Total").replace("0  -", "00  -")
TABLE = (
    "\n\tPartitionable Resources :    Usage  Request Allocated Assigned"
    "\n\t   Cpus                 :     0.97        1         2 "
    '\n\t   Gpus (Average)       :                 1         1 "GPU-1,GPU-2"'
    "\n\t   TimeExecute (s)      :    30                       "
)
NORMAL_EXIT = "\n\t(1) Normal termination (return value 3)"
TERMINATED = f"Job terminated.{NORMAL_EXIT}{ALL_CPU}{ALL_BYTES}{TABLE}"
HEADER = (
    "Global JobLog: ctime=1709632800 id=ap.1.2 sequence=4 size=900 events=0 offset=70 event_off=0"
    " max_rotation=5 creator_name=<>    "
)

TEXT_RECORDS = [
    record(0, "Job submitted from host: <192.0.2.1:9618>\n    DAG Node: A"),
    record(40, "Finished transferring input files"),
    record(1, 'Job executing on host: <192.0.2.2:9618>\n\tSlotName: slot1@wn\n\tDir = "/tmp/x"\n\tCpus = 1'),
    record(6, "Image size of job updated: 75\n\t3  -  MemoryUsage of job (MB)"),
    record(28, 'Job ad information event triggered.\nOwner = "zoë"\nTriggerEventTypeNumber = 6'),
    record(4, f"Job was evicted.\n\t(0) CPU times{RUN_CPU}{RUN_BYTES}{TABLE}"),
    record(7, f"Shadow exception!\n\tNo starter{RUN_BYTES}"),
    record(21, "Error from starter on slot1@wn:\n\tNo such file\n\tCode 6 Subcode 2"),
    record(12, "Job was held.\n\tvia condor_hold (by user zoë)\n\tCode 1 Subcode 0"),
    record(13, "Job was released.\n\tvia condor_release (by user alice)", stamp="03/05 10:00:07.250"),
    record(5, TERMINATED),
]
ADS = [
    ad(1, ExecuteHost="<192.0.2.2:9618>", ExecuteProps={"Cpus": 1, "Dir": "/tmp/🙂"}),
    ad(12, HoldReason='says "no" {', HoldReasonCode=1, HoldReasonSubCode=0),
]
RECORDS = [*TEXT_RECORDS, *map(as_json, ADS), *map(as_xml, ADS)]
