"""Before 3.11.5, as on Debian 12, `(?:ab?c)*+` matches all of "aca", while `(?>ab?c)*+` is right."""

import importlib
import pkgutil
import re
from re import _parser

from condor_ledger import events
from condor_ledger.events.plain_text import PlainText
from tests.support.logtext import JobLog

SAFE_TO_REPEAT = {"ATOMIC_GROUP", "ANY", "IN", "LITERAL", "NOT_LITERAL"}


def possessively_repeated(node):
    """Yield the operations inside each possessive repeat of a parsed pattern."""
    if isinstance(node, tuple) and node and node[0] is _parser.POSSESSIVE_REPEAT:
        yield [operation.name for operation, _ in node[1][2]]
    if isinstance(node, tuple | list | _parser.SubPattern):
        for child in node:
            yield from possessively_repeated(child)


def test_each_group_that_is_repeated_possessively_is_atomic():
    repeats = [
        (module.name, name, operations)
        for module in pkgutil.walk_packages(events.__path__, f"{events.__name__}.")
        for name, value in vars(importlib.import_module(module.name)).items()
        if isinstance(value, re.Pattern)
        for operations in possessively_repeated(_parser.parse(value.pattern, value.flags))
    ]
    assert repeats
    assert [each for each in repeats if len(each[2]) > 1 or each[2][0] not in SAFE_TO_REPEAT] == []


def test_so_is_each_in_the_pattern_that_is_made_for_one_job():
    text = PlainText(JobLog().submit().text.encode(), with_ads=False)
    (minute,) = text.minutes(0, rb"0*7\.", with_ads=False)
    repeats = list(possessively_repeated(_parser.parse(minute.re.pattern)))
    assert ["ATOMIC_GROUP"] in repeats
    assert [each for each in repeats if len(each) > 1 or each[0] not in SAFE_TO_REPEAT] == []
