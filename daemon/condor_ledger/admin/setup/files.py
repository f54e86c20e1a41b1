"""Which files a deployment has, where each goes and what it holds."""

from collections.abc import Iterator, Sequence
from enum import Enum
from pathlib import Path

from msgspec import Struct

from condor_ledger.admin.setup.host import SNIPPETS, in_unit_syntax
from condor_ledger.errors import LedgerError
from condor_ledger.locations import SYSTEM_CONFIG, user_config

UNIT = Path("/etc/systemd/system/condor-ledger.service")
ACCOUNT = Path("/etc/sysusers.d/condor-ledger.conf")
# The packages bring the unit and the account. A copy under /etc would hide theirs.
PACKAGED_UNIT = Path("/usr/lib/systemd/system") / UNIT.name
ENABLED = UNIT.parent / "multi-user.target.wants" / UNIT.name
# Late in the order, so that it sees the site's own settings.
SNIPPET = SNIPPETS / "99-condor-ledger.conf"
HISTORY_SNIPPET = SNIPPETS / "99-condor-ledger-history.conf"
GRAFANA = SYSTEM_CONFIG.with_name("grafana")
# Where the alerts' `runbook` annotations lead, from the configuration's folder as from a checkout.
RUNBOOKS = SYSTEM_CONFIG.with_name("docs") / "runbooks.md"

_HERE = Path(__file__).resolve().parent
_SHIPPED_COMMAND = "/usr/local/bin/condor-ledger"


class Extra(Enum):
    """Files that are written on request, and from then on kept up to date."""

    UTC = SNIPPETS / "99-condor-ledger-format.conf"
    ACTIONS = SNIPPETS / "99-condor-ledger-actions.conf"
    QUARANTINE = SNIPPETS / "99-condor-ledger-quarantine.conf"
    USERS_LOGS = UNIT.with_suffix(".service.d") / "users-logs.conf"


class File(Struct, frozen=True):
    path: Path
    content: bytes
    generated: bool = False  # too long for a diff to help


def system_files(command: Sequence[str], extras: set[Extra]) -> list[File]:
    files = [
        File(UNIT, _unit("condor-ledger.service", command)),
        File(Extra.USERS_LOGS.value, (_shipped("systemd") / "users-logs.conf").read_bytes()),
        File(ACCOUNT, (_shipped("systemd") / "condor-ledger.sysusers").read_bytes()),
        File(SYSTEM_CONFIG, _template("config.toml")),
        # Before the file that turns the log on: a new shadow reads them as they appear.
        File(Extra.UTC.value, _template("format.conf")),
        File(SNIPPET, _template("event-log.conf")),
        File(HISTORY_SNIPPET, _template("history.conf")),
        File(Extra.ACTIONS.value, _template("actions.conf")),
        File(Extra.QUARANTINE.value, _template("quarantine.conf")),
        *_grafana(),
        File(RUNBOOKS, (_shipped("docs") / RUNBOOKS.name).read_bytes(), generated=True),
    ]
    unwanted = {extra.value for extra in Extra if extra not in extras}
    return [file for file in files if file.path not in unwanted]


def user_files(command: Sequence[str]) -> list[File]:
    return [
        File(user_unit(), _unit("user/condor-ledger.service", command)),
        File(user_config(), _template("user-config.toml")),
    ]


def user_unit() -> Path:
    return user_config().parents[1] / "systemd" / "user" / UNIT.name


def _unit(name: str, command: Sequence[str]) -> bytes:
    text = (_shipped("systemd") / name).read_text(encoding="utf-8")
    return text.replace(_SHIPPED_COMMAND, in_unit_syntax(command)).encode()


def _template(name: str) -> bytes:
    return (_HERE / "templates" / name).read_bytes()


def _grafana() -> Iterator[File]:
    folder = _shipped("grafana")
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        hidden = any(part.startswith((".", "__")) for part in relative.parts)
        if path.is_file() and path.suffix != ".py" and not hidden:
            yield File(GRAFANA / relative, path.read_bytes(), generated=True)


def _shipped(name: str) -> Path:
    """A wheel has these folders inside the package, a checkout at its top."""
    for folder in (_HERE / "shipped" / name, _HERE.parents[3] / name):
        if folder.is_dir():
            return folder
    raise LedgerError(f"this installation lacks its {name}/ files; install condor-ledger again")
