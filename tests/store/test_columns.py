"""The row types are the one list of columns. Everything else that names columns is held to them."""

import re
from datetime import datetime
from pathlib import Path
from types import NoneType, UnionType
from typing import get_args, get_origin

import pytest
from msgspec import structs

from condor_ledger.mirror import schema as mirror_schema
from condor_ledger.store.records import RecordChanges
from condor_ledger.store.rows import ActionRow, AttemptRow, CheckpointRow, JobRow
from condor_ledger.store.schedds import ScheddTable
from condor_ledger.web.openapi import document
from tests.mirror.conftest import postgres, url  # noqa: F401
from tests.reports.samples import Sample
from tests.support.logtext import JobLog
from tests.support.postgres import query
from tests.support.record import job_from

ROW_TYPES = {"jobs": JobRow, "attempts": AttemptRow, "checkpoints": CheckpointRow, "actions": ActionRow}
POSTGRES_TYPES = {
    str: "text",
    int: "bigint",
    float: "double precision",
    bool: "boolean",
    datetime: "timestamp with time zone",
    list: "jsonb",
    dict: "jsonb",
}
RECORD_MD = Path(__file__).parents[2] / "docs/record.md"

each_view = pytest.mark.parametrize("view", ROW_TYPES)


def columns_of(relation):
    return [column[0] for column in Sample().connection.execute(f"SELECT * FROM {relation}").description]


def fields_of(view):
    return list(ROW_TYPES[view].__struct_fields__)


@each_view
def test_sqlite_s_view_has_the_fields_in_order(view):
    assert columns_of(view) == fields_of(view)


@pytest.mark.parametrize("table", ["job_records", "attempt_records"])
def test_every_column_of_the_table_is_written(table):
    changes = RecordChanges(ScheddTable({}))
    changes.save(1, job_from(JobLog().submit().execute(5)))
    (insert,) = [sql for sql, _ in changes.statements() if f"INTO {table} " in sql]
    assert sorted(re.search(r"\((.*?)\)", insert)[1].split(", ")) == sorted(columns_of(table))


@pytest.mark.slow
@each_view
def test_postgresql_s_view_has_the_fields_with_their_types(view, url):  # noqa: F811
    def plain(annotation):
        if isinstance(annotation, UnionType):
            (annotation,) = set(get_args(annotation)) - {NoneType}
        return get_origin(annotation) or annotation

    query(url, "".join(mirror_schema.migrations()))
    columns = query(
        url,
        "SELECT column_name, data_type FROM information_schema.columns "
        "WHERE table_name = %s AND column_name !~ '^ledger_' ORDER BY ordinal_position",
        [view],
    )
    expected = [(field.name, POSTGRES_TYPES[plain(field.type)]) for field in structs.fields(ROW_TYPES[view])]
    assert [tuple(column.values()) for column in columns] == expected


@each_view
def test_openapi_declares_the_fields(view):
    assert document()["components"]["schemas"][ROW_TYPES[view].__name__]["required"] == fields_of(view)


@pytest.mark.parametrize(
    ("view", "heading"), [("jobs", "Jobs"), ("attempts", "Fields"), ("actions", "Actions")]
)
def test_the_manual_explains_each_field_and_no_other(view, heading):
    section = re.split(r"\n#+ ", RECORD_MD.read_text().partition(f"# {heading}\n")[2])[0]
    first_cells = " ".join(re.findall(r"^\| (`.*?) \|", section, re.MULTILINE))
    assert sorted(re.findall(r"`(\w+)`", first_cells)) == sorted(fields_of(view))
