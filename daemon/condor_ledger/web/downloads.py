"""`format=csv` and `format=json`: all the rows of a list or a report, sent as they are read."""

import asyncio
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import aclosing
from typing import Any, NamedTuple

from aiohttp import web
from msgspec import Struct, structs

from condor_ledger.errors import LedgerError
from condor_ledger.reports.export import csv_pieces, json_pieces
from condor_ledger.reports.report import Report
from condor_ledger.web.connections import ANSWER_SECONDS
from condor_ledger.web.parameters import FORMAT, value_of
from condor_ledger.web.queries import QUERIES

_CONTENT_TYPES = {"csv": "text/csv; charset=utf-8", "json": "application/json"}
_LONGEST_SECONDS = 15 * 60  # as for a command: SQLite cannot trim its -wal file while one is being read
_LONGEST_FILE_NAME = 80


class Download(NamedTuple):
    name: str  # of the file, without its ending; may be users' text
    columns: Sequence[str]
    rows: Iterable[Any]  # as JSON has them
    values: Callable[[Any], Iterable[object]]  # of a row, in the order of the columns
    notes: Sequence[str] = ()


def of_list(name: str, row_type: type[Struct], rows: Iterable[Struct]) -> Download:
    return Download(name, row_type.__struct_fields__, rows, structs.astuple)


def of_report(name: str, report: Report) -> Download:
    columns = report.columns
    return Download(name, columns, report.rows, lambda row: [row[key] for key in columns], report.notes)


def is_download(request: web.Request) -> bool:
    return value_of(request.query, FORMAT) is not None


def add_notes(response: web.StreamResponse, notes: Iterable[str]) -> None:
    """As headers, so that the body is what the command line prints."""
    for note in notes:
        response.headers.add("Ledger-Note", note.encode("unicode_escape").decode())


async def send(request: web.Request, read: Callable[[sqlite3.Connection], Download]) -> web.StreamResponse:
    kind, response = value_of(request.query, FORMAT), web.StreamResponse()

    def pieces(db: sqlite3.Connection) -> Iterator[str]:
        download = read(db)
        name = re.sub(r"[^A-Za-z0-9.+-]+", "_", download.name)[:_LONGEST_FILE_NAME]
        response.headers["Content-Type"] = _CONTENT_TYPES[kind]
        response.headers["Content-Disposition"] = f'attachment; filename="{name}.{kind}"'
        add_notes(response, download.notes)
        if kind == "json":
            return json_pieces(download.rows)
        return csv_pieces(download.columns, map(download.values, download.rows))

    async with aclosing(request.app[QUERIES].stream(pieces)) as stream:
        piece: str | None = await anext(stream)  # until then, a mistake can still be told as one
        try:
            async with asyncio.timeout(_LONGEST_SECONDS):
                await response.prepare(request)
                while piece is not None and request.method != "HEAD":
                    async with asyncio.timeout(ANSWER_SECONDS):
                        await response.write(piece.encode(errors="replace"))
                    piece = await anext(stream, None)
        except (TimeoutError, ConnectionError, LedgerError):
            if request.transport is not None:
                request.transport.abort()  # so that the client cannot take a part for the whole
    return response
