from collections.abc import Iterator

import click

from rsis.app import App, define
from rsis.text import Line, named, next_step
from rsistore.exchange.sync.pushing import Pushed, push
from rsistore.limits import size_text
from rsistore.queries.wording import count


@define(Pushed, "rsis push s3://team/intents", "rsis push /mnt/team/intents", "rsis push")
@click.argument("remote", required=False)
@click.option("--set-default", is_flag=True, help="Use REMOTE from now on, in place of the first one.")
def command(app: App, remote: str | None, set_default: bool) -> None:
    """Send a folder or an S3 bucket what it lacks of this store.

    A push that was stopped carries on when it is run again. If someone else pushed first, it exits 3.
    """
    app.show(push(app.stored(), remote, set_default=set_default), view)


def view(pushed: Pushed) -> Iterator[Line]:
    if pushed.entries:
        entries = count(pushed.entries, "entry", "entries")
        yield [f"sent {entries} ({size_text(pushed.bytes)}) to {pushed.remote} · head ", named(pushed.head)]
    else:
        yield f"{pushed.remote} has all of this store"
    if pushed.behind:
        yield next_step(f"rsis pull ({count(pushed.behind, 'newer entry', 'newer entries')})")
