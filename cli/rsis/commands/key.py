import getpass

from msgspec import Struct

from rsis.app import App, define
from rsistore.ledger.signing import NAMESPACE, own_signer


class Key(Struct, frozen=True):
    public_key: str
    line: str


@define(Key, "rsis key >> allowed_signers")
def command(app: App) -> None:
    """Print your line for an allowed_signers file."""
    public_key = own_signer(app.home).public_key
    key = Key(public_key, f'{getpass.getuser()} namespaces="{NAMESPACE}" {public_key}')
    app.show(key, lambda shown: [shown.line])
