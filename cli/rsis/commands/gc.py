from collections.abc import Iterator

from rsis.app import App, define
from rsis.text import Line
from rsistore.limits import size_text
from rsistore.queries.wording import count, joined
from rsistore.upkeep.gc import Collected, collect


@define(Collected, "rsis gc")
def command(app: App) -> None:
    """Make the store smaller.

    It compresses harder, and drops only what no ledger entry reaches: discarded candidates and their trials
    stay. It needs room for a second copy of the pack, which it checks before the first one goes.
    """
    app.show(collect(app.stored()), view)


def view(done: Collected) -> Iterator[Line]:
    sizes = f"{size_text(done.bytes_before)} → {size_text(done.bytes_after)}"
    yield joined(sizes, f"{count(done.kept, 'object')} kept", f"{done.dropped:,} dropped")
