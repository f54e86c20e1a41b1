"""Where the configuration and the database are looked for when the command line does not say."""

import os
from contextlib import suppress
from pathlib import Path

from condor_ledger.config import Config, load_config
from condor_ledger.config_files import can_read_all
from condor_ledger.errors import NoDatabase, UsageError

SYSTEM_CONFIG = Path("/etc/condor-ledger/config.toml")
SYSTEM_DATABASE = Path("/var/lib/condor-ledger/ledger.db")


def user_config() -> Path:
    return _base("XDG_CONFIG_HOME", ".config") / "condor-ledger" / "config.toml"


def user_database() -> Path:
    return _base("XDG_STATE_HOME", ".local/state") / "condor-ledger" / "ledger.db"


def find_config(given: Path | None) -> Path | None:
    """The system's configuration is for those who may write its database: other users start from none."""
    if given is not None:
        return given
    if _exists(user_config()):
        return user_config()
    if os.access(SYSTEM_CONFIG, os.R_OK) and (os.geteuid() == 0 or os.access(_system_database(), os.W_OK)):
        return SYSTEM_CONFIG
    return None


def database_to_write(given: Path | None, config_path: Path | None, config: Config) -> Path:
    if given is not None:
        return given
    if configured := configured_database(config_path, config):
        return configured
    with suppress(OSError):  # opening the database reports it
        user_database().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return user_database()


def configured_database(config_path: Path | None, config: Config) -> Path | None:
    """None where the configuration leaves it to be the user's."""
    if config.database is not None:
        return Path(config.database)
    return SYSTEM_DATABASE if config_path == SYSTEM_CONFIG else None


def database_to_read(given: Path | None, given_config: Path | None) -> Path:
    if given is not None:
        load_config(given_config)  # a mistake in a file that was named is never passed over
        return given
    config_path = find_config(given_config)
    if configured := load_config(config_path).database:
        return Path(configured)
    system = _system_database()
    # As in writing. Or a database left by root's first try would be paused and backed up for the service's.
    candidates = (system, user_database()) if config_path == SYSTEM_CONFIG else (user_database(), system)
    for candidate in candidates:
        if _exists(candidate) or (candidate == system and _is_system_hidden()):
            return candidate
    raise NoDatabase(
        f"there is no database at {user_database()} or {system}. Name one with --db, "
        "fill one with `condor-ledger import LOG`, or ask a log directly with --log LOG"
    )


def is_closed(database: Path) -> bool:
    """Whether this account has to ask the daemon for what is in it."""
    try:
        database.stat()
    except OSError as error:
        return isinstance(error, PermissionError) or (database == SYSTEM_DATABASE and _is_system_hidden())
    return not os.access(database, os.R_OK)


def sockets_of(database: Path) -> list[Path]:
    """Where its daemon listens. The system's is also in the usual place, wherever its database is."""
    real = Path(os.path.realpath(database))
    places = [real, SYSTEM_DATABASE] if real == Path(os.path.realpath(_system_database())) else [real]
    return [
        Path(f"{place}.sock") for place in dict.fromkeys(places) if place == real or _exists(place.parent)
    ]


def _is_system_hidden() -> bool:
    """Whether the service is set up, with a database that this account cannot find or reach."""
    if not _exists(SYSTEM_CONFIG):
        return False
    return not can_read_all(SYSTEM_CONFIG) or (
        _system_database() != SYSTEM_DATABASE and is_closed(_system_database())
    )


def hidden_by(database: Path) -> Path | None:
    """The system's database, if this is the user's, which queries try first."""
    system = _system_database()
    is_users = database.resolve() == user_database().resolve() != system.resolve()
    return system if is_users and (_exists(system) or _is_system_hidden()) else None


def _system_database() -> Path:
    try:
        return Path(load_config(SYSTEM_CONFIG).database or SYSTEM_DATABASE)
    except UsageError:
        return SYSTEM_DATABASE


def _exists(path: Path) -> bool:
    return os.access(path, os.F_OK)


def _base(variable: str, default: str) -> Path:
    configured = Path(os.environ.get(variable, ""))
    return configured if configured.is_absolute() else Path.home() / default
