"""Numbered pages of rows that are worked out all at once, as a report's are."""

from collections.abc import Sequence
from typing import NamedTuple

from multidict import MultiMapping

from condor_ledger.web.parameters import PAGE, value_of

_ROWS_ON_A_PAGE = 200


class NumberedPage(NamedTuple):
    rows: Sequence[object]
    number: int
    last: int  # the last page's number
    skipped: int  # rows on the pages before
    total: int


def numbered_page(rows: Sequence[object], query: MultiMapping[str]) -> NumberedPage:
    """A number past the end gives the last page, as the rows may have become fewer."""
    last = max(1, -(-len(rows) // _ROWS_ON_A_PAGE))
    number = min(value_of(query, PAGE) or 1, last)
    skipped = (number - 1) * _ROWS_ON_A_PAGE
    return NumberedPage(rows[skipped : skipped + _ROWS_ON_A_PAGE], number, last, skipped, len(rows))
