"""Finds the end of a JSON record and decodes it."""

import json
import re

from condor_ledger.events.encoding import decode
from condor_ledger.events.literals import Expression, Tree
from condor_ledger.events.records import JSON_START, JUNK, MAX_DEPTH, TOO_DEEP, Found, Scan

_STRING_SO_FAR = r'"[^"\\\n\0]*(?:\\.[^"\\\n\0]*)*'
_UP_TO_BRACKET = re.compile(rf'[\s\w,:.+-]*(?:{_STRING_SO_FAR}"[\s\w,:.+-]*)*', re.ASCII)
_UNFINISHED = re.compile(rf"(?:{_STRING_SO_FAR}\\?)?\Z")
_NEXT_RECORD = re.compile(rf"{JSON_START}|(?<=\n)\{{")
_DECODER = json.JSONDecoder(strict=False)


def scan_json(units: str, start: int, limit: int, encoding: str) -> Scan:
    position, depth = start + 1, 1
    while depth:
        plain = _UP_TO_BRACKET.match(units, position, limit)
        position = plain.end() if plain else position
        bracket = units[position] if position < limit else ""
        if bracket in ("}", "]"):
            depth -= 1
        elif bracket in ("{", "[") and depth == MAX_DEPTH:
            return Scan(Found.BROKEN, _line_start(units, start, position), problem=TOO_DEEP)
        elif bracket in ("{", "[") and not _NEXT_RECORD.match(units, position, limit):
            depth += 1
        else:
            found = Found.UNFINISHED if _UNFINISHED.match(units, position, limit) else Found.BROKEN
            return Scan(found, _line_start(units, start, position))
        position += 1
    text = decode(units[start:position], encoding)
    try:
        ad = _DECODER.decode(text)
    except ValueError:
        return Scan(Found.BROKEN, position, problem=JUNK)
    return Scan(Found.WHOLE, position, _mark_expressions(ad) if "/Expr(" in text else ad)  # type: ignore[arg-type]


def _line_start(units: str, start: int, position: int) -> int:
    """A record that was glued to a torn one starts in the line where the syntax broke."""
    return max(start + 1, units.rfind("\n", start, position))


def _mark_expressions(tree: Tree) -> Tree:
    if isinstance(tree, dict):
        return {name: _mark_expressions(value) for name, value in tree.items()}
    if isinstance(tree, list):
        return [_mark_expressions(value) for value in tree]
    if isinstance(tree, str) and tree.startswith("/Expr(") and tree.endswith(")/"):
        return Expression(tree[6:-2])
    return tree
