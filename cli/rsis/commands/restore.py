from collections.abc import Iterator
from pathlib import Path

import click

from rsis.app import App, define
from rsis.completing import complete_rev
from rsis.text import Line, named
from rsistore.experiment.results import RestoreResult
from rsistore.experiment.work_folder import restore, restore_to
from rsistore.queries.wording import count, paths_text


@define(RestoreResult, "rsis restore selected", "rsis restore last_kept", "rsis restore H0 --to baseline")
@click.argument("rev", shell_complete=complete_rev)
@click.option("--to", type=click.Path(path_type=Path), metavar="DIR", help="Write to a new or empty folder.")
def command(app: App, rev: str, to: Path | None) -> None:
    """Put a commit's files in the harness folder, or in another.

    In the harness folder, REV becomes HEAD, and uncommitted work is saved as a commit first.
    `rsis log` still lists every commit.
    """
    app.show(restore_to(app.stored(), rev, to) if to else restore(app.experiment(), rev), view)


def view(done: RestoreResult) -> Iterator[Line]:
    changed = (
        f"{count(len(done.changed), 'file')} changed: {paths_text(done.changed)}"
        if done.changed
        else "it already did"
    )
    yield [f"{done.folder} now holds ", named(done.commit), f" · {changed}"]
    if done.saved:
        yield ["your uncommitted work is saved as ", named(done.saved)]
