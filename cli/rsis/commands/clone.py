import os
from collections.abc import Iterator
from pathlib import Path

import click

from rsis.app import App, define
from rsis.bundles import SUFFIX
from rsis.signers import keys_in, signers_option
from rsis.text import Line, next_step
from rsis.views.transfers import pulled_lines
from rsistore.config.keys import CONFIG_FILE
from rsistore.exchange.sync.pulling import Pulled, clone
from rsistore.ledger.places import address_of


@define(Pulled, "rsis clone s3://team/intents .", "rsis clone /mnt/team/intents review")
@click.argument("remote")
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path))
@signers_option
def command(app: App, remote: str, folder: Path | None, signers: Path | None) -> None:
    """Make a store from a remote, a bundle or another experiment.

    A store holds neither rsis.toml nor the task files. To run trials, clone into a folder that has them,
    or see `rsis init --from`.
    """
    root = folder or Path(os.path.basename(address_of(remote, Path.cwd())).removesuffix(SUFFIX))
    cloned = clone(app.experiment(root.absolute()), remote, keys_in(signers) if signers else None)

    def view(pulled: Pulled) -> Iterator[Line]:
        yield from pulled_lines(pulled)
        if not (root / CONFIG_FILE).exists():
            yield next_step(
                f"read it with `rsis -C {root} log`; trials need {CONFIG_FILE} and the tasks there,"
                f" or `rsis init DIR --from {root}`"
            )

    app.show(cloned, view)
