from collections.abc import Iterator

import click
from msgspec import Struct

from rsis.app import App, define
from rsis.text import Line, bold, dim
from rsistore.ledger.keys import own_keys


class Serving(Struct, frozen=True):
    """`url` holds the token. Whoever has it, on this machine, can read the store and give labels as you."""

    url: str


@define(Serving, "rsis ui", "rsis ui --port 0 --no-open", "rsis ui campaign.bundle")
@click.option(
    "--port", type=click.IntRange(0, 65535), metavar="N", help="0 is any free one.  [default: 7747]"
)
@click.option("--no-open", is_flag=True, help="Print the address, and open no browser.")
def command(app: App, port: int | None, no_open: bool) -> None:
    """Read verdicts, tasks and conversations in a browser.

    It serves the store, or a bundle, to this machine only, and follows a running command. It shows the
    text of validation tasks, and nothing of the sealed tasks before the holdout has ended.
    """
    from rsistore.reports.viewer.server import serve

    def ready(url: str) -> None:
        app.show(Serving(url), view)
        if not no_open:
            import threading
            import webbrowser

            # A browser in the terminal keeps its caller waiting, and the server must answer it.
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()

    experiment = app.stored()
    serve(experiment, own_keys(experiment.home), port, ready)


def view(serving: Serving) -> Iterator[Line]:
    yield [bold(serving.url)]
    yield [dim("Ctrl-C stops the viewer")]
