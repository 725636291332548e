"""`rsis gc`: compress harder, and drop what no ledger entry reaches."""

from pathlib import Path

from msgspec import Struct

from rsistore.errors import Damaged
from rsistore.experiment.handle import Experiment
from rsistore.ledger.reach import reachable
from rsistore.ledger.writer import Ledger
from rsistore.upkeep.repack import drafted, install, redacted_by

_HINT = "nothing was changed; run `rsis verify`, then `rsis repair`"


class Collected(Struct, frozen=True):
    """The pack's size before and after, and how many objects stayed and went."""

    bytes_before: int
    bytes_after: int
    kept: int
    dropped: int


def collect(experiment: Experiment) -> Collected:
    with experiment.writing() as ledger:
        experiment.observer.activity("repacking")
        return repack(experiment.folder, ledger, thorough=True)


def repack(folder: Path, ledger: Ledger, *, thorough: bool) -> Collected:
    """The ledger goes on reading the old pack, so this is the last thing to do with it."""
    store, state = ledger.store, ledger.state
    redacted = redacted_by(ledger.entry(seq)[1] for seq in set(state.redactions.below()))
    kept, stored = list(reachable(store, state.entries.below())), store.count()
    with drafted(folder, store, kept, redacted, thorough=thorough) as replay:
        if problem := next(iter(replay.problems), replay.broken_tail):
            raise Damaged(problem.kind, problem.message, _HINT)
        if replay.state.summary.tip != state.summary.tip:
            raise Damaged("index", "the index tells another history than the pack does", _HINT)
        install(folder, replay)
        return Collected(store.size, replay.store.size, len(kept), stored - len(kept))
