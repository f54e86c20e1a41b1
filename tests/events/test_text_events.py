"""Each event in each wording, and the ad that must give the same fields."""

import pytest

from condor_ledger.events import model as m
from tests.events.reading import (
    ALL_BYTES,
    ALL_CPU,
    HEAD,
    NORMAL_EXIT,
    RUN_BYTES,
    RUN_CPU,
    TABLE,
    TERMINATED,
    ad,
    as_json,
    as_xml,
    only_event,
    read,
    record,
)

RUN = {"user_seconds": 93784, "system_seconds": 5, "sent_bytes": 10, "received_bytes": 20}
TOTAL = {
    "total_user_seconds": 180184,
    "total_system_seconds": 5,
    "total_sent_bytes": 100,
    "total_received_bytes": 200,
}
RESOURCES = {
    "Cpus": m.Resource(0.97, 1, 2),
    "Gpus": m.Resource(None, 1, 1, "GPU-1,GPU-2"),
    "TimeExecute": m.Resource(30),
}
RUN_AD = {"RunRemoteUsage": "Usr 1 02:03:04, Sys 0 00:00:05", "SentBytes": 10.0, "ReceivedBytes": 20.0}
TOTAL_AD = {
    "TotalRemoteUsage": "Usr 2 02:03:04, Sys 0 00:00:05",
    "TotalSentBytes": 100.0,
    "TotalReceivedBytes": 200.0,
}
TABLE_AD = {
    **{"CpusUsage": 0.9712, "RequestCpus": 1, "Cpus": 2, "TimeExecuteUsage": 30.0},
    **{"RequestGpus": 1, "Gpus": 1, "AssignedGpus": "GPU-1,GPU-2"},
}
EXIT_AD = {"TerminatedNormally": True, "ReturnValue": 3}
STARTD_AD = {"StartdName": "slot1@wn", "StartdAddr": "<a>"}

CASES = [
    (
        m.Submit(*HEAD, address="<a>", dag_node="A", notes="mine\nno memory request"),
        "Job submitted from host: <a>\n    DAG Node: A\n    mine\n    WARNING: Committed job submission"
        " into the queue with the following warning(s): no memory request",
        {
            "SubmitHost": "<a>",
            "LogNotes": "DAG Node: A",
            "UserNotes": "mine",
            "Warnings": "no memory request",
        },
    ),
    (
        m.Submit(*HEAD, address="<a>", dag_node="A", batch_name='"é"'),
        'Job submitted from host: <a>\n    [ DAGNodeName = "A"; JobBatchName = "\\"\\303\\251\\"" ]',
        {"SubmitHost": "<a>", "StructuredNotes": {"DAGNodeName": "A", "JobBatchName": '"é"'}},
    ),
    (
        m.Execute(*HEAD, address="batch slurm"),
        "Job executing on host: batch slurm",
        {"ExecuteHost": "batch slurm"},
    ),
    (
        m.Execute(*HEAD, address="<a>", slot="slot1@wn", machine={"Ids": "{ 1,2 }", "No": None, "Load": 0.5}),
        "Job executing on host: <a>\n\tSlotName: slot1@wn\n\tIds = { 1,2 }\n\tNo = undefined\n\tLoad = 0.5",
        {
            "ExecuteHost": "<a>",
            "SlotName": "slot1@wn",
            "ExecuteProps": {"Ids": [1, 2], "No": None, "Load": 0.5},
        },
    ),
    (
        m.ExecutableError(*HEAD, message="Job file not executable."),
        "(0) Job file not executable.",
        {"ExecuteErrorType": 0},
    ),
    (
        m.Checkpointed(*HEAD, user_seconds=93784, system_seconds=5, sent_bytes=10),
        f"Job was checkpointed.{RUN_CPU}\n\t10  -  Run Bytes Sent By Job For Checkpoint",
        RUN_AD,
    ),
    (
        m.Evicted(*HEAD, **RUN, resources=RESOURCES),
        f"Job was evicted.\n\t(0) CPU times{RUN_CPU}{RUN_BYTES}{TABLE}",
        {**RUN_AD, **TABLE_AD, "TerminatedNormally": False, "Checkpointed": False},
    ),
    (
        m.Evicted(*HEAD, **RUN, resources=RESOURCES, reason="Draining", code=1014, subcode=0),
        f"Job was evicted. Code 1014 Subcode 0\n\t(0) CPU times{RUN_CPU}{RUN_BYTES}"
        f"\n\tReason: Draining{TABLE}",
        {**RUN_AD, **TABLE_AD, "Reason": "Draining", "ReasonCode": 1014},
    ),
    (
        m.Evicted(*HEAD, user_seconds=93784, system_seconds=5, checkpointed=True),
        f"Job was evicted.\n\t(1) Job was checkpointed.{RUN_CPU}",
        {"RunRemoteUsage": RUN_AD["RunRemoteUsage"], "Checkpointed": 1},
    ),
    (
        m.Evicted(*HEAD, **RUN),
        f"Job was evicted.\n\t(0) Job was not checkpointed.{RUN_CPU}{RUN_BYTES}",
        RUN_AD,
    ),
    (
        m.Evicted(*HEAD, **RUN, requeued=True, exit_code=3, reason="Try again"),
        f"Job was evicted.\n\t(0) Job terminated and was requeued{RUN_CPU}{RUN_BYTES}"
        f"{NORMAL_EXIT}\n\tTry again",
        {**RUN_AD, **EXIT_AD, "TerminatedAndRequeued": True, "Reason": "Try again"},
    ),
    (
        m.Terminated(*HEAD, **RUN, **TOTAL, exit_code=3, resources=RESOURCES),
        f"{TERMINATED}\n\n\tJob terminated of its own accord at 2024-03-05T10:00:00Z with exit-code 3.",
        {**RUN_AD, **TOTAL_AD, **TABLE_AD, **EXIT_AD, "ToE": {"Who": "itself", "HowCode": 0}},
    ),
    (
        m.Terminated(*HEAD, **RUN, **TOTAL, exit_signal=11, core_file="/a b/core", terminated_by="<s>"),
        f"Job terminated.\n\t(0) Abnormal termination (signal 11)\n\t(1) Corefile in: /a b/core{ALL_CPU}"
        f"{ALL_BYTES}\n\n\tJob terminated by <s> at 2024-03-05T10:00:00Z (using method 1: DEACTIVATE_CLAIM).",
        {**RUN_AD, **TOTAL_AD, "TerminatedBySignal": 11, "CoreFile": "/a b/core"}
        | {"ToE": {"Who": "<s>", "HowCode": 1}},
    ),
    (m.ImageSize(*HEAD), "Image size of job updated: -1", {}),
    (
        m.ImageSize(*HEAD, image_kb=4, memory_mb=3, resident_kb=2, proportional_kb=1),
        "Image size of job updated: 4\n\t3  -  MemoryUsage of job (MB)\n\t2  -  ResidentSetSize of job (KB)"
        "\n\t1  -  ProportionalSetSize of job (KB)",
        {"Size": 4, "MemoryUsage": 3, "ResidentSetSize": 2, "ProportionalSetSize": 1},
    ),
    (
        m.ShadowException(*HEAD, message="one\ntwo", sent_bytes=10, received_bytes=20),
        f"Shadow exception!\n\tone\ntwo{RUN_BYTES}",
        {**RUN_AD, "Message": "one\ntwo"},
    ),
    (m.Generic(*HEAD, text="..."), "...", {"Info": "..."}),
    (m.Aborted(*HEAD), "Job was aborted by the user.", {}),
    (
        m.Aborted(*HEAD, reason="enough"),
        "Job was aborted.\n\tenough"
        "\n\n\tJob terminated by itself at 2024-03-05T10:00:00Z (using method 0: X).",
        {"Reason": "enough"},
    ),
    (
        m.Suspended(*HEAD, processes=2),
        "Job was suspended.\n\tNumber of processes actually suspended: 2",
        {"NumberOfPIDs": 2},
    ),
    (m.Unsuspended(*HEAD), "Job was unsuspended.", {}),
    (m.Held(*HEAD), "Job was held.\n\tReason unspecified", {}),
    (
        m.Held(*HEAD, reason="Code 9 Subcode 9", code=3, subcode=-1),
        "Job was held.\n\tCode 9 Subcode 9\n\tCode 3 Subcode -1",
        {"HoldReason": "Code 9 Subcode 9", "HoldReasonCode": 3, "HoldReasonSubCode": -1},
    ),
    (m.Released(*HEAD, reason="go"), "Job was released.\n\tgo", {"Reason": "go"}),
    (
        m.NodeExecute(*HEAD, address="<a>", slot="slot1@wn", node=1),
        "Node 1 executing on host: <a>\n\tSlotName: slot1@wn",
        {"ExecuteHost": "<a>", "SlotName": "slot1@wn", "Node": 1},
    ),
    (
        m.NodeTerminated(*HEAD, **RUN, **TOTAL, exit_code=3, node=1),
        f"Node 1 terminated.{NORMAL_EXIT}{ALL_CPU}{ALL_BYTES.replace('Job', 'Node')}",
        {**RUN_AD, **TOTAL_AD, **EXIT_AD, "Node": 1},
    ),
    (
        m.PostScriptTerminated(*HEAD, exit_code=3, dag_node="B"),
        f"POST Script terminated.{NORMAL_EXIT}\n    DAG Node: B",
        {**EXIT_AD, "DAGNodeName": "B"},
    ),
    (
        m.RemoteError(*HEAD, daemon="starter", host="<a:1>", message="one\n...", code=6, subcode=2),
        "Error from starter on <a:1>:\n\tone\n\t...\n\tCode 6 Subcode 2",
        {"Daemon": "starter", "ExecuteHost": "<a:1>", "ErrorMsg": "one\n...\n"}
        | {"HoldReasonCode": 6, "HoldReasonSubCode": 2},
    ),
    *(
        (
            m.RemoteError(*HEAD, fatal=False, daemon="starter", host="wn", message="hm"),
            f"{word} from starter on wn:\n\thm",
            {"Daemon": "starter", "ExecuteHost": "wn", "ErrorMsg": "hm", "CriticalError": 0},
        )
        for word in ("Warning", "Message")
    ),
    (
        m.Disconnected(*HEAD, reason="closed", slot="slot1@wn", address="<a>"),
        "Job disconnected, attempting to reconnect\n    closed\n    Trying to reconnect to slot1@wn <a>",
        {**STARTD_AD, "DisconnectReason": "closed"},
    ),
    (
        m.Disconnected(*HEAD, reason="closed\nno lease", slot="slot1@wn", address="<a>", can_reconnect=False),
        "Job disconnected, can not reconnect\n    closed\n    Can not reconnect to slot1@wn <a>"
        "\n    no lease\n    Rescheduling job",
        {**STARTD_AD, "DisconnectReason": "closed", "NoReconnectReason": "no lease"},
    ),
    (
        m.Reconnected(*HEAD, slot="slot1@wn", address="<a>", starter_address="<b>"),
        "Job reconnected to slot1@wn\n    startd address: <a>\n    starter address: <b>",
        {**STARTD_AD, "StarterAddr": "<b>"},
    ),
    (
        m.ReconnectFailed(*HEAD, reason="gone", slot="slot1@wn"),
        "Job reconnection failed\n    gone\n    Can not reconnect to slot1@wn, rescheduling job",
        {"Reason": "gone", "StartdName": "slot1@wn"},
    ),
    (
        m.GridSubmit(*HEAD, resource="batch slurm"),
        "Job submitted to grid resource\n    GridResource: batch slurm\n    GridJobId: UNKNOWN",
        {"GridResource": "batch slurm"},
    ),
    (
        m.JobAdInformation(*HEAD, trigger=6, attributes={"Owner": "alice", "RequestCpus": 1}),
        'Job ad information event triggered.\nOwner = "alice"\nSize = 3\nRequestCpus = 1'
        "\nCurrentTime = time()\nTriggerEventTypeNumber = 6",
        {"Owner": "alice", "Size": 3, "RequestCpus": 1, "TriggerEventTypeNumber": 6},
    ),
    (
        m.AttributeUpdate(*HEAD, name="Route", value='"a to b"'),
        'Setting job attribute Route to "a to b"',
        {"Attribute": "Route", "Value": '"a to b"'},
    ),
    (
        m.FileTransfer(*HEAD, phase=m.Transfer.INPUT_STARTED, address="<a>", queue_seconds=7),
        "Started transferring input files\n\tSeconds spent in queue: 7\n\tTransferring to host: <a>",
        {"Type": 2, "Host": "<a>", "QueueingDelay": 7},
    ),
    (
        m.FileTransfer(*HEAD, phase=m.Transfer.OUTPUT_QUEUED),
        "Entered queue to transfer output files",
        {"Type": 4},
    ),
]
each_case = pytest.mark.parametrize(
    ("event", "body", "attributes"), CASES, ids=[type(case[0]).__name__ for case in CASES]
)


@each_case
def test_every_format_gives_the_same_event(event, body, attributes):
    assert only_event(record(event.number, body)) == event
    assert only_event(as_json(ad(event.number, **attributes))) == event
    assert only_event(as_xml(ad(event.number, **attributes))) == event


@each_case
def test_tabs_turned_into_spaces_change_nothing(event, body, attributes):
    assert only_event(record(event.number, body.expandtabs(4))) == event


@pytest.mark.parametrize("number", sorted({case[0].number for case in CASES} - {8}))
def test_a_strange_body_still_gives_the_typed_event(number):
    parsed = read(record(number, "Something new\n\tand more"))
    (event,) = parsed.events
    assert (event.number, event.unknown_lines) == (number, ("Something new", "and more"))
    assert (parsed.unknown_lines, parsed.unknown_events) == (2, 0)


def test_a_changed_value_may_contain_the_word_to():
    event = only_event(record(33, 'Changing job attribute Route from "a to b" to "b to c"'))
    assert (event.old_value, event.value) == ('"a to b"', '"b to c"')


def test_only_undefined_numbers_count_as_unknown():
    parsed = read(record(36, "Cluster removed\n\tComplete", job="012.-01.000") + record(77, "News"))
    assert parsed.events == [
        m.Other(12, -1, 0, HEAD[3], event_number=36, text="Cluster removed\n\tComplete"),
        m.Other(*HEAD, event_number=77, text="News"),
    ]
    assert (parsed.unknown_events, parsed.unknown_lines) == (1, 0)


def test_an_unknown_ad_keeps_its_attributes():
    assert only_event(as_json(ad(77, News=1))) == m.Other(*HEAD, event_number=77, attributes={"News": 1})
