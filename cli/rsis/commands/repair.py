from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import click

from rsis.app import App, define
from rsis.text import Line, dim, heading, named
from rsistore.errors import RsisError
from rsistore.experiment.handle import Experiment
from rsistore.limits import size_text
from rsistore.queries.wording import count
from rsistore.store.objects import Store
from rsistore.upkeep.repair import Consent, Repair, repair

_LISTED = 20


@define(Repair, "rsis repair", "rsis repair --from /mnt/team/store", "rsis repair --accept-loss")
@click.option(
    "--from",
    "remote",
    metavar="REMOTE",
    help="A remote or bundle to fetch from. By default the store's own remote.",
)
@click.option("--accept-loss", is_flag=True, help="Go on without files or outputs that are lost.")
@click.option(
    "--accept-rollback", is_flag=True, help="Go on from the last entry that holds, without those after it."
)
def command(app: App, remote: str | None, accept_loss: bool, accept_rollback: bool) -> None:
    """Mend a damaged store, and say what is lost.

    It rebuilds the index, saves what is sound in the pack, and fetches the rest. If anything is still
    missing it changes nothing, unless you accept that. What you accept is recorded, stays visible, and
    unspends no holdout.
    """
    experiment = app.stored()
    with app.showing_partial(findings):
        done = repair(experiment, partial(_spare, experiment, remote), Consent(accept_loss, accept_rollback))
    app.show(done, view)


@contextmanager
def _spare(experiment: Experiment, remote: str | None) -> Iterator[Store | None]:
    from rsistore.exchange.sync.incoming import fetched
    from rsistore.exchange.sync.remotes import remembered

    with ExitStack() as stack:
        spare = None
        try:
            if chosen := remote or remembered(experiment.folder):
                spare = stack.enter_context(fetched(chosen, experiment.environ))
        except RsisError as error:
            if remote:
                raise
            experiment.observer.warn(f"the remote is of no help: {error.message}")
        yield spare


def findings(found: Repair) -> Iterator[Line]:
    if found.damaged_bytes:
        yield f"{size_text(found.damaged_bytes)} of the pack could not be read"
    if found.fetched:
        yield f"{count(found.fetched, 'object')} came from the remote"
    objects: list[Line] = [["  ", named(lost.id), f"  {lost.what}"] for lost in found.lost_objects]
    entries: list[Line] = [
        [f"  entry {lost.seq}  ", lost.event or dim("not in this pack")] for lost in found.lost_entries
    ]
    for title, lines in (
        (count(len(objects), "object"), objects),
        (count(len(entries), "entry", "entries"), entries),
    ):
        if lines:
            yield from heading(f"lost: {title}")
            yield from lines[:_LISTED]
        if len(lines) > _LISTED:
            yield [dim(f"  and {len(lines) - _LISTED:,} more, which --json lists")]


def view(done: Repair) -> Iterator[Line]:
    yield from findings(done)
    if done.lost_objects or done.accepted_rollback:
        yield ""
        yield f"the {'rollback' if done.accepted_rollback else 'loss'} is recorded, and the index rebuilt"
    else:
        yield "nothing is lost; the index is rebuilt"
    if done.old_pack:
        yield f"the damaged pack is kept as {done.old_pack}"
