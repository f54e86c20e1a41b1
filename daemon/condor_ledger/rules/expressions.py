"""ClassAd expressions, and their terms. Reading logs needs no wheel, so it is imported on first use."""

import math
import re
from collections.abc import Callable, Collection, Iterator
from enum import Enum
from functools import lru_cache
from typing import Any

from condor_ledger.errors import UsageError
from condor_ledger.events.model import Value

LookUp = Callable[[str], Value]
Spelling = Callable[[Value], str]

CURRENT_TIME = "CurrentTime"
_STRING = r'"(?:[^"\\]|\\.)*"'
_NUMBER = r"\b\d+(?:\.\d+)?(?:[eE]\d+)?\b"
_PRODUCT = re.compile(rf"{_NUMBER}(?:\s*\*\s*{_NUMBER})*")
_TIME_CALL = re.compile(rf"({_STRING})|\btime\s*\(\s*\)", re.IGNORECASE)
_NOW_BY_DEFAULT = re.compile(rf"({_STRING})|\b(formatTime|absTime)\s*\(\s*\)", re.IGNORECASE)
_CALL = re.compile(rf"{_STRING}|\b([A-Za-z_]\w*)\s*\(")
_SCOPED_NAME = re.compile(r"(\w*)\s*\.\s*([A-Za-z_]\w*)")
_REFERENCE = re.compile(rf"{_STRING}|(?<![\w.])(?:(\w+)\.)?([A-Za-z_]\w*)(?![\w(.])")
_IDENTITY_TEST = re.compile(r"(?i)([\w.]+ )?(=[?!]=|\bis(nt)?\b)( [\w.]+)?")
_SYNTAX_HINTS = (
    (r"(?<![=!<>?])=(?![=?!])", "compare with == or =?="),
    (r"(?i)\b(and|or|not)\b", "write &&, || and ! for and, or and not"),
    (r"\b\d+[wdhms]\b", "inside an expression, write a time in seconds"),
)
_UNFIT_FOR_CLASSADS = re.compile(r"[\x00\ud800-\udfff]")
_FUNCTIONS = frozenset(
    """abstime allcompare anycompare avg bool ceil ceiling countmatches debug evalineachcontext floor
    formattime getdayofmonth getdayofweek getdayofyear getdays gethours getminutes getmonth getseconds getyear
    identicalmember ifthenelse int interval isabstime isboolean isclassad iserror isinteger islist isreal
    isreltime isstring isundefined join max member min pow quantize random real regexp regexpmember regexps
    reltime replace replaceall round size split splitslotname splitusername splittime strcat strcmp stricmp
    string stringlistavg stringlistimember stringlistisubsetmatch stringlistmax stringlistmember stringlistmin
    stringlistsintersect stringlistsize stringlistsubsetmatch stringlistsum stringlist_regexpmember substr sum
    time tolower toupper unparse unresolved version_in_range versioncmp versioneq versionge versiongt
    versionle versionlt""".split()  # noqa: SIM905
)


class NoValue(Enum):
    UNDEFINED = "undefined"
    ERROR = "an error"
    COMPOUND = "not a single value"


class Expression:
    def __init__(self, text: str, *, bare_names_reach_target: bool = True) -> None:
        self.text = " ".join(text.split())
        self._classad = _classad()
        # The time is given, never read, so that a replay sees the time of the past.
        timeless = _TIME_CALL.sub(lambda match: match[1] or CURRENT_TIME, text)
        timeless = _NOW_BY_DEFAULT.sub(lambda match: match[1] or f"{match[2]}({CURRENT_TIME})", timeless)
        code = re.sub(_STRING, '""', text)
        if not self.text:
            raise UsageError("it is empty")
        try:
            self._tree = self._classad.ExprTree(f"({_fit(timeless)}\n)")  # or all after a ; is dropped
            self._classad.ExprTree(_fit(timeless))
        except Exception:
            raise UsageError(f"`{self.text}` is not a ClassAd expression{_syntax_hint(code)}") from None
        _refuse_traps(code)
        self.constants: list[Value] = [quoted[1:-1] for quoted in re.findall(_STRING, text)]
        self.constants += _numbers_in(code)
        my, target, either = _references(self._classad.ClassAd().externalRefs(self._tree))
        # Once htcondor2 is imported, ads know CurrentTime by themselves, and it is no longer listed.
        reads_time = re.search(rf"(?i)\b{CURRENT_TIME}\b", re.sub(_STRING, '""', timeless))
        if reads_time and CURRENT_TIME.lower() not in map(str.lower, (*my, *either)):
            my += (CURRENT_TIME,)
        self.my_names = (*my, *either)
        self.target_names = target
        # As in matchmaking, a bare name that MY lacks is looked up in TARGET. The bindings do not do it.
        # Once htcondor2 is imported, they also list MY.A as plain A.
        only_mine = {name.lower() for name in (*my, *re.findall(r"(?i)\bMY\s*\.\s*(\w+)", code))}
        self.bare_names = tuple(n for n in either if bare_names_reach_target and n.lower() not in only_mine)
        # `=?=` and `=!=` take any value, so a name that meets nothing else cannot be the cause of an error.
        rest = _IDENTITY_TEST.sub(" ", re.sub(_STRING, '""', str(self._tree)))
        used = {match[2].lower() for match in _REFERENCE.finditer(rest) if match[2]}
        self.strict_names = tuple(name for name in self.my_names if name.lower() in used)
        self.divides = "/" in code or "%" in code
        self._evaluate = lru_cache(maxsize=4096, typed=True)(self._evaluate_values)

    @property
    def unparsed(self) -> str:
        """As the library prints it: with no comments, and one spelling of each operator."""
        return str(self._tree)

    def evaluate(self, my: LookUp, target: LookUp) -> Value:
        """None if the result is undefined, an error, or not a single value."""
        result = self.result(my, target)
        return None if isinstance(result, NoValue) else result

    def result(self, my: LookUp, target: LookUp) -> Value | NoValue:
        mine = [
            target(name) if (value := my(name)) is None and name in self.bare_names else value
            for name in self.my_names
        ]
        return self._evaluate(*mine, *map(target, self.target_names))

    def with_values(self, my: LookUp, target: LookUp, kept: Collection[str], spell: Spelling) -> str:
        """Its text for the schedd, which has only the job's ad. Names not in `kept` become values."""
        mine, left = ({name.lower() for name in names} for names in (self.my_names, kept))

        def replaced(match: re.Match[str]) -> str:
            scope, name = (match[1] or "").lower(), match[2] or ""
            if scope == "target":
                return f"({spell(target(name))})"
            if name.lower() not in mine:
                return match[0]
            own = name if name.lower() in left else spell(my(name))
            other = target(name) if not scope and name in self.bare_names else None
            return f"({own})" if other is None else f"({own} ?: ({spell(other)}))"

        return _REFERENCE.sub(replaced, str(self._tree))

    def _evaluate_values(self, *values: Value) -> Value | NoValue:
        count = len(self.my_names)
        my = self._ad(self.my_names, values[:count])
        try:
            result = self._tree.eval(my, self._ad(self.target_names, values[count:]))
        except Exception:  # as when substr() cuts a character of a job's text in two
            return NoValue.ERROR
        if isinstance(result, self._classad.Value):
            return NoValue.UNDEFINED if result == self._classad.Value.Undefined else NoValue.ERROR
        return result if isinstance(result, int | float | str) else NoValue.COMPOUND

    def _ad(self, names: tuple[str, ...], values: tuple[Value, ...]) -> Any:
        pairs = zip(names, values, strict=True)
        undefined = self._classad.Value.Undefined
        return self._classad.ClassAd({name: undefined if v is None else _fit(v) for name, v in pairs})


class Fact(Expression):
    """One of the ledger's facts on its own. It needs no wheel, so a built-in rule can use it anywhere."""

    def __init__(self, name: str) -> None:
        self.text = self._tree = name
        self.my_names = self.strict_names = (name,)
        self.target_names = self.bare_names = ()
        self.constants, self.divides = [], False

    def result(self, my: LookUp, target: LookUp) -> Value | NoValue:
        return NoValue.UNDEFINED if (value := my(self.text)) is None else value


def is_true(value: Value) -> bool:
    return isinstance(value, int | float) and bool(value)


def _fit(value: Value) -> Value:
    """The bindings raise on a long integer, cut text at a NUL, and crash on a lone surrogate."""
    if isinstance(value, str):
        return _UNFIT_FOR_CLASSADS.sub("\ufffd", value)
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return float(max(-(10**308), min(value, 10**308)))
    return value


def _numbers_in(code: str) -> list[float]:
    """With the value of each product, as in 24 * 3600."""
    products = [list(map(float, re.findall(_NUMBER, each))) for each in _PRODUCT.findall(code)]
    return [*(number for factors in products for number in factors), *map(math.prod, products)]


def _syntax_hint(code: str) -> str:
    return next((f"; {hint}" for pattern, hint in _SYNTAX_HINTS if re.search(pattern, code)), "")


def _refuse_traps(code: str) -> None:
    """Each of these parses, and would make `TIER =!= "Critical"` true for a Critical job."""
    if quoted := re.search(r"'([^']*)'", code):
        raise UsageError(f'{quoted[0]} in single quotes names an attribute; write text as "{quoted[1]}"')
    if re.search(r"(?i)\beval\s*\(|\b(MY|TARGET)\s*\[", code):
        raise UsageError("name attributes directly, not through eval() or [], so that they can be fetched")
    for scope, name in _SCOPED_NAME.findall(code):
        if not scope.isdigit() and scope.lower() not in ("my", "self", "target"):
            raise UsageError(f"`{scope}.{name}` is always undefined; write MY.{name} or TARGET.{name}")
    for name in _CALL.findall(code):
        if name and name.lower() not in _FUNCTIONS and name.lower() not in ("is", "isnt"):
            raise UsageError(f"ClassAds have no function `{name}`")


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


_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|=\?=|=!=|&&|\|\||[<>=!]=|<<|>>>?|.', re.DOTALL)
_COMPARISONS = ("<", "<=", ">", ">=")


class Condition:
    """A `where` taken apart at its && and ||, to tell which parts are true of a job, or can never be."""

    def __init__(self, expression: Expression) -> None:
        self.expression, self._combine = expression, all
        self._parts: list[Condition] = []
        # For `Name >= 2 * 1024` or the like: the operator, and the other side if it names no attribute.
        self.comparison: tuple[str, Expression] | None = None
        tokens = _without_brackets(_TOKEN.findall(expression.unparsed))
        if len(_split(tokens, "?")) > 1:  # it binds more loosely than the others
            return
        for operator, combine in (("||", any), ("&&", all)):
            if len(parts := _split(tokens, operator)) > 1:
                self._parts, self._combine = [Condition(Expression(part)) for part in parts], combine
                return
        for operator in _COMPARISONS:
            sides = _split(tokens, operator)
            if len(sides) == 2 and re.fullmatch(r"\s*[\w.]+\s*", sides[0]):
                other = Expression(sides[1])
                self.comparison = None if other.my_names or other.target_names else (operator, other)

    def holds(self, test: Callable[[Expression], bool]) -> bool:
        """The whole, if this is the truth of each term."""
        if not self._parts:
            return test(self.expression)
        return self._combine(part.holds(test) for part in self._parts)

    def reasons(self, test: Callable[[Expression], bool]) -> Iterator["Condition"]:
        """The terms that make it true. Of alternatives, one is enough."""
        if not self._parts:
            yield self
        true_parts = [part for part in self._parts if part.holds(test)] or self._parts
        for part in true_parts[:1] if self._combine is any else self._parts:
            yield from part.reasons(test)


def _depths(tokens: list[str]) -> Iterator[tuple[str, int]]:
    """A bracket counts as inside itself."""
    depth = 0
    for token in tokens:
        depth += token in "([{"
        yield token, depth
        depth -= token in ")]}"


def _without_brackets(tokens: list[str]) -> list[str]:
    tokens = _TOKEN.findall("".join(tokens).strip())
    is_wrapped = tokens[0] == "(" and all(depth for _, depth in _depths(tokens))
    return _without_brackets(tokens[1:-1]) if is_wrapped else tokens


def _split(tokens: list[str], operator: str) -> list[str]:
    parts = [""]
    for token, depth in _depths(tokens):
        if token == operator and not depth:
            parts.append("")
        else:
            parts[-1] += token
    return parts
