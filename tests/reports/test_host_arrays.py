"""The verdicts that are worked out in arrays, against those from one attempt at a time."""

import gc
import random
from contextlib import closing

import numpy as np
import pytest
from msgspec import structs

from condor_ledger.reports import columns
from condor_ledger.reports.arrays import stable_order
from condor_ledger.reports.filters import Filters
from condor_ledger.reports.host_attempts import read_evidence
from condor_ledger.reports.host_peers import weigh_failures
from condor_ledger.reports.host_screening import Screening
from condor_ledger.reports.host_states import host_states
from condor_ledger.reports.host_table import AttemptTable, WeighedAttempts
from condor_ledger.reports.hosts import find
from tests.reports import plain_weighing
from tests.reports.asking import ask
from tests.reports.samples import NOON
from tests.reports.unruly_pool import unruly_pool


@pytest.mark.parametrize("seed", range(30))
def test_each_failure_weighs_what_it_does_when_taken_alone(seed):
    rng = random.Random(seed)
    with closing(unruly_pool(rng, rng.choice([6, 30, 120]))) as db:
        table = read_evidence(db, Filters()).attempts
    weighed = WeighedAttempts(table, weigh_failures(table)).at(np.arange(len(table)))
    unset = dict.fromkeys(("chance", "is_rescued", "succeeded_elsewhere", "works_nowhere"), 0)
    plain = [structs.replace(each, standing=None, **unset) for each in weighed]
    plain_weighing.weigh(plain)
    assert weighed == plain


@pytest.mark.parametrize("seed", range(20))
def test_a_place_that_is_cleared_is_judged_as_if_it_were_doubted(seed, monkeypatch):
    rng = random.Random(seed)
    with closing(unruly_pool(rng, rng.choice([30, 300]))) as db:
        screened = [find(db, Filters(), kind).judged for kind in ("host", "site")]
        monkeypatch.setattr(Screening, "_doubts", lambda self: True)
        assert screened == [find(db, Filters(), kind).judged for kind in ("host", "site")]


@pytest.mark.parametrize("largest", [3, 2**62])
def test_the_stable_order_is_pythons(largest):
    values = random.Random(0).choices([-1, 0, 1, largest], k=50)
    assert stable_order(np.array(values)).tolist() == sorted(range(50), key=values.__getitem__)


def test_the_arrays_are_freed_without_the_garbage_collector():
    """The daemon runs that rarely, and by the number of new objects, whatever their size."""

    def holders():
        return [each for each in gc.get_objects() if type(each) in (Screening, WeighedAttempts, AttemptTable)]

    gc.collect()
    gc.disable()
    try:
        before = len(holders())
        for seed in range(3):
            with closing(unruly_pool(random.Random(seed), 100)) as db:
                ask("hosts", db)
                host_states(db, NOON + 20_000, {"wn1"})
        assert len(holders()) == before
    finally:
        gc.enable()


def test_the_size_of_a_batch_changes_no_verdict(monkeypatch):
    with closing(unruly_pool(random.Random(1), 100)) as db:
        whole = ask("hosts", db)
        monkeypatch.setattr(columns, "_ROWS_AT_ONCE", 7)
        assert ask("hosts", db) == whole
