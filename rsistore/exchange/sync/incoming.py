"""Taking in another copy's entries. They go into a trial pack, which must replay before it is accepted."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Protocol

from rsistore.audit.bounds import check_bounds
from rsistore.audit.replay import Replay
from rsistore.errors import BadInput, Damaged
from rsistore.exchange.sync.bundles import Bundle, absence_of, frames_of
from rsistore.exchange.sync.remotes import Remote
from rsistore.experiment.handle import STORE_FOLDER
from rsistore.ledger.places import Place, address_of
from rsistore.ledger.reach import reachable
from rsistore.ledger.reader import History, read_entry, reading
from rsistore.rules import protocol
from rsistore.rules.state import State, ordinal
from rsistore.store.index import Index
from rsistore.store.objects import Store
from rsistore.store.scratch import scratch_folder

REFUSED_HINT = "nothing was accepted; ask whoever sent it to run `rsis verify`"


class Origin(Protocol):
    """Where entries come from: a remote, a bundle or another experiment's folder."""

    address: str

    @property
    def store_id(self) -> str | None: ...
    def beyond(self, state: State) -> tuple[int, list[str]]: ...
    def download(self, since: int, folder: Path, tell: Callable[[str], None]) -> Iterator[bytes]: ...


class _Nearby:
    def __init__(self, address: str, history: History) -> None:
        self.address, self.store_id = address, history.state.summary.store
        self._history, self._entries = history, history.state.entries.below()

    def beyond(self, state: State) -> tuple[int, list[str]]:
        shared = sum(state.entries.get(ordinal(seq)) == entry for seq, entry in enumerate(self._entries))
        return shared, self._entries[shared:]

    def download(self, since: int, folder: Path, tell: Callable[[str], None]) -> Iterator[bytes]:
        tell("copying")
        history = self._history
        ids = list(reachable(history.store, self._entries))
        new = ids[ids.index(self._entries[since - 1]) + 1 :] if since else ids
        return frames_of(history.store, ((one, absence_of(history, one)) for one in new))


@contextmanager
def origin_at(address: str, environ: Mapping[str, str]) -> Iterator[Origin]:
    path = Path(address)
    with ExitStack() as stack:
        origin: Origin
        if path.is_file():
            origin = _Nearby(address, stack.enter_context(Bundle(path, path, environ).reading()))
        elif (path / STORE_FOLDER).is_dir():
            origin = _Nearby(address, stack.enter_context(reading(path / STORE_FOLDER)))
        elif address.startswith("s3://") or path.exists():
            place = Place(address, environ)
            place.check_format()
            origin = Remote(place)
        else:
            raise BadInput(
                "remote", f"{address} does not exist", "check the path, and that its drive is mounted"
            )
        if not origin.store_id:
            raise BadInput("remote", f"nothing has been pushed to {address}", "check the address")
        yield origin


@contextmanager
def received(origin: Origin, since: int, folder: Path, tell: Callable[[str], None]) -> Iterator[Store]:
    """What the origin has from entry `since` on, within the limits. Its store is not scanned yet."""
    path = folder / "received.pack"
    with path.open("w+b") as pack:
        pack.writelines(origin.download(since, folder, tell))
        pack.flush()
        check_bounds(pack.fileno())
    with closing(Store(path, Index())) as store:
        yield store


@contextmanager
def fetched(remote: str, environ: Mapping[str, str]) -> Iterator[Store]:
    """All that a remote, a bundle or another experiment holds. Reading an object checks it against its id."""
    with (
        origin_at(address_of(remote, Path.cwd()), environ) as origin,
        scratch_folder() as folder,
        received(origin, 0, folder, lambda _: None) as store,
    ):
        for _ in store.unindexed():
            pass
        yield store


def copy_until(tip: str, source: Store, target: Store) -> None:
    """Nothing after the last entry is taken: recovery would adopt a receipt there, and sign for it."""
    for span in source.unindexed():
        if span.absence == "withheld":
            raise BadInput(
                "withheld",
                "a store cannot be made of a bundle that withholds content",
                "read it with `rsis log FILE`, try `rsis init DIR --from FILE`, or ask for a whole one",
            )
        target.copy_from(source, span.id)
        if span.id == tip:
            return
    raise Damaged("missing", "what arrived lacks its last entry", REFUSED_HINT)


def accepted_signers(
    store: Store, entries: Sequence[str], required: Collection[str] | None, merging: State | None
) -> set[str]:
    """Replay what a trial pack has gained, which must be exactly `entries`. Returns who signed those."""
    replay = Replay(store, merging=merging)
    replay.check_format()
    if problem := next(iter(replay.problems), replay.broken_tail):
        raise Damaged(problem.kind, f"what arrived does not verify: {problem.message}", REFUSED_HINT)
    first = replay.state.summary.entries - len(entries)
    if [replay.state.entries.get(ordinal(first + place)) for place in range(len(entries))] != list(entries):
        raise Damaged("malformed", "the entries that arrived are not those that were announced", REFUSED_HINT)
    signers = {read_entry(store, entry).signer for entry in entries}
    if required is not None and (strangers := protocol.untrusted_signers(signers, required)):
        hint = "nothing was accepted; if you trust its owner, pass their line to `rsis key --trust FILE`"
        raise Damaged(
            "untrusted", f"what arrived is signed by a key that you do not trust: {strangers[0]}", hint
        )
    return signers
