import subprocess
import sys

import pytest

from condor_ledger.errors import UsageError
from condor_ledger.rules.expressions import Expression, NoValue, is_true


def result(text, target=None, **my):
    return Expression(text).result(my.get, (target or {}).get)


def test_names_are_sorted_by_scope():
    expression = Expression('MY.A + TARGET.B > C && D == "E"')
    assert set(expression.my_names) == {"A", "C", "D"}
    assert (expression.target_names, set(expression.bare_names)) == (("B",), {"C", "D"})


def test_a_bare_name_is_the_jobs_and_else_the_machines():
    assert result("X", {"X": 2}, X=1) == 1
    assert result("X", {"X": 2}) == 2
    assert result("MY.X", {"X": 2}) is NoValue.UNDEFINED


@pytest.mark.parametrize(
    ("text", "expected"), [("X > 1", NoValue.UNDEFINED), ("1 / 0", NoValue.ERROR), ("{1}", NoValue.COMPOUND)]
)
def test_a_result_that_is_no_value_never_fires(text, expected):
    assert result(text) is expected
    assert Expression(text).evaluate({}.get, {}.get) is None


def test_only_true_and_numbers_other_than_zero_are_true():
    assert list(map(is_true, [True, 2, 0, False, "true", None])) == [True, True, False, False, False, False]


def test_the_time_is_the_given_one():
    assert result('strcat("time() ", time())', CurrentTime=5) == "time() 5"
    assert result("formatTime()", CurrentTime=0) == "Thu Jan  1 00:00:00 1970"


def test_equal_values_of_two_types_are_not_confused():
    expression = Expression("isBoolean(X)")
    assert [expression.evaluate({"X": x}.get, {}.get) for x in (True, 1)] == [True, False]


def test_a_jobs_text_stays_text():
    assert result("X", X='1 + "a"') == '1 + "a"'


def test_values_that_the_bindings_cannot_take():
    assert result("X > 5", X=2**70) is True
    assert result("X > 5", X=-(10**400)) is False
    assert result('X == "Low"', X="Low\0er") is False
    assert result("X", X="a\udc80") == "a\ufffd"


def test_half_a_character_is_an_error():
    assert result("substr(X, 0, 1)", X="é") is NoValue.ERROR


def test_quotes_and_calls_inside_text_are_text():
    assert result('X == "it\'s eval(x)"', X="it's eval(x)") is True


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ", "it is empty"),
        ("JOB.TIER", "`JOB.TIER` is always undefined; write MY.TIER or TARGET.TIER"),
        (".TIER", "`.TIER` is always undefined; write MY.TIER or TARGET.TIER"),
        ("MY.Site.Name", "`.Name` is always undefined; write MY.Name or TARGET.Name"),
        ("A >", "`A >` is not a ClassAd expression"),
        ("A; B", "`A; B` is not a ClassAd expression"),
        ("A) || (B", "`A) || (B` is not a ClassAd expression"),
        ("A = 1", "`A = 1` is not a ClassAd expression; compare with == or =?="),
        ("A and B", "`A and B` is not a ClassAd expression; write &&, || and ! for and, or and not"),
        ("A > 1h", "`A > 1h` is not a ClassAd expression; inside an expression, write a time in seconds"),
        ("A =!= 'Top'", "'Top' in single quotes names an attribute; write text as \"Top\""),
        ('eval("A")', "name attributes directly, not through eval() or [], so that they can be fetched"),
        ('MY["A"]', "name attributes directly, not through eval() or [], so that they can be fetched"),
        ("regex(A)", "ClassAds have no function `regex`"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(UsageError) as raised:
        Expression(text)
    assert str(raised.value) == message


@pytest.mark.slow
@pytest.mark.parametrize(
    "where",
    [
        'stringListMember("b", X)',
        'stringListIMember("B", X) && stringListSize(X) == 2',
        'split(X)[1] == "b"',
        'splitUserName("a@b")[0] == "a"',
        "stringListSize(X) == 2 && time() == 5",
        'stringListSize(X) == 2 && Y is undefined && size("a\\\\b") == 3',
    ],
)
def test_htcondors_own_functions_work_in_a_fresh_process(where):
    script = f"""
from condor_ledger.config import Config, load_rules
from condor_ledger.rules.settings import RuleSettings
(rule,) = load_rules(Config(rule=(RuleSettings("r", "notify", where={where!r}),)), None)
print(rule.where.evaluate({{"X": "a,b", "CurrentTime": 5}}.get, {{}}.get))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True\n"
