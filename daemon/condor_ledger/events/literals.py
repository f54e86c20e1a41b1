"""ClassAd values as Python values that SQLite and msgpack can hold, without claim ids."""

import math
import re
from hashlib import sha256

from condor_ledger.events.model import Value

_INTEGER = re.compile(r"[-+]?[0-9]{1,19}")
_REAL = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_BARE_QUOTE = re.compile(r'(?<!\\)"')
_KEYWORDS: dict[str, Value] = {"true": True, "false": False, "undefined": None}
_SURROGATE = re.compile("[\ud800-\udfff]")

# Also the lists and the copies, such as ClaimIds and MachineAttrPublicClaimId0.
_CLAIM_NAME = re.compile(r"claimids?\d{0,3}\Z", re.IGNORECASE)
_CLAIM_ASSIGNMENT = re.compile(
    r'(claimids?\d{0,3}[ \t]*(?:=(?![=?!])|to |from )[ \t]*)(\\?"[^"\n]*"?(?: to "[^"\n]*"?)?|[^\s;]+)',
    re.IGNORECASE,
)


class ExpressionText(str):
    """ClassAd source text, as opposed to a string."""


Tree = Value | list["Tree"] | dict[str, "Tree"]
Ad = dict[str, Tree]


def parse_literal(text: str) -> Value:
    """The value of a literal, or the text of any other expression.

    Logs use the old ClassAd syntax, in which a backslash escapes a quote and nothing else.
    """
    text = text.strip()
    if len(text) > 1 and text[0] == '"' == text[-1]:
        inner = text[1:-1]
        if '"' not in inner:
            return inner
        if not _BARE_QUOTE.search(inner):
            return inner.replace('\\"', '"')
    elif (number := parse_number(text)) is not None:
        return number
    return _KEYWORDS.get(text.lower(), text)


def read_expression(text: str) -> Value:
    """Like `parse_literal`, but what is no literal cannot be taken for a string."""
    value = parse_literal(text := text.strip())
    return ExpressionText(text) if value == text else value


def parse_number(text: str) -> int | float | None:
    """A 64-bit integer, else a finite float, else None."""
    if _INTEGER.fullmatch(text) and -(2**63) <= (whole := int(text)) < 2**63:
        return whole
    if _REAL.fullmatch(text) and math.isfinite(real := float(text)):
        return real
    return None


def conceal(name: str, value: Value) -> Value:
    """Replace a claim id, which is a credential, by a hash that still tells claims apart."""
    if value is not None and _CLAIM_NAME.search(name):
        return _claim_hash(str(value))
    return conceal_within(value) if isinstance(value, str) else value


def conceal_within(text: str) -> str:
    """Conceal claim ids that are assigned inside a nested ad or a line that was not understood."""
    if "claimid" not in text.lower():
        return text
    return _CLAIM_ASSIGNMENT.sub(lambda found: f'{found[1]}"{_claim_hash(found[2].strip(chr(34)))}"', text)


def _claim_hash(claim_id: str) -> str:
    return sha256(claim_id.encode(errors="replace")).hexdigest()[:16]


def storable(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def flatten(tree: Tree) -> Value:
    """A value of a JSON or XML record, as the text format would give it."""
    if isinstance(tree, ExpressionText):
        return parse_literal(storable(str(tree)))
    if isinstance(tree, str):
        return storable(tree)
    if isinstance(tree, list | dict):
        return storable(_unparse(tree))
    if isinstance(tree, float) and not math.isfinite(tree):
        return None
    if isinstance(tree, int) and not -(2**63) <= tree < 2**63:
        return parse_number(str(tree))
    return tree


def _unparse(tree: Tree) -> str:
    if isinstance(tree, dict):
        return "[ " + "; ".join(f"{name} = {_unparse(value)}" for name, value in tree.items()) + " ]"
    if isinstance(tree, list):
        return "{ " + ",".join(map(_unparse, tree)) + " }"
    if isinstance(tree, ExpressionText):
        return str(tree)
    if isinstance(tree, str):
        return '"' + tree.replace('"', '\\"') + '"'
    return "undefined" if tree is None else str(tree).lower()
