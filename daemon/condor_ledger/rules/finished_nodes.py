"""The nodes that have succeeded, of each DAG that is under way.

The record can only be asked for a whole DAG, and a DAG can have about as many kinds as nodes. So it is asked
once, and each kind's group is filled from here.
"""

from collections.abc import Iterable, Mapping

from condor_ledger.rules.deadlines import Deadlines
from condor_ledger.rules.kinship import Family, Finished
from condor_ledger.rules.sibling_group import LONGEST_BREAK_SECONDS


class FinishedNodes:
    def __init__(self) -> None:
        self._dags: dict[str, dict[Family, dict[str, Finished]]] = {}  # by DAGMan job, kind and job key
        self._expiry = Deadlines[str]()

    def begin(self, dag_job_id: str, now: float) -> bool:
        """Keep this DAG for a while longer. True if it is new, and the record's nodes are to be `add`ed."""
        is_new = dag_job_id not in self._dags
        self._dags.setdefault(dag_job_id, {})
        self._expiry.set(dag_job_id, now + LONGEST_BREAK_SECONDS)
        return is_new

    def add(self, finished: Mapping[Family, Iterable[Finished]]) -> None:
        for family, nodes in finished.items():
            for node in nodes if family.dag_job_id else ():
                self.note(family, node.key, node)

    def note(self, family: Family, job_key: str, node: Finished | None) -> None:
        """With None, the job has not succeeded after all."""
        if (kinds := self._dags.get(family.dag_job_id or "")) is None:
            return
        if node is not None:
            kinds.setdefault(family, {})[job_key] = node
        else:
            kinds.get(family, {}).pop(job_key, None)

    def of(self, family: Family) -> list[Finished]:
        """Latest first."""
        nodes = self._dags.get(family.dag_job_id or "", {}).get(family, {})
        return sorted(nodes.values(), key=lambda node: node.origin.ended_at or 0, reverse=True)

    def expire(self, now: float) -> None:
        for dag_job_id in self._expiry.pop_due(now, len(self._dags)):
            del self._dags[dag_job_id]
