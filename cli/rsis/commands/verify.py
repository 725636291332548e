from collections.abc import Iterator
from pathlib import Path
from shlex import quote

import click

from rsis.app import App, define
from rsis.signers import signers_option
from rsis.text import Line, next_step
from rsis.views.checks import verification_lines
from rsistore.audit.covers import FRESH_COPY_HINT
from rsistore.audit.verify import Verification, verify
from rsistore.errors import UPGRADE_HINT, BadInput, Damaged
from rsistore.ledger.keys import listed_keys, own_keys
from rsistore.ledger.places import MARKER


@define(Verification, "rsis verify", "rsis verify campaign.bundle --signers allowed_signers")
@click.argument("bundle", required=False, type=click.Path(exists=True, path_type=Path))
@signers_option
def command(app: App, bundle: Path | None, signers: Path | None) -> None:
    """Recompute every hash, signature and verdict, of the store or of a BUNDLE.

    It runs no harness and writes nothing. It exits 5 if the evidence is damaged, or signed by a key that you
    do not trust.
    """
    if bundle and (bundle / MARKER).exists():
        raise BadInput("remote", f"{bundle} is a remote", "`rsis clone` verifies all that it takes from one")
    if bundle and not bundle.is_dir():
        place, home = bundle, app.home
    else:
        experiment = app.experiment(bundle) if bundle else app.stored()
        place, home = experiment.folder, experiment.home
    keys = listed_keys(signers) if signers else own_keys(home)
    if signers and not keys:
        app.terminal.warn(f"{signers} lists no Ed25519 key that may sign for rsistore today")
    app.terminal.activity("verifying")
    found = verify(place, home, keys)
    with app.showing_partial(verification_lines):
        if not found.ok:
            raise _failure(found, is_bundle=place.is_file())

    def view(found: Verification) -> Iterator[Line]:
        yield from verification_lines(found)
        if found.bundle and found.counts.get("decision"):
            yield next_step(f"to run its trials yourself, rsis init DIR --from {quote(str(bundle or place))}")

    app.show(found, view)


def _failure(found: Verification, *, is_bundle: bool) -> Damaged:
    first = next((problem for problem in found.problems if problem.kind == "format"), found.problems[0])
    if first.kind == "format":
        hint = UPGRADE_HINT
    elif not found.intact:
        hint = FRESH_COPY_HINT if is_bundle else "restore .rsis from a backup, or see `rsis repair --help`"
    elif not found.trusted:
        hint = "get the signer's line from them (`rsis key` prints it), and pass it in `--signers FILE`"
    else:
        hint = "run `rsis pull` or go back to the newest copy of the store, or see `rsis repair --help`"
    error = Damaged(first.kind, first.message, hint)
    error.partial = found
    return error
