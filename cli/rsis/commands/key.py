import getpass
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click
from msgspec import Struct

from rsis.app import App, define
from rsis.signers import EXISTING_FILE, keys_in
from rsis.text import Line
from rsistore.errors import BadInput
from rsistore.ledger import keys
from rsistore.ledger.signing import NAMESPACE


class Key(Struct, frozen=True):
    """`newly_trusted` is null without --trust."""

    public_key: str
    line: str
    newly_trusted: list[str] | None


@define(
    Key, "rsis key >> allowed_signers", "rsis key --use ~/.ssh/id_ed25519", "rsis key --trust allowed_signers"
)
@click.option("--use", type=EXISTING_FILE, help="Sign with this Ed25519 SSH key from now on.")
@click.option("--trust", type=EXISTING_FILE, help="Trust the keys in this file from now on.")
def command(app: App, use: Path | None, trust: Path | None) -> None:
    """Print your line for an allowed_signers file.

    Without --use, rsistore makes a key for you. A key with a passphrase signs through ssh-agent.
    """
    home = app.home
    if not (use or trust):
        with suppress(BadInput):  # a demo signs with a key of its own
            home = app.stored().home
    if trust:
        keys_in(trust)
    public_key = (keys.choose_key(home, use) if use else keys.own_signer(home)).public_key
    line = f'{"_".join(_user().split())} namespaces="{NAMESPACE}" {public_key}'
    app.show(Key(public_key, line, keys.trust(home, trust) if trust else None), view)


def view(key: Key) -> Iterator[Line]:
    if key.newly_trusted is None:
        yield key.line
    else:
        yield from [f"you now trust {new}" for new in key.newly_trusted] or ["you trusted these keys already"]


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "signer"
