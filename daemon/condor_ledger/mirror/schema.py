"""The mirror's own format: creating, upgrading and mending it."""

import re
from functools import cache
from typing import Any

from psycopg import AsyncConnection

from condor_ledger.mirror.settings import MirrorError
from condor_ledger.store import schema

Connection = AsyncConnection[tuple[Any, ...]]

_VIEWS = {"jobs", "attempts", "checkpoints", "actions"}
_TABLES = {"ledger_format", "ledgers", *(f"ledger_{view}" for view in _VIEWS)}
_LOCK = "hashtextextended('condor-ledger format', 0)"
_VIEW = re.compile(r"CREATE OR REPLACE VIEW (\w+) AS[^;]*;")


@cache
def migrations() -> list[str]:
    return schema.migrations(__package__)


async def prepare(connection: Connection) -> None:
    if await _inspect(connection) == (len(migrations()), set()):
        return
    async with connection.transaction():
        await connection.execute(f"SELECT pg_advisory_xact_lock({_LOCK})")
        version, missing = await _inspect(connection)  # another ledger may have been quicker
        if version == len(migrations()) and not missing:
            return
        _refuse_if_foreign(missing)
        for script in _with_views_last(migrations()[0 if missing else version :]):
            await connection.execute(script)
        if not version or missing & _TABLES:  # a TRUNCATE of any table clears the version
            await connection.execute("UPDATE ledgers SET mark = NULL")
        await connection.execute("DELETE FROM ledger_format")
        await connection.execute("INSERT INTO ledger_format VALUES (%s)", [len(migrations())])


async def check_rights(connection: Connection) -> None:
    """Raises what `prepare` or a write would, without trying either."""
    version, missing = await _inspect(connection)
    _refuse_if_foreign(missing)
    cursor = await connection.execute(
        """SELECT current_user, current_setting('transaction_read_only')::bool,
        coalesce(has_schema_privilege(current_schema(), 'CREATE'), false), (
            SELECT min(name) FROM unnest(%s::text[]) AS name, unnest('{INSERT,UPDATE,DELETE}'::text[]) AS need
            WHERE NOT has_table_privilege(name, need)
        )""",
        [list(_TABLES - missing - {"ledger_format"})],
    )
    ((role, is_read_only, may_create, closed_table),) = await cursor.fetchall()
    if is_read_only:
        raise MirrorError("the server is read-only, as a standby is")
    if closed_table:
        raise MirrorError(f"the role {role} may not write to {closed_table}")
    if (missing or version < len(migrations())) and not may_create:
        raise MirrorError(f"the role {role} may not create tables; let it own the database or a schema")


def _refuse_if_foreign(missing: set[str]) -> None:
    if missing >= _TABLES - {"ledgers"} and (taken := (_TABLES | _VIEWS) - missing):
        raise MirrorError(
            f"the database already has {', '.join(sorted(taken))}, but no ledger_format. "
            "Give the mirror a database or a schema of its own"
        )


def _with_views_last(scripts: list[str]) -> list[str]:
    """Only a view's newest form is made, as PostgreSQL will not replace a view by one with fewer columns.

    The views come after all tables have their columns, and `jobs` comes after `attempts`, which it reads.
    """
    newest = {view[1]: view[0] for script in scripts for view in _VIEW.finditer(script)}
    views = [newest[name] for name in sorted(newest, key=lambda name: name == "jobs")]
    return [*(_VIEW.sub("", script) for script in scripts), *views]


async def hold_format(connection: Connection) -> None:
    """Keep other ledgers from changing the format until this transaction ends."""
    await connection.execute(f"SELECT pg_advisory_xact_lock_shared({_LOCK})")


async def _inspect(connection: Connection) -> tuple[int, set[str]]:
    """The version, or 0, and the tables and views that are missing."""
    cursor = await connection.execute(
        "SELECT relname FROM pg_class JOIN pg_namespace ON relnamespace = pg_namespace.oid "
        "WHERE nspname = current_schema() AND relname = ANY(%s)",
        [list(_TABLES | _VIEWS)],
    )
    missing = (_TABLES | _VIEWS) - {name for (name,) in await cursor.fetchall()}
    if "ledger_format" in missing:
        return 0, missing
    cursor = await connection.execute("SELECT coalesce(max(version), 0) FROM ledger_format")
    ((version,),) = await cursor.fetchall()
    if version > len(migrations()):
        raise MirrorError(
            f"it was upgraded by a newer condor-ledger (format {version}; this one knows up to "
            f"{len(migrations())}). Upgrade condor-ledger on this host"
        )
    return version, missing
