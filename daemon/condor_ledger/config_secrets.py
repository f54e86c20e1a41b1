"""Refusing a configuration that leaves a secret where every account can read it.

It is no part of loading a configuration, which other accounts' queries do too.
"""

import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from condor_ledger.config import Config
from condor_ledger.config_files import ConfigFiles, Table
from condor_ledger.errors import UsageError
from condor_ledger.locations import SYSTEM_CONFIG
from condor_ledger.permissions import is_world_readable

_PASSWORD_IN_URL = re.compile(r"://[^/@]*:[^/@]+@|[?&](ssl)?password=")


def check_secrets(config: Config, path: Path | None) -> None:
    if path is None:
        return
    files = ConfigFiles(path)
    mistakes = [
        files.attributed(
            f"{key}: every account can read {file}. Run `{_closing(Path(file), path)}`, "
            "and replace the secret, as it may have been seen"
        )
        for key, file in _files_of_secrets(config)
        if file is not None and _is_open(file)
    ]
    # Each file is judged by itself: a secret that a later file replaces can still be read.
    mistakes += [
        f"{file}: {key}: it holds a secret, and every account can read this file. Run "
        f"`{_closing(file, path)}`{f', or move it to a private file named in `{key}_file`' * movable}. "
        "Replace the secret, as it may have been seen"
        for file, document in files.documents.items()
        if _is_open(file)
        for key, movable in _secrets(document)
    ]
    if mistakes:
        raise UsageError("\n".join(mistakes))


def _secrets(document: Table) -> Iterator[tuple[str, bool]]:
    """Each key that holds one, and whether a file can hold it instead."""
    for name, target in document.get("notify", {}).items():
        if "webhook" in target:
            yield f"notify.{name}.webhook", True
    if _has_password(document.get("mirror", {}).get("url")):
        yield "mirror.url", True
    for rule in document.get("rule", ()):
        if any(map(_has_password, rule.get("command", ()))):
            yield f"rule {rule['name']!r}: command", False


def _files_of_secrets(config: Config) -> Iterator[tuple[str, str | None]]:
    yield "http.token_file", config.http.token_file
    yield "http.metrics_token_file", config.http.metrics_token_file
    for name, target in config.notify.items():
        yield f"notify.{name}.webhook_file", target.webhook_file
        yield f"notify.{name}.smtp_password_file", target.smtp_password_file
    if config.mirror and config.mirror.url_file:
        with suppress(OSError):  # the mirror reports that
            if _has_password(Path(config.mirror.url_file).read_text(errors="replace")):
                yield "mirror.url_file", config.mirror.url_file


def _has_password(url: str | None) -> bool:
    return any(_PASSWORD_IN_URL.search(each) for each in (url or "", unquote(url or "")))


def _is_open(file: str | Path) -> bool:
    try:
        return is_world_readable(file)
    except OSError:
        return False  # whoever needs the file reports that


def _closing(file: Path, config_path: Path) -> str:
    name = shlex.quote(str(file))
    is_system = config_path.absolute() == SYSTEM_CONFIG
    return f"chgrp condor-ledger {name} && chmod 640 {name}" if is_system else f"chmod o-rwx {name}"
