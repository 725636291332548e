from collections.abc import Iterator
from pathlib import Path

import click

from rsis.app import App, define
from rsis.signers import keys_in, signers_option
from rsis.text import Line, bold, dim, warnings
from rsistore.errors import Damaged
from rsistore.ledger.keys import own_keys
from rsistore.reports.commands.report import Reported, write_report


@define(Reported, "rsis report -o report.html", "rsis report -o summary.md", "rsis report -C campaign.bundle")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    default="report.html",
    show_default=True,
    help="A name that ends in .html, or in .md for a pull request's summary.",
)
@click.option("--campaign", type=click.IntRange(1), metavar="N", help="An earlier campaign than the latest.")
@click.option("--title", help="What to call the experiment.  [default: the folder's name]")
@signers_option
def command(app: App, output: Path, campaign: int | None, title: str | None, signers: Path | None) -> None:
    """Write the campaign as one page to read and share.

    It verifies the store first, and the page says what that found. The page holds the text of validation
    tasks, and nothing of the sealed tasks before the holdout has ended.
    """
    experiment = app.stored()
    keys = keys_in(signers) if signers else own_keys(experiment.home)
    app.terminal.activity("verifying and drawing")
    written = write_report(experiment, output, keys, campaign=campaign, title=title)
    with app.showing_partial(view):
        if written.finding == "damaged":
            error = Damaged("damaged", f"the evidence is damaged, and {output} says so")
            error.partial = written
            raise error
    app.show(written, view)


def view(written: Reported) -> Iterator[Line]:
    yield [bold(written.answer)]
    yield from warnings(written.cautions)
    yield f"wrote {written.file} ({written.bytes / 1000:,.0f} kB)"
    yield from ([dim(f"left out: {omission}")] for omission in written.left_out)
