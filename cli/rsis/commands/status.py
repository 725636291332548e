from rsis.app import App, define
from rsis.views.status import view
from rsistore.experiment.results import Status
from rsistore.queries.status import status


@define(Status, "rsis status", "rsis status --json | jq .spent")
def command(app: App) -> None:
    """Show the refs, what is spent and left, and what to do next."""
    app.show(status(app.stored()), view)
