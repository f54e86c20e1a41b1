"""The OpenAPI document, made from the row types and parameters that the API itself uses."""

from functools import cache

import msgspec

from condor_ledger import __version__
from condor_ledger.record.model import Cause, Outcome, Result, State
from condor_ledger.reports.catalog import REPORTS
from condor_ledger.reports.filters import Parameter, Topic
from condor_ledger.reports.over_limit import OverLimitRow
from condor_ledger.reports.story import StoryRow
from condor_ledger.reports.summary import Summary
from condor_ledger.store.rows import ActionRow, AttemptRow, JobRow
from condor_ledger.web.parameters import BY, CURSOR, FORMAT, LIMIT, NAME, parameters_for

ROOT = "/api/v1"

Json = dict[str, object]

_VALUES = {"state": [*State], "outcome": [*Outcome], "cause": [*Cause, None], "result": [*Result, None]}
_MEANINGS = {
    "state": "`completed` is any exit; `result` tells a success from a failure.",
    "outcome": "`completed` is any exit. `rescheduled` is a move after a checkpoint, which loses nothing.",
    "result": "Null until the job's own process has ended. A DAG node's POST script has the last word.",
    "waited_seconds": "The time idle since submission or the attempt before, without holds.",
    "post_script_exit_code": "A signal is its number, negated.",
    "inferred": "What is a guess. On a job, `year` and `zone` are about its times, and `wall_seconds` "
    "means that its wall, kept and lost time are lower bounds. On an attempt, `waited_seconds` "
    "means that the wait is an upper bound.",
}


class Error(msgspec.Struct):
    error: str
    status: int
    candidates: list[JobRow] = []


@cache
def document() -> Json:
    kinds = (JobRow, AttemptRow, ActionRow, StoryRow, OverLimitRow, Summary, Error)
    references, schemas = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")
    job, attempt, action, story, over_limit, summary, error = references
    for kind in (JobRow, AttemptRow, StoryRow, OverLimitRow):
        _describe(schemas[kind.__name__]["properties"])
    link: Json = {"Link": _header('The next page, as rel="next". The last page has none.')}
    note: Json = {"Ledger-Note": _header("An input that the report lacks, and the setting that supplies it.")}

    def get(title: str, parameters: list[Json], schema: Json, headers: Json | None = None) -> Json:
        content = {"application/json": {"schema": schema}, "text/csv": {"schema": {"type": "string"}}}
        responses = {
            "200": {"description": title, "headers": headers or {}, "content": content},
            "default": {"description": "What was wrong.", **_content(error)},
        }
        parameters = [*parameters, _described(FORMAT)]
        return {"get": {"summary": title, "parameters": parameters, "responses": responses}}

    report_name = _in_path("name", {"type": "string", "enum": list(REPORTS)})
    return {
        "openapi": "3.1.0",
        "info": {"title": "condor-ledger", "version": __version__},
        "servers": [{"url": ROOT}],
        "security": [{}, {"token": []}],
        "paths": {
            "/jobs": get("Jobs", _in_query("jobs", LIMIT, CURSOR), _array(job), link),
            "/attempts": get("Attempts", _in_query("jobs", LIMIT, CURSOR), _array(attempt), link),
            "/actions": get("What rules decided", _in_query("actions", LIMIT, CURSOR), _array(action), link),
            "/jobs/{job}": get("One job's story", [_in_path("job", {"type": "string"})], story),
            "/summary": get("How clusters, DAGs or batches went", _in_query("jobs", NAME), _array(summary)),
            "/over-limit": get("Jobs that are past a rule's limit", _in_query("jobs"), _array(over_limit)),
            "/reports/{name}": get(
                "A report's rows", [report_name, *_in_query("jobs", BY)], _array({"type": "object"}), note
            ),
        },
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe(properties: dict[str, Json]) -> None:
    for name in properties.keys() & _VALUES:
        properties[name]["enum"] = _VALUES[name]
    for name in properties.keys() & _MEANINGS:
        properties[name]["description"] = _MEANINGS[name]


def _array(items: Json) -> Json:
    return {"type": "array", "items": items}


def _content(schema: Json) -> Json:
    return {"content": {"application/json": {"schema": schema}}}


def _header(description: str) -> Json:
    return {"description": description, "schema": {"type": "string"}}


def _in_path(name: str, schema: Json) -> Json:
    return {"name": name, "in": "path", "required": True, "schema": schema}


def _in_query(topic: Topic, *also: Parameter) -> list[Json]:
    return [_described(parameter) for parameter in parameters_for(topic, *also)]


def _described(parameter: Parameter) -> Json:
    schema: Json = {"type": "integer" if parameter.is_number else "string"}
    if parameter.choices:
        schema["enum"] = parameter.choices
    schema = _array(schema) if parameter.repeatable else schema
    return {"name": parameter.name, "in": "query", "description": parameter.help, "schema": schema}
