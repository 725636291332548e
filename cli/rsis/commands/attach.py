from collections.abc import Iterator
from pathlib import Path

import click

from rsis.app import App, define
from rsis.completing import complete_rev
from rsis.text import Line, named
from rsistore.experiment.results import AttachResult
from rsistore.experiment.work_folder import attach
from rsistore.limits import size_text
from rsistore.queries.wording import count


@define(AttachResult, "rsis attach notes.md", "rsis attach logs/ H1", "rsis cat H1:logs/run.txt")
@click.argument("path", type=click.Path(path_type=Path))
@click.argument("rev", default="HEAD", shell_complete=complete_rev)
def command(app: App, path: Path, rev: str) -> None:
    """Store a file or folder as evidence on a commit.

    It informs no verdict. Task files and keys are refused.
    """
    app.show(attach(app.experiment(), path, rev), view)


def view(done: AttachResult) -> Iterator[Line]:
    yield [f"attached {count(done.files, 'file')} ({size_text(done.bytes)}) to ", named(done.commit)]
