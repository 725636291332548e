from collections.abc import Iterator
from pathlib import Path

import click
from msgspec import Struct

from rsis.app import App, define
from rsis.templates import TEMPLATES, template_files, write_missing
from rsis.text import Line, fields, next_step
from rsis.views.diffs import paths_text


class Initialised(Struct, frozen=True):
    """`kept` are the template's files that were there already."""

    folder: str
    template: str
    created: list[str]
    kept: list[str]


@define(Initialised, "rsis init", "rsis init --template prompt my-experiment")
@click.argument("folder", default=".", metavar="[DIR]", type=click.Path(file_okay=False, path_type=Path))
@click.option(
    "--template",
    type=click.Choice(list(TEMPLATES), case_sensitive=False),
    default="classify",
    help="classify needs no model; prompt is a prompt alone; agent uses tools; terminal runs in Docker.",
)
def command(app: App, folder: Path, template: str) -> None:
    """Write rsis.toml, a harness and tasks to start from.

    Files that already exist are kept.
    """
    files = template_files(template)
    created = write_missing(files, folder)
    kept = [name for name in files if name not in created]
    app.show(Initialised(str(folder), template, created, kept), view)


def view(done: Initialised) -> Iterator[Line]:
    yield from fields(("created", paths_text(done.created, 6)), ("kept", paths_text(done.kept, 6)))
    enter = "" if done.folder == "." else f"in {done.folder}, "
    yield next_step(f'{enter}rsis commit -m "baseline", then rsis run to try it and rsis plan')
