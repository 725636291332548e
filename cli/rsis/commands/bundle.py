from collections.abc import Iterator
from pathlib import Path
from shlex import quote
from typing import get_args

import click

from rsis.app import App, define
from rsis.bundles import SUFFIX
from rsis.text import Line, fields, next_step
from rsistore.exchange.sync.bundles import Bundled, bundle
from rsistore.exchange.sync.withholding import Sort
from rsistore.limits import size_text
from rsistore.queries.wording import count, joined

_SORTS = click.Choice(get_args(Sort), case_sensitive=False)


def _sorts(ctx: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[Sort]:
    return [_SORTS.convert(name, option, ctx) for value in values for name in value.replace(",", " ").split()]


@define(
    Bundled, f"rsis bundle -o campaign{SUFFIX}", f"rsis bundle -o public{SUFFIX} --withhold tasks,outputs"
)
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path),
    default=f"campaign{SUFFIX}",
    show_default=True,
    metavar="FILE",
    help="Where to write it.",
)
@click.option(
    "--withhold",
    multiple=True,
    callback=_sorts,
    metavar="SORT",
    help="Leave out tasks, outputs, feedback or trajectories. The last two go with either of the first two.",
)
def command(app: App, output: Path, withhold: list[Sort]) -> None:
    """Write the evidence as one file that anyone can verify.

    It holds the store's whole history. `verify`, `log`, `show`, `diff` and `report` read it, and
    `init --from` makes an experiment of it.
    """
    made = bundle(app.stored(), output, withhold)
    app.warn_if_in_harness(output)
    app.show(made, view)


def view(made: Bundled) -> Iterator[Line]:
    entries = count(made.entries, "signed entry", "signed entries")
    yield joined(made.file, size_text(made.bytes), entries, count(made.objects, "object"))
    sorts = ", ".join(made.withheld_sorts)
    withheld = f"{sorts} ({count(made.withheld_blobs, 'blob')})" if sorts else None
    yield from fields(("withheld", withheld), ("head", made.head), ("signer", made.signer))
    yield next_step(
        f"give the reader your line from `rsis key`, for `rsis verify {quote(made.file)} --signers FILE`"
    )
    if made.campaigns:
        yield f"      they can run it again with `rsis init DIR --from {quote(made.file)}`"
