import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click
from msgspec.structs import replace

from rsis.app import App, define
from rsis.demos.minutes import experiment_files
from rsis.demos.protocols import scenes_of
from rsis.demos.tour import Tour, Toured
from rsis.templates.protocols import PROTOCOLS
from rsis.text import Line, next_step
from rsistore.errors import BadInput, Damaged


@define(Toured, "rsis demo", "rsis demo my-demo && rsis -C my-demo log", "rsis demo --protocol bounded")
@click.argument("folder", required=False, metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--protocol", type=click.Choice(PROTOCOLS, case_sensitive=False), help="Show a published protocol."
)
def command(app: App, folder: Path | None, protocol: str | None) -> None:
    """See the whole job in seconds, offline and without a key.

    It leaves a finished experiment in DIR, or else in a new temporary folder. The demo has a signing key and
    a witness of its own, in DIR/.rsis-home.
    """
    if folder and folder.exists() and any(folder.iterdir()):
        raise BadInput("file", f"{folder} is not empty", "give a new or empty folder")
    root = (folder or Path(tempfile.mkdtemp(prefix="rsis-demo-"))).absolute()
    if protocol:
        *cases, main = (Tour(app, root / one.folder, one.files).take_loop(one) for one in scenes_of(protocol))
        toured = replace(main, cases=cases)
    else:
        toured = Tour(app, root, experiment_files()).take()
    app.show(toured, view)
    if not all(one.verify.ok for one in (toured, *toured.cases)):
        sys.exit(Damaged.exit_code)


def view(toured: Toured) -> Iterator[Line]:
    yield ""
    yield next_step(f"look around with `rsis -C {shlex.quote(toured.folder)} log`, or begin with `rsis init`")
