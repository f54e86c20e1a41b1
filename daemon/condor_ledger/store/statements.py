"""What a commit is made of. It is apart from `database.py`, so that a query need not load asyncio."""

from collections.abc import Sequence
from typing import Any

Row = Sequence[Any]
Statement = tuple[str, Sequence[Row]]  # SQL, run once for each row of parameters


def insert_or_replace(table: str, columns: Sequence[str], rows: Sequence[Row]) -> Statement:
    places = ", ".join("?" * len(columns))
    return f"INSERT OR REPLACE INTO {table} ({', '.join(columns)}) VALUES ({places})", rows
