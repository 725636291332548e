import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from rsis.app import App, define
from rsis.demos.tour import Tour, Toured
from rsis.text import Line, next_step
from rsistore.errors import BadInput, Damaged


@define(Toured, "rsis demo", "rsis demo my-demo && rsis -C my-demo log")
@click.argument("folder", required=False, metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path))
def command(app: App, folder: Path | None) -> None:
    """See the whole job in seconds, offline and without a key.

    It leaves a finished experiment in DIR, or else in a new temporary folder. The demo has a signing key and
    a witness of its own, in DIR/.rsis-home.
    """
    if folder and folder.exists() and any(folder.iterdir()):
        raise BadInput("file", f"{folder} is not empty", "give a new or empty folder")
    toured = Tour(app, (folder or Path(tempfile.mkdtemp(prefix="rsis-demo-"))).absolute()).take()
    app.show(toured, view)
    if not toured.verify.ok:
        sys.exit(Damaged.exit_code)


def view(toured: Toured) -> Iterator[Line]:
    yield ""
    yield next_step(f"look around with `rsis -C {shlex.quote(toured.folder)} log`, or begin with `rsis init`")
