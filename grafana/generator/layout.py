"""What all dashboards share, whatever their datasource."""

from grafana_foundation_sdk.builders.dashboard import Dashboard, DashboardLink, Row
from grafana_foundation_sdk.models import dashboard as model

TAG = "condor-ledger"
GRID_WIDTH = 24


def dashboard(uid: str, title: str, description: str, variables, sections, since="24h") -> model.Dashboard:
    """`sections` maps each heading to its lines. The panels of a line share the width equally."""
    others = DashboardLink("Dashboards").type(model.DashboardLinkType.DASHBOARDS).tags([TAG])
    board = (
        Dashboard(f"HTCondor: {title}")
        .uid(f"{TAG}-{uid}")
        .description(description)
        .tags([TAG])
        .time(f"now-{since}", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .link(others.include_vars(True).keep_time(True))
        .variables(variables)
    )
    for heading, lines in sections.items():
        board.with_row(Row(heading))
        for line in lines:
            for panel in line:
                board.with_panel(panel.span(GRID_WIDTH // len(line)))
    built = board.build()
    built.links[0].placement = None  # the SDK's default tucks the link away in a menu
    for number, panel in enumerate(built.panels, 1):
        panel.id_val = number
    return built
