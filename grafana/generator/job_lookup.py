"""Any job's attempts across the pool, from the PostgreSQL mirror."""

from textwrap import dedent

from grafana_foundation_sdk.builders import table
from grafana_foundation_sdk.builders.dashboard import DatasourceVariable, TextBoxVariable
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models.dashboard import DynamicConfigValue

from grafana.generator.layout import dashboard

_PLUGIN = "grafana-postgresql-datasource"
_DATASOURCE = {"type": _PLUGIN, "uid": "${mirror}"}

# Grafana puts a backslash before each double quote, which PostgreSQL takes as part of the text.
_VALUE = r"""replace(${value:sqlstring}, '\"', '"')"""
# Each comparison has an index. A value is tried as text, and as the number or boolean that it spells.
_FOUND = """\
WITH found AS (
    SELECT * FROM jobs
    WHERE (${job:sqlstring} <> '' OR ${attribute:sqlstring} <> '')
        AND (${job:sqlstring} = '' OR job_id = ${job:sqlstring} OR global_job_id = ${job:sqlstring}
            OR split_part(job_id, '.', 1) = ${job:sqlstring})
        AND (${attribute:sqlstring} = ''
            OR attributes @> jsonb_build_object(${attribute:sqlstring}::text, @value::text)
            OR attributes @> jsonb_build_object(${attribute:sqlstring}::text, coalesce(
                substring(@value
                    FROM '^(true|false|-?(?:0|[1-9][0-9]{0,30})(?:[.][0-9]+)?)$')::jsonb,
                to_jsonb(@value::text))))
    ORDER BY submitted_at DESC NULLS LAST LIMIT 200
)
""".replace("@value", _VALUE)


class _Sql(Dataquery, Builder):
    """The SDK has no query type for PostgreSQL."""

    def __init__(self, sql: str):
        self.sql = sql

    def build(self):
        return self

    def to_json(self):
        how = {"refId": "A", "format": "table", "editorMode": "code", "rawQuery": True}
        return how | {"datasource": _DATASOURCE, "rawSql": self.sql}


def build():
    boxes = {"job": "Job id, cluster or GlobalJobId", "attribute": "Attribute", "value": "Value"}
    variables = [
        DatasourceVariable("mirror").label("Mirror").type(_PLUGIN),
        # With no default, Grafana 11.3 and later fill in nothing at all for an empty box, not even quotes.
        *(TextBoxVariable(name).label(label).default_value("") for name, label in boxes.items()),
    ]
    sections = {"Found": [[_jobs()], [_attempts()], [_actions()]], "Mirror": [[_ledgers()]]}
    description = "Any job's attempts on any submit host, whatever the time range."
    return dashboard("job-lookup", "job look-up", description, variables, sections)


def _table(title, description, sql):
    return (
        table.Panel()
        .title(title)
        .description(description)
        .datasource(_DATASOURCE)
        .with_target(_Sql(sql))
        .height(8)
        .unit("none")
        # Or job 12.10 would show as 12.1, and the owner 007 as 7.
        .override_by_field_type("string", [DynamicConfigValue("unit", "string")])
        .override_by_regexp(".*_seconds", [DynamicConfigValue("unit", "s")])
    )


def _jobs():
    sql = """\
        SELECT job_id, schedd, owner, state, result, submitted_at, ended_at, attempts, wall_seconds,
            lost_seconds, exit_code, exit_signal, post_script_exit_code, inferred::text,
            global_job_id, ledger_host, attributes::text
        FROM found ORDER BY submitted_at DESC NULLS LAST"""
    description = (
        "The newest 200 that match. Names and values are exact. In `inferred`, `year` and `zone` mean that "
        "the times rest on a guess, and `wall_seconds` that the sums are lower bounds."
    )
    return _table("Jobs", description, _FOUND + dedent(sql))


def _attempts():
    sql = """\
        SELECT a.job_id, a.schedd, attempt, host, opened_at, started_at, a.ended_at, outcome, a.result,
            cause, a.wall_seconds, a.lost_seconds, a.checkpoints, a.exit_code, a.exit_signal, a.reason
        FROM found JOIN attempts AS a USING (ledger_id, job_key)
        ORDER BY submitted_at DESC NULLS LAST, ledger_id, job_key, attempt LIMIT 5000"""
    return _table("Attempts", "The first 5,000 attempts of those jobs.", _FOUND + dedent(sql))


def _actions():
    sql = """\
        SELECT a.job_id, a.schedd, decided_at, rule, action, a.state, explanation
        FROM found JOIN actions AS a USING (ledger_id, job_key) ORDER BY decided_at DESC LIMIT 1000"""
    return _table("Actions", "The last 1,000 decisions about those jobs.", _FOUND + dedent(sql))


def _ledgers():
    sql = """\
        SELECT host, extract(epoch FROM now() - seen_at)::bigint AS silent_seconds, ledger_id::text
        FROM ledgers ORDER BY seen_at"""
    return _table("Ledgers", "A silent ledger's latest jobs are missing here.", dedent(sql))
