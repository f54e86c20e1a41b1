"""Hand-written logs of DAGs, as an EVENT_LOG with the settings of `setup` has them."""

from tests.support.logtext import JobLog


class DagLog:
    """One run of a DAG file. Times are seconds after the start of `JobLog`."""

    def __init__(self, cluster, at=0, *, file="wf.dag", owner="alice", folder="/w", batch=None, **submit):
        self.cluster, self._owner, self._submit = cluster, owner, submit
        self._batch, self._nodes_log = batch or f"{file}+{cluster}", f"{folder}/{file}.nodes.log"
        self.dagman = JobLog(f"{cluster}.0").submit(at, **submit).ad(at, 0, Owner=owner, JobUniverse=7)
        self.dagman.event(1, at, "Job executing on host: <192.0.2.1:9618>").ad(
            at, 1, JobBatchName=self._batch
        )
        self.logs = [self.dagman]

    @property
    def text(self):
        return "".join(log.text for log in self.logs)

    def submit(self, job_id, name, at, parents=""):
        """A node's job, for the test to go on with. With `parents=None` it has no DAGParentNodeNames."""
        log = JobLog(job_id if isinstance(job_id, str) else f"{job_id}.0").submit(at, **self._submit)
        log.ad(at, 0, Owner=self._owner, JobUniverse=5, **self._of_node(name, parents))
        self.logs.append(log)
        return log

    def _of_node(self, name, parents):
        ad = {"DAGNodeName": name, "DAGManJobId": self.cluster, "JobBatchName": self._batch}
        return (
            ad
            | {"DAGManNodesLog": self._nodes_log}
            | ({} if parents is None else {"DAGParentNodeNames": parents})
        )

    def node(self, job_id, name, at, until, parents="", exit_code=0):
        """A node's job that starts at once."""
        self.submit(job_id, name, at, parents).execute(at).terminated(until, exit_code)
        return self

    def sub_dag(self, cluster, name, at, parents=""):
        inner = DagLog(cluster, at, file=f"{name}.dag", owner=self._owner, batch=self._batch)
        inner.dagman.ad(at, 1, **self._of_node(name, parents))
        self.logs.append(inner)
        return inner

    def end(self, at, exit_code=0, **counts):
        """The counts are Total, Done, Failed and Futile."""
        self.dagman.terminated(at, exit_code).ad(
            at, 5, **{f"DAG_Nodes{name}": n for name, n in counts.items()}
        )
        return self


def post_script(log, at, name, exit_code):
    body = (
        f"POST Script terminated.\n\t(1) Normal termination (return value {exit_code})\n    DAG Node: {name}"
    )
    return log.event(16, at, body)


def planted():
    """a, b twice, inner/slow, c; 100 s later a rescue run of c and d. The other two are off the path."""
    first = DagLog(1)
    first.submit(2, "a", 1).held(3).released(13).execute(15, Cpus=2).terminated(35)
    first.node(3, "side", 36, 40, "a").node(4, "b", 36, 43, "a", exit_code=3)
    first.submit(5, "b", 45, "a").execute(46).evicted(50).execute(55).terminated(65)
    inner = first.sub_dag(6, "inner", 66, "side,b")
    inner.node(7, "fast", 67, 69).node(8, "slow", 67, 97).end(99, Total=2, Done=2, Failed=0)
    post_script(first.submit(9, "c", 100, "inner").execute(100).terminated(105), 108, "c", 1)
    first.end(110, 1, Total=6, Done=4, Failed=1, Futile=1)
    rescue = DagLog(10, 210)
    post_script(rescue.submit(11, "c", 211, "inner").execute(211).terminated(216), 217, "c", 0)
    return first, rescue.node(12, "d", 218, 228, "side,c").end(230, Total=6, Done=6, Failed=0)
