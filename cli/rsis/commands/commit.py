from collections.abc import Iterator

import click

from rsis.app import App, define
from rsis.text import Line, dim, named
from rsistore.experiment import work_folder
from rsistore.experiment.results import CommitResult
from rsistore.queries.wording import count, paths_text


@define(CommitResult, 'rsis commit -m "baseline"', 'rsis commit -m "list the labels in the prompt"')
@click.option(
    "-m", "--message", "paragraphs", multiple=True, help="The hypothesis: what this edit should improve."
)
def command(app: App, paragraphs: tuple[str, ...]) -> None:
    """Snapshot the harness folder.

    If nothing changed since HEAD, it succeeds and names HEAD.
    """
    message = "\n\n".join(paragraphs).encode(errors="replace").decode()
    app.show(work_folder.commit(app.experiment(), message), lambda done: view(done, message))


def view(done: CommitResult, message: str) -> Iterator[Line]:
    if done.changed:
        yield [named(done.commit), "  ", message.strip().partition("\n")[0]]
        yield [dim(f"{count(len(done.changed), 'file')} changed: {paths_text(done.changed)}")]
    else:
        yield ["nothing changed since ", named(done.commit)]
