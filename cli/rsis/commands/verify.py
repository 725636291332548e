from pathlib import Path

import click

from rsis.app import App, define
from rsis.views.checks import verification_lines
from rsistore.audit.verify import Verification, verify
from rsistore.errors import BadInput, Damaged
from rsistore.ledger.signing import listed_keys, own_keys


@define(Verification, "rsis verify", "rsis verify --signers allowed_signers")
@click.option(
    "--signers",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Trust the keys in this allowed_signers file, in place of your own.",
)
def command(app: App, signers: Path | None) -> None:
    """Recompute every hash, signature and verdict.

    It runs no harness and writes nothing. It exits 5 if the evidence is damaged, or signed by a key that you
    do not trust.
    """
    experiment = app.stored()
    keys = listed_keys(signers) if signers else own_keys(experiment.home)
    if signers and not keys:
        raise BadInput("signers", f"{signers} lists no Ed25519 key", "its lines are what `rsis key` prints")
    found = verify(experiment.folder, experiment.home, keys)
    with app.showing_partial(verification_lines):
        if not found.ok:
            raise _failure(found)
    app.show(found, verification_lines)


def _failure(found: Verification) -> Damaged:
    if not found.intact:
        hint = "restore .rsis from a backup, or see `rsis repair --help`"
    elif not found.trusted:
        hint = "get the signer's line from them (`rsis key` prints it), and pass it in `--signers FILE`"
    else:
        hint = "go back to the newest copy of the store, or see `rsis repair --help`"
    error = Damaged(found.problems[0].kind, found.problems[0].message, hint)
    error.partial = found
    return error
