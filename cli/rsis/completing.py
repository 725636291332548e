"""What the shell offers for a REV."""

import click

from rsis.app import App
from rsistore.errors import RsisError


def complete_rev(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    from rsistore.ledger.revisions import names_of

    try:
        with ctx.ensure_object(App).history() as history:
            return [name for name in names_of(history) if name.startswith(typed)]
    except RsisError:
        return []
