from rsis.app import App, define
from rsistore.campaign.planning.start import amend
from rsistore.experiment.results import AmendResult


@define(AmendResult, "rsis amend")
def command(app: App) -> None:
    """Record a changed budget or proposer, or an upgrade of rsistore.

    The plan digest stays as it is. Any other change needs `rsis start --new`.
    """
    app.show(amend(app.experiment()), lambda done: done.changes or ["nothing to amend"])
