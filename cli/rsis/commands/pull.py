from pathlib import Path

import click

from rsis.app import App, define
from rsis.signers import keys_in, signers_option
from rsis.views.transfers import pulled_lines
from rsistore.exchange.sync.pulling import Pulled, pull
from rsistore.ledger.keys import own_keys
from rsistore.upkeep.redact import follow_redactions


@define(Pulled, "rsis pull", "rsis pull --merge", "rsis pull s3://team/intents --signers allowed_signers")
@click.argument("remote", required=False)
@click.option("--merge", is_flag=True, help="If the histories have diverged, join yours to the remote's.")
@signers_option
def command(app: App, remote: str | None, merge: bool, signers: Path | None) -> None:
    """Bring in what a remote has and this store lacks.

    All that arrives is verified before any of it is accepted. A clean work folder follows HEAD.
    """
    experiment, keys = app.stored(), keys_in(signers) if signers else None
    pulled = pull(experiment, remote, keys, merge=merge)
    # Also when none arrived, since the last pull may have been cut short.
    pulled.not_removed = follow_redactions(experiment, {*own_keys(experiment.home), *(keys or ())})
    app.show(pulled, pulled_lines)
