"""`rsis gc`: compress harder, and drop what no ledger entry reaches."""

from collections.abc import Collection
from pathlib import Path

from msgspec import Struct

from rsistore.errors import Damaged
from rsistore.experiment.handle import Experiment
from rsistore.ledger.keys import own_keys, redacted_by
from rsistore.ledger.reach import reachable
from rsistore.ledger.reader import History
from rsistore.ledger.writer import Ledger
from rsistore.upkeep.repack import drafted, install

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
        trusted_keys = own_keys(experiment.home)
        if spared := len(spared_blobs(ledger, trusted_keys)):
            experiment.observer.warn(
                f"{spared:,} of the redacted blobs stay, since you do not trust who redacted them;"
                " to remove them, use `rsis key --trust FILE` or `rsis redact`"
            )
        return repack(experiment.folder, ledger, trusted_keys, thorough=True)


def spared_blobs(history: History, trusted_keys: Collection[str]) -> list[str]:
    """Those that are still in the pack, and that only untrusted keys have redacted."""
    store, redactions = history.store, list(history.redactions())
    named = {blob for _, event in redactions for blob in event.blobs}
    named -= redacted_by((entry for entry, _ in redactions), trusted_keys)
    return sorted(blob for blob in named if blob in store and not store.absence(blob))


def repack(folder: Path, ledger: Ledger, trusted_keys: Collection[str], *, thorough: bool) -> Collected:
    """The ledger goes on reading the old pack, so this is the last thing to do with it."""
    store, state = ledger.store, ledger.state
    redacted = redacted_by((entry for entry, _ in ledger.redactions()), trusted_keys)
    kept, stored = list(reachable(store, state.entries.below())), store.count()
    with drafted(folder, store, kept, redacted, thorough=thorough) as replay:
        if problem := next(iter(replay.problems), replay.broken_tail):
            raise Damaged(problem.kind, problem.message, _HINT)
        if replay.state.summary.tip != state.summary.tip:
            raise Damaged("index", "the index tells another history than the pack does", _HINT)
        install(folder, replay)
        return Collected(store.size, replay.store.size, len(kept), stored - len(kept))
