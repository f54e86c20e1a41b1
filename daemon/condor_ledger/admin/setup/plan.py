"""Comparing the wanted files with those on disk. A manifest of digests tells ours from edited ones."""

import hashlib
import os
import stat
import tempfile
from collections.abc import Sequence
from enum import StrEnum
from pathlib import Path

import msgspec
from msgspec import Struct

from condor_ledger.admin.setup.files import File
from condor_ledger.errors import LedgerError

_MANIFEST = ".setup.json"


class Verb(StrEnum):
    CREATE = "create"
    UPGRADE = "upgrade"
    REMOVE = "remove"
    UNCHANGED = "unchanged"
    KEEP = "keep"


class Step(Struct, frozen=True):
    verb: Verb
    file: File
    target: Path
    found: bytes | None  # None where there is no regular file

    @property
    def changes(self) -> bool:
        return self.verb in (Verb.CREATE, Verb.UPGRADE, Verb.REMOVE)


def staged(root: Path, path: Path) -> Path:
    return root / path.relative_to("/")


class Plan:
    def __init__(self, files: Sequence[File], root: Path, folder: Path, retired: Sequence[Path] = ()) -> None:
        """`folder` is the ledger's own and holds the manifest. Old files go only from there, or `retired`."""
        self._root = root
        self._manifest = staged(root, folder / _MANIFEST)
        self._written = _read_manifest(self._manifest)
        self.steps = [self._step(file) for file in files]
        for path in sorted(set(map(Path, self._written)) - {file.path for file in files}):
            if path in retired or (path.is_relative_to(folder) and ".." not in path.parts):
                target = staged(root, path)
                if self._is_ours(path, found := _read(target)):
                    self.steps.append(Step(Verb.REMOVE, File(path, b"", generated=True), target, found))

    @property
    def changes(self) -> list[Step]:
        return [step for step in self.steps if step.changes]

    def _step(self, file: File) -> Step:
        target = staged(self._root, file.path)
        found = _read(target)
        if found == file.content:
            verb = Verb.UNCHANGED
        elif self._is_ours(file.path, found):
            verb = Verb.UPGRADE
        else:
            verb = Verb.KEEP if os.path.lexists(target) else Verb.CREATE
        return Step(verb, file, target, found)

    def _is_ours(self, path: Path, found: bytes | None) -> bool:
        return found is not None and self._written.get(str(path)) == _digest(found)

    def carry_out(self) -> None:
        """After an interruption, the next run finds the files that were written to be as it wants them."""
        if stale := [step for step in self.changes if self._has_changed(step)]:
            raise LedgerError(f"{stale[0].target} changed after the plan was made; nothing was written")
        written, target = dict(self._written), self._manifest
        try:
            for step in self.steps:
                target = step.target
                if step.verb is Verb.REMOVE:
                    target.unlink()
                    del written[str(step.file.path)]
                elif step.verb is not Verb.KEEP:
                    if step.changes:
                        _write(target, step.file.content)
                    written[str(step.file.path)] = _digest(step.file.content)
            if written != self._written:
                target = self._manifest
                _write(target, msgspec.json.format(msgspec.json.encode(written)) + b"\n")
        except OSError as error:
            raise LedgerError(f"cannot write {target}: {_explained(error)}") from error

    @staticmethod
    def _has_changed(step: Step) -> bool:
        return os.path.lexists(step.target) if step.verb is Verb.CREATE else _read(step.target) != step.found


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _read_manifest(path: Path) -> dict[str, str]:
    try:
        return msgspec.json.decode(_read(path) or b"{}", type=dict[str, str])
    except (msgspec.DecodeError, UnicodeDecodeError):
        return {}  # every file that differs then counts as edited


def _read(path: Path) -> bytes | None:
    """A link is somebody's decision, such as a masked unit, so it is neither followed nor replaced."""
    try:
        return path.read_bytes() if stat.S_ISREG(path.lstat().st_mode) else None
    except FileNotFoundError:
        return None
    except OSError as error:
        raise LedgerError(f"cannot read {path}: {_explained(error)}") from error


def _explained(error: OSError) -> str:
    hint = ". Run setup as root, or with --user or --root DIR" if isinstance(error, PermissionError) else ""
    return f"{error.strerror}{hint}"


def _write(target: Path, content: bytes) -> None:
    for folder in reversed(target.parents):
        if not folder.is_dir():
            folder.mkdir()
            folder.chmod(0o755)  # whatever root's umask, the service must get in
    # HTCondor and systemd both pass over names that begin with a dot.
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(content)
            stream.flush()
            if target.exists():
                old = target.stat()
                os.fchown(descriptor, old.st_uid, old.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
            else:
                os.fchmod(descriptor, 0o644)
            os.fsync(descriptor)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
