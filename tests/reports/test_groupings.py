import re

import pytest

from condor_ledger.errors import UsageError
from condor_ledger.reports.groupings import FIELDS
from condor_ledger.store.rows import JobRow
from tests.reports.asking import ask, keyed
from tests.reports.samples import NOON, Sample
from tests.support.paths import CHECKOUT

GROUPABLE = ["waste", "resources", "holds", "preemption"]
SETTING = "EVENT_LOG_JOB_AD_INFORMATION_ATTRS"


@pytest.fixture
def ledger():
    sample = Sample()
    where = {"site": "Site-A", "machine": {"KFlops": 1000, "Rack": "r1"}, "request_memory_mb": 500}
    node = {"dag_node": "fit", "dag_job_id": "11.0", "batch_name": "wf.dag+11", "attributes": {"Rack": "any"}}
    hold = [[NOON + 200, NOON + 200, "by hand", 1, 0]]
    sample.job("12.0", where, where | {"outcome": "held"}, hold_list=hold, **node)
    sample.job("13.0", {"exit_code": 3, "outcome": "completed"}, owner="bob", attributes={"Site": "mine"})
    return sample.connection


@pytest.mark.parametrize("report", GROUPABLE)
def test_each_report_takes_each_field_under_each_name(ledger, report):
    for name, field in FIELDS.items():
        for spelling in (name, *field.condor_names):
            assert ask(report, ledger, spelling).rows, spelling


@pytest.mark.parametrize("report", GROUPABLE)
@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("DAGNodeName", "fit"), ("dagnodename", "fit"), ("dag", "11.0"), ("JobBatchName", "wf.dag+11")],
        *[("ClusterId", 12), ("site", "Site-A"), ("schedd", "ap.example.org"), ("RequestMemory", 500)],
        *[("kflops", 1000), ("Rack", "any"), ("MachineAttrRack0", "r1")],
    ],
)
def test_values(ledger, report, name, value):
    assert list(keyed(ask(report, ledger, name, owners=["alice"]))) == [value]


def test_the_exit_code_is_the_attempt_s(ledger):
    assert keyed(ask("waste", ledger, "ExitCode"), "attempts") == {None: (2,), 3: (1,)}


def test_a_job_s_own_attribute_is_told_from_a_field_by_its_capitals(ledger):
    assert set(keyed(ask("waste", ledger, "Site"))) == {"mine", None}


@pytest.mark.parametrize("name", ["DAGNodeName", "GlobalJobId", "KFlops", "Rack"])
def test_no_setting_is_advised_for_what_is_recorded(ledger, name):
    notes = " ".join(ask("waste", ledger, name, owners=["bob"]).notes)
    assert "None of these jobs has" in notes
    assert SETTING not in notes


def test_an_unknown_name_gets_a_spelling_or_else_the_setting(ledger):
    with pytest.raises(UsageError, match=r"Did you mean dag_node\?$"):
        ask("waste", ledger, "DAGNodeNam")
    with pytest.raises(UsageError, match=f"If `condor_q -af Project` shows values, name it in {SETTING}"):
        ask("waste", ledger, "Project")


def test_clusters_of_several_schedds_are_not_mixed_in_silence():
    sample = Sample()
    sample.job("1.0", {})
    sample.job("1.0", {}, tag="bbbb0000", schedd="other")
    assert "several schedds" in ask("waste", sample.connection, "cluster").notes[0]
    parted = ask("waste", sample.connection, "cluster", "schedd")
    assert len(parted.rows) == 2
    assert "several schedds" not in " ".join(parted.notes)


def test_each_field_of_a_job_is_in_the_table():
    names = {*FIELDS, *(name for field in FIELDS.values() for name in field.condor_names)}
    assert set(JobRow.__struct_fields__) - names == {"attempts", "attributes", "inferred"}


def test_the_manual_lists_each_field():
    section = (CHECKOUT / "docs" / "reports.md").read_text().partition("## Grouping")[2].partition("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\|(.*?)\|", section, re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_cells)) == {*FIELDS, "day", "hour"}
