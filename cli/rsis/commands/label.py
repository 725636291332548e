from collections.abc import Iterator

import click

from rsis.app import App, define
from rsis.text import Line, dim, excerpt, named, table
from rsistore.campaign.label import Labels, give_label, labels
from rsistore.errors import BadInput
from rsistore.queries.labels import agreement_text
from rsistore.records.events import Label

_LABELS: dict[str, Label | None] = {"pass": "pass", "fail": "fail", "clear": None}


@define(Labels, 'rsis label 3f9a1c2 pass -m "right, in other words"', "rsis label")
@click.argument("receipt", required=False)
@click.argument("label", required=False, type=click.Choice(list(_LABELS), case_sensitive=False))
@click.option("-m", "--message", "note", default="", metavar="NOTE", help="Why.")
def command(app: App, receipt: str | None, label: str | None, note: str) -> None:
    """Say yourself whether a trial passed, to check the verifier.

    A label is signed, and informs no verdict. Without arguments, this prints how often the verifier agrees
    with the labels, and where it does not.
    """
    if not label and (receipt or note):
        raise BadInput("usage", "a label needs a receipt, and then pass or fail", "see `rsis label --help`")
    experiment, given = app.stored(), _LABELS[label] if label else None
    labelled = give_label(experiment, receipt, given, note if given else "") if receipt else None
    with experiment.reading() as history:
        app.show(labels(history, labelled, given), view)


def view(found: Labels) -> Iterator[Line]:
    if found.receipt:
        yield [
            "trial ",
            named(found.receipt),
            f" is labelled {found.label}" if found.label else " has no label",
        ]
    yield agreement_text(found.agreement)
    if found.disagreements and not found.receipt:
        rows = (
            [named(one.receipt), excerpt(one.task, 40), f"{one.reward:.2f}", one.label, excerpt(one.note, 60)]
            for one in found.disagreements
        )
        yield ""
        yield from table(["trial", "task", ">verifier", "label", "note"], rows)
    elif found.disagreements:
        yield [dim("`rsis label` lists the disagreements")]
