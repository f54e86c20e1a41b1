"""The page of a DAG."""

import sqlite3
from collections.abc import Sequence

from aiohttp import web

from condor_ledger.errors import UsageError
from condor_ledger.record.model import Result, State
from condor_ledger.reports import dag_wording
from condor_ledger.reports.dag import Dag, find_dags
from condor_ledger.reports.dag_model import DagNode
from condor_ledger.reports.summary import summarise_dag
from condor_ledger.web.pages.dag_timeline import nodes_timeline, path_timeline
from condor_ledger.web.pages.rendering import PageRequest

_NODES_ON_A_PAGE = 50
_FIRST: dict[str, int] = {Result.FAILED: 0, State.HELD: 1}


def dag_page(db: sqlite3.Connection, page_request: PageRequest) -> web.Response:
    """Of several DAGs with the name, it shows the latest, or the one whose `dag_key` is asked for."""
    dags = find_dags(db, page_request.name)
    key = page_request.query.get("key")
    dag = next((dag for dag in reversed(dags) if key in (None, dag.dag_key)), None)
    if dag is None:
        return page_request.render("not_found.html", 404, sought=page_request.name, jobs=[])
    nodes = _listed_nodes(dag, page_request.query.get("nodes"))
    pages = max(1, -(-len(nodes) // _NODES_ON_A_PAGE))
    number = min(_page_number(page_request.query.get("page", "1")), pages)
    shown = nodes[(number - 1) * _NODES_ON_A_PAGE : number * _NODES_ON_A_PAGE]
    return page_request.render(
        "dag.html",
        dag=dag,
        others=[other for other in reversed(dags) if other is not dag],
        summary=summarise_dag(db, dag, page_request.now),
        dag_wording=dag_wording,
        path=dag.path and path_timeline(dag.path),
        nodes=shown,
        node_states=sorted({node.state for node in dag.nodes}),
        timeline=nodes_timeline(db, shown),
        number=number,
        pages=pages,
    )


def _listed_nodes(dag: Dag, state: str | None) -> Sequence[DagNode]:
    """Those that need attention come first, and the others in the order of their submission."""
    nodes = [node for node in dag.nodes if not state or node.state == state]
    return sorted(nodes, key=lambda node: _FIRST.get(node.state, len(_FIRST)))


def _page_number(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 10 and int(text)):
        raise UsageError(f"page must be a whole number from 1, not {text!r}")
    return int(text)
