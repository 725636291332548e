"""The `--signers` option of the commands that judge whom to trust."""

from pathlib import Path

import click

from rsistore.errors import BadInput
from rsistore.ledger.keys import listed_keys

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)

signers_option = click.option(
    "--signers", type=EXISTING_FILE, help="Trust only the keys in this allowed_signers file."
)


def keys_in(path: Path) -> set[str]:
    if not (keys := listed_keys(path)):
        message = f"{path} lists no Ed25519 key that may sign for rsistore today"
        raise BadInput("signers", message, "its lines are what `rsis key` prints")
    return keys
