"""Damaging a database as a bad disk would."""

import sqlite3
from contextlib import closing


def execute(path, sql, *parameters):
    """With no side files left behind."""
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(sql, parameters).fetchall()


def flipped(value, bit):
    if isinstance(value, int):
        return value ^ 1 << bit % 63
    changed = bytearray(value)
    changed[bit // 8 % len(changed)] ^= 1 << bit % 8
    return bytes(changed)


def flip(path, cluster, column="events", bit=77):
    """One bit in the first run of a job. Doing it twice mends it."""
    find = f"SELECT run_id, {column} FROM event_runs WHERE job_number = ? ORDER BY run_id"
    run_id, value = execute(path, find, cluster << 32)[0]
    execute(path, f"UPDATE event_runs SET {column} = ? WHERE run_id = ?", flipped(value, bit), run_id)


def ruin_page(path, name):
    """The first page of a table or an index."""
    ((page, size),) = execute(
        path, "SELECT rootpage, page_size FROM sqlite_master, pragma_page_size WHERE name = ?", name
    )
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * 16)
