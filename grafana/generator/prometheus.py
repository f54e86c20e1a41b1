"""Queries and variables for a Prometheus datasource."""

from grafana_foundation_sdk.builders.dashboard import DatasourceVariable, QueryVariable
from grafana_foundation_sdk.builders.prometheus import Dataquery
from grafana_foundation_sdk.models.common import DataSourceRef
from grafana_foundation_sdk.models.dashboard import VariableOption, VariableRefresh, VariableSort
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

DATASOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
CHOSEN = 'instance=~"$instance"'
# Other programs have `up` and `process_` series too.
TARGETS = f'{{job="condor-ledger", {CHOSEN}}}'


def variables() -> list:
    return [
        DatasourceVariable("datasource").label("Prometheus").type("prometheus"),
        QueryVariable("instance")
        .label("Submit host")
        .datasource(DATASOURCE)
        .query('label_values(up{job="condor-ledger"}, instance)')
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(VariableSort.ALPHABETICAL_ASC)
        .multi(True)
        .include_all(True)
        .all_value(".+")
        .current(VariableOption(text="All", value="$__all")),
    ]


def metric(name: str, *matchers: str) -> str:
    return f"condor_ledger_{name}{{{', '.join([CHOSEN, *matchers])}}}"


def rate(name: str, *matchers: str) -> str:
    return f"rate({metric(name, *matchers)}[$__rate_interval])"


def increase(name: str, *matchers: str) -> str:
    """Over the dashboard's whole time range."""
    return f"increase({metric(name, *matchers)}[$__range])"


def over_time(expression: str, legend: str) -> Dataquery:
    return Dataquery().datasource(DATASOURCE).expr(expression).legend_format(legend).range()


def now(expression: str) -> Dataquery:
    return Dataquery().datasource(DATASOURCE).expr(expression).legend_format("__auto").instant()


def rows(expression: str) -> Dataquery:
    """A column for each label, and one called Value."""
    return now(expression).format(PromQueryFormat.TABLE)


def quantiles(histogram: str) -> list[Dataquery]:
    buckets = f"sum by (le) ({rate(f'{histogram}_bucket')})"
    shown = {0.5: "median", 0.9: "90th percentile", 0.99: "99th percentile"}
    return [over_time(f"histogram_quantile({share}, {buckets})", name) for share, name in shown.items()]
