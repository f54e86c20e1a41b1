"""What holds for the source as a whole."""

import ast
from collections import defaultdict

from tests.support.paths import CHECKOUT


def test_no_class_name_is_defined_twice():
    places = defaultdict(list)
    for path in (CHECKOUT / "daemon").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ClassDef):
                places[node.name.lstrip("_")].append(f"{path.relative_to(CHECKOUT)}:{node.lineno}")
    assert "Enforcer" in places
    assert {name: found for name, found in places.items() if len(found) > 1} == {}
