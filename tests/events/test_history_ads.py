"""What is kept of an ad."""

import re

import pytest

from condor_ledger.events.history_ads import history_ad, wanted_attributes
from condor_ledger.events.literals import ExpressionText, read_expression
from condor_ledger.events.model import AdKind, JobAdInformation
from tests.events import reading
from tests.events.history_text import QUEUED, SECRET, body, epoch_ad, final_ad, quoted, read
from tests.support.paths import RECORDINGS

RECORDED = RECORDINGS / "history"


def only_ad(text, **options):
    parsed = read(text, **options)
    assert parsed.damage == []
    (ad,) = parsed.events
    return ad


def test_a_recorded_epoch_ad():
    spawns_and_epochs = read((RECORDED / "late-event-log" / "epoch_history").read_bytes())
    ad = spawns_and_epochs.events[0]
    assert (len(spawns_and_epochs.events), spawns_and_epochs.damage) == (3, [])
    assert (ad.cluster, ad.proc, ad.subproc, ad.kind, ad.status) == (2, 0, 0, AdKind.EPOCH, 2)
    assert (ad.queued_at, ad.start_date, ad.time) == (1798540633, 1798540634, 1798540637)
    assert ad.slot == "slot1_2@node-b.pool.test"
    assert ad.address == "<127.0.0.1:40381?addrs=127.0.0.1-40381&alias=node-b.pool.test>"
    assert (ad.request_disk_kb, ad.gpus, ad.resident_kb, ad.suspended_since) == (1048576, 0, 5272, None)
    assert ad.machine == {"MachineAttrCpus0": 1, "MachineAttrSlotWeight0": 1}
    assert ad.attributes == {
        "Owner": "alice",
        "GlobalJobId": "ap.pool.test#2.0#1798540633",
        "JobUniverse": 5,
        "WantFTOnCheckpoint": None,
        "WantCheckpointSignal": None,
    }


def test_a_claim_has_the_hash_that_a_job_ad_event_gives_it():
    claim = '"<192.0.2.2:9618?alias=wn1>#1798540616#2#..."'
    event = reading.only_event(
        reading.record(28, f"Job ad information event triggered.\nPublicClaimId = {claim}")
    )
    assert isinstance(event, JobAdInformation)
    final = only_ad(final_ad(1, LastPublicClaimId=claim))
    epoch = only_ad(epoch_ad(1, PublicClaimId=claim, LastPublicClaimId='"<192.0.2.9:1>#1#1#..."'))
    assert final.claim == epoch.claim == event.attributes["PublicClaimId"]
    assert final.address == epoch.address == "<192.0.2.2:9618?alias=wn1>"
    assert (final.slot, epoch.slot) == ("slot1@wn1", None)


@pytest.mark.parametrize(
    ("changes", "time"),
    [
        ({}, 101),
        ({"JobStatus": 3}, 102),
        ({"CompletionDate": 0}, 102),
        ({"CompletionDate": 2**62}, 102),
        ({"CompletionDate": None, "EnteredCurrentStatus": '"soon"'}, 500),
    ],
)
def test_the_time_of_a_final_ad(changes, time):
    text = final_ad(1, **changes).removesuffix("\n") + f" CurrentTime = {QUEUED + 500}\n"
    ad = only_ad(text)
    assert (ad.time, ad.created_at) == (QUEUED + time, QUEUED + 1)


@pytest.mark.parametrize(
    ("name", "text", "field", "value"),
    [
        ("REMOTEUSERCPU", "3.0", "user_seconds", 3),
        ("RemoteUserCpu", "1e300", "user_seconds", None),
        ("BytesSent", "9" * 30, "sent_bytes", None),
        ("ExitSignal", "true", "exit_signal", None),
        ("RequestCpus", "0.5", "request_cpus", 0.5),
        ("RequestMemory", "max({ 128,MemoryUsage })", "request_memory_mb", None),
        ("RequestMemory", '"128"', "request_memory_mb", None),
        ("HoldReason", 'strcat("a","b")', "hold_reason", None),
        ("HoldReason", '"a" + "b"', "hold_reason", None),
        ("HoldReason", quoted("é" * 5000), "hold_reason", "é" * 4096),
        ("HoldReasonCode", "undefined", "hold_code", None),
        ("VacateReasonCode", "0", "vacate_code", 0),
        ("LastVacateTime", "-1", "vacated_at", None),
        ("OnExitRemove", "true", "may_requeue", False),
        ("OnExitRemove", "ExitCode =?= 0", "may_requeue", True),
        ("OnExitHold", "false", "may_hold_on_exit", False),
        ("OnExitHold", "true", "may_hold_on_exit", True),
        ("TransformOnEvict", '"RequestMemory"', "may_retry_larger", True),
    ],
    ids=lambda value: str(value)[:30],
)
def test_values(name, text, field, value):
    found = getattr(only_ad(final_ad(1, **{name: text})), field)
    assert (found, type(found)) == (value, type(value))


def test_the_site_s_attributes_are_kept_in_its_spelling_but_never_the_environment():
    text = final_ad(1, TIER='"Low"', Weight="2 * Cpus", Hosts='{ "a" }', MyClaimId='"abc"', Other=1)
    kept = only_ad(text, named=["Tier", "Weight", "Hosts", "Absent", "MyClaimId", "Environment"]).attributes
    assert (kept["Tier"], kept["Hosts"], kept["Absent"]) == ("Low", '{ "a" }', None)
    assert re.fullmatch("[0-9a-f]{16}", kept["MyClaimId"])
    assert kept.keys().isdisjoint({"Weight", "Other", "Cmd", "Environment", "TIER"})
    assert SECRET not in repr(kept)


def test_an_ad_that_was_cut_down_does_not_say_what_the_job_lacks():
    kept = only_ad(body(1, Cmd=None) + "\n", named=["Tier"]).attributes
    assert list(kept) == ["Owner", "GlobalJobId", "JobUniverse"]


def test_only_the_last_match_describes_the_machine():
    names = ["MachineAttrMips0", "MachineAttrMips1", "MachineAttrMips10", "MATCH_EXP_JOBGLIDEIN_Site"]
    ad = only_ad(final_ad(1, **dict.fromkeys(names, 7)))
    assert ad.machine == {"MachineAttrMips0": 7, "MATCH_EXP_JOBGLIDEIN_Site": 7}


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"ClusterId": None}, "ad without ClusterId"),
        ({"ProcId": '"0"'}, "ad without ProcId"),
        ({"QDate": None}, "ad without QDate"),
        ({"JobStatus": None}, "ad without JobStatus"),
        (
            {"CompletionDate": 0, "EnteredCurrentStatus": None},
            "ad without CompletionDate or EnteredCurrentStatus",
        ),
        ({"ClusterId": 2**31}, "impossible job id"),
        ({"JobStatus": 5}, "ad of a job that is still in the queue"),
    ],
)
def test_a_problem_names_what_is_missing(changes, problem):
    parsed = read(body(1, **changes) + "\n")
    assert (parsed.events, [each.problem for each in parsed.damage]) == ([], [problem])


@pytest.mark.parametrize(
    "text",
    [
        *(epoch_ad(1, kind) for kind in ("SPAWN", "INPUT", "OUTPUT", "CHECKPOINT", "COMMON")),
        body(1, EpochAdType='"INPUT"', EpochWriteDate=QUEUED) + "\n",
        body(1, ProcId=-1) + "\n",
    ],
    ids=range(7),
)
def test_ads_of_no_interest(text):
    parsed = read(text)
    assert (parsed.events, parsed.damage) == ([], [])


@pytest.mark.parametrize("folder", ["endings-23.9", "late-event-log"])
@pytest.mark.parametrize("name", ["history", "epoch_history"])
def test_a_projection_gives_what_the_whole_ad_gives(folder, name):
    text = (RECORDED / folder / name).read_text()
    wanted = {name.lower() for name in wanted_attributes(["Iwd"])}
    projected = []
    for lines in re.split(r"\n\*\*\* .*\n", text)[:-1]:
        pairs = (line.split(" = ", 1) for line in lines.split("\n"))
        ad = {name: read_expression(value) for name, value in pairs if name.lower() in wanted}
        projected.append(history_ad(ad, ["Iwd"]))
    assert list(filter(None, projected)) == read(text, named=["Iwd"]).events
    assert wanted.isdisjoint({"env", "environment"})


def test_an_expression_from_the_bindings_is_no_string():
    ad = {"clusterid": 1, "procid": 0, "qdate": QUEUED, "enteredcurrentstatus": QUEUED}
    found = history_ad(ad | {"removereason": ExpressionText("a"), "holdreason": "b"}, [], AdKind.FINAL)
    assert (found.remove_reason, found.hold_reason) == (None, "b")
