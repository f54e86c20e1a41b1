"""The files of one configuration: the main one, then `conf.d/*.toml` beside it in the order of their names.

Tables are merged, `[[rule]]` and `[[source]]` are appended, and of any other key the last value counts.
"""

import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from condor_ledger.errors import UsageError

Table = dict[str, Any]
_APPENDED = ("rule", "source")


class ConfigFiles:
    def __init__(self, main: Path) -> None:
        self.main = main
        self.documents = {path: _read(path) for path in _paths(main)}

    def merged(self) -> Table:
        """Call it once each file is known to have the right form."""
        whole: Table = {}
        for document in self.documents.values():
            longer = {key: [*whole.get(key, ()), *document[key]] for key in _APPENDED if key in document}
            whole = _merged(whole, document) | longer
        return whole

    def holding(self, place: str) -> list[Path]:
        """The files behind the key, table or rule that a message begins with, as in `http.public: ...`."""
        found: dict[str, list[Path]] = {}
        for path, document in self.documents.items():
            for name, is_table in _places(document):
                if f"{place}:".startswith((f"{name}:", f"{name}.", f"{name} ")):
                    found[name] = [*found.get(name, ()), path] if is_table else [path]
        return list(dict.fromkeys(found[max(found, key=len)])) if found else [self.main]

    def attributed(self, mistake: str) -> str:
        return f"{', '.join(map(str, self.holding(mistake)))}: {mistake}"


def can_read_all(main: Path) -> bool:
    try:
        return all(os.access(path, os.R_OK) for path in _paths(main))
    except UsageError:
        return False


def _paths(main: Path) -> list[Path]:
    folder = main.parent / "conf.d"
    try:
        names = sorted(path.name for path in folder.iterdir())
    except (FileNotFoundError, NotADirectoryError):
        names = []
    except OSError as error:  # to pass over it would drop rules without a word
        raise UsageError(f"cannot read the configuration {folder}: {error.strerror}") from error
    # The drafts and locks of editors and of configuration management begin with a dot.
    return [main, *(folder / name for name in names if name.endswith(".toml") and not name.startswith("."))]


def _read(path: Path) -> Table:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read the configuration {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8 text") from error
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from error


def _merged(earlier: Table, later: Table) -> Table:
    both = [key for key in later if isinstance(later[key], dict) and isinstance(earlier.get(key), dict)]
    return earlier | later | {key: _merged(earlier[key], later[key]) for key in both}


def _places(table: Table, prefix: str = "") -> Iterator[tuple[str, bool]]:
    """Each name that a message can begin with, and whether several files can add to it."""
    for key, value in table.items():
        is_appended = not prefix and key in _APPENDED and isinstance(value, list)
        yield prefix + key, is_appended or isinstance(value, dict)
        if isinstance(value, dict):
            yield from _places(value, f"{prefix}{key}.")
        elif is_appended:
            for entry in value:
                if isinstance(entry, dict):
                    yield f"{key} {entry.get('name', entry.get('path'))!r}", True
