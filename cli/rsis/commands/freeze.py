from collections.abc import Iterator

from rsis.app import App, define
from rsis.text import Line, count, named, next_step
from rsistore.campaign.holdout import freeze
from rsistore.campaign.results import Frozen


@define(Frozen, "rsis freeze")
def command(app: App) -> None:
    """End the search: last_kept becomes frozen_candidate.

    Nothing more is judged in this campaign.
    """
    app.show(freeze(app.experiment()), view)


def view(frozen: Frozen) -> Iterator[Line]:
    yield ["frozen_candidate ", named(frozen.frozen_candidate), " · H0 ", named(frozen.baseline)]
    yield next_step(f"rsis holdout --once ({count(frozen.trials, 'trial')})")
