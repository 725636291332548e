import click
from msgspec import Struct

from rsis.app import App, define
from rsistore.ledger.writer import open_ledger
from rsistore.store.locks import write_lock


class Repaired(Struct, frozen=True):
    accepted_rollback: bool


@define(Repaired, "rsis repair --accept-rollback")
@click.option(
    "--accept-rollback", is_flag=True, help="Go on with a store that is behind or beside its witnessed head."
)
def command(app: App, accept_rollback: bool) -> None:
    """Mend a store.

    An accepted rollback is recorded, stays visible, and unspends no holdout.
    """
    experiment = app.stored()
    with (
        write_lock(experiment.folder, lengthy=False),
        open_ledger(experiment.folder, experiment.home) as ledger,
    ):
        rolled_back = ledger.standing in ("behind", "forked")
        ledger.recover(experiment.folder, accept_rollback=accept_rollback)
    app.show(
        Repaired(rolled_back),
        lambda done: ["the rollback is recorded" if done.accepted_rollback else "nothing to mend"],
    )
