import pytest

from condor_ledger.events.model import Resource
from condor_ledger.events.resources import read_row, table_from_ad

TWO = "\tPartitionable Resources :    Usage  Request"
THREE = f"{TWO} Allocated"
FOUR = f"{THREE} Assigned"


@pytest.mark.parametrize(
    ("title", "cells", "expected"),
    [
        (TWO, "       15       20", Resource(15, 20)),
        (TWO, "                20", Resource(None, 20)),
        (THREE, "                           0", Resource(None, None, 0)),
        (THREE, "     4", Resource(4)),
        (THREE, "       15                 30", Resource(15, None, 30)),
        (THREE, "          2202009600 2223124840", Resource(None, 2202009600, 2223124840)),
        (THREE, " 123456789012 2202009600 2223124840", Resource(123456789012, 2202009600, 2223124840)),
        (THREE, " undefined       1         1", Resource(None, 1, 1)),
        (FOUR, "     0.99        1         1 CUDA0, CUDA1", Resource(0.99, 1, 1, "CUDA0, CUDA1")),
        (FOUR, '                 1         1 "0"', Resource(None, 1, 1, "0")),
    ],
)
def test_cells_go_by_their_column(title, cells, expected):
    assert read_row(title, f"\t   Disk (KB)            :{cells}") == ("Disk", expected)


@pytest.mark.parametrize("line", ["\tno colon", "\tReason: it broke", "\ttwo words: 1"])
def test_other_lines_are_no_rows(line):
    assert read_row(THREE, line) is None


def test_an_ad_may_spell_one_resource_in_two_ways():
    assert table_from_ad({"GPUs": 1, "RequestGpus": 1, "GPUsAverageUsage": 0.256}) == {
        "GPUs": Resource(0.26, 1, 1)
    }
