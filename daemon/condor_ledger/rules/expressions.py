"""ClassAd expressions. The wheel is imported only when a rule has one: reading logs does not need it."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from condor_ledger.errors import UsageError
from condor_ledger.events.model import Value

LookUp = Callable[[str], Value]

CURRENT_TIME = "CurrentTime"
_STRING = r'"(?:[^"\\]|\\.)*"'
_TIME_CALL = re.compile(rf"({_STRING})|\btime\s*\(\s*\)", re.IGNORECASE)
_CALL = re.compile(rf"{_STRING}|\b([A-Za-z_]\w*)\s*\(")
_FUNCTIONS = frozenset(
    """abstime allcompare anycompare avg bool ceil ceiling countmatches debug eval evalineachcontext floor
    formattime getdayofmonth getdayofweek getdayofyear getdays gethours getminutes getmonth getseconds getyear
    identicalmember ifthenelse int interval isabstime isboolean isclassad iserror isinteger islist isreal
    isreltime isstring isundefined join max member min pow quantize random real regexp regexpmember regexps
    reltime replace replaceall round size split splitslotname splitusername splittime strcat strcmp stricmp
    string stringlistavg stringlistimember stringlistisubsetmatch stringlistmax stringlistmember stringlistmin
    stringlistsintersect stringlistsize stringlistsubsetmatch stringlistsum stringlist_regexpmember substr sum
    time tolower toupper unparse unresolved version_in_range versioncmp versioneq versionge versiongt
    versionle versionlt""".split()  # noqa: SIM905
)


class Expression:
    def __init__(self, text: str) -> None:
        self.text = " ".join(text.split())
        self._classad = _classad()
        # The time is given, never read, so that a replay sees the time of the past.
        timeless = _TIME_CALL.sub(lambda match: match[1] or CURRENT_TIME, text)
        try:
            self._tree = self._classad.ExprTree(timeless)
        except Exception:
            hint = "; compare with == or =?=" if re.search(r"(?<![=!<>?])=(?![=?!])", text) else ""
            raise UsageError(f"`{self.text}` is not a ClassAd expression{hint}") from None
        for name in _CALL.findall(text):
            if name and name.lower() not in _FUNCTIONS and name.lower() not in ("is", "isnt"):
                raise UsageError(f"ClassAds have no function `{name}`")
        my, target, either = _references(self._classad.ClassAd().externalRefs(self._tree))
        self.my_names = (*my, *either)
        self.target_names = target
        # As in matchmaking, a bare name that MY lacks is looked up in TARGET.
        self._target_or_bare = (*target, *either)
        self._evaluate = lru_cache(maxsize=4096, typed=True)(self._evaluate_values)

    def evaluate(self, my: LookUp, target: LookUp) -> Value:
        """None if the result is undefined, an error, or not a single value."""
        return self._evaluate(*map(my, self.my_names), *map(target, self._target_or_bare))

    def _evaluate_values(self, *values: Value) -> Value:
        count = len(self.my_names)
        my = self._ad(self.my_names, values[:count])
        result = self._tree.eval(my, self._ad(self._target_or_bare, values[count:]))
        is_single = isinstance(result, int | float | str) and not isinstance(result, self._classad.Value)
        return result if is_single else None

    def _ad(self, names: tuple[str, ...], values: tuple[Value, ...]) -> Any:
        pairs = zip(names, values, strict=True)
        return self._classad.ClassAd({name: value for name, value in pairs if value is not None})


def is_true(value: Value) -> bool:
    return isinstance(value, int | float) and bool(value)


def _references(names: list[str]) -> tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]:
    scopes: dict[str, list[str]] = {"my": [], "target": [], "": []}
    for reference in filter(None, names):
        first, _, rest = reference.partition(".")
        scope, name = (first.lower(), rest) if rest and first.lower() in scopes else ("", first)
        scopes[scope].append(name.partition(".")[0])
    return tuple(scopes["my"]), tuple(scopes["target"]), tuple(scopes[""])


def _classad() -> Any:
    try:
        import classad2
    except ImportError as error:
        raise UsageError(
            "expressions in rules need the htcondor package, which exists only for Linux"
        ) from error
    return classad2
