"""Bringing a store up to a remote's head, or making a new one from it.

The new pack is built beside the old one and renamed over it, so a pull is all or nothing.
"""

import os
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from rsistore.config.keys import CONFIG_FILE
from rsistore.errors import BadInput, Damaged, Refused
from rsistore.exchange.sync import merging
from rsistore.exchange.sync.incoming import Origin, accepted_signers, copy_until, origin_at, received
from rsistore.exchange.sync.pushing import check_related, diverged
from rsistore.exchange.sync.remotes import Remote, chosen_address, remember
from rsistore.experiment.handle import Experiment
from rsistore.experiment.work_folder import restore, uncommitted
from rsistore.ledger.keys import SIGNERS_FILE, own_keys, own_signer
from rsistore.ledger.places import MARKER
from rsistore.ledger.reach import reachable
from rsistore.ledger.reader import History, open_index
from rsistore.ledger.revisions import tree_of
from rsistore.ledger.witness import Witness
from rsistore.ledger.writer import Ledger, open_ledger, rollback_message
from rsistore.rules import protocol
from rsistore.rules.state import State
from rsistore.store import frames
from rsistore.store.durable import sync_folder
from rsistore.store.index import Index
from rsistore.store.locks import write_lock
from rsistore.store.objects import PACK, Store
from rsistore.store.snapshots import check_out

INCOMING = "incoming"


class PulledRedaction(Struct, frozen=True):
    signer: str
    reason: str
    blobs: list[str]


class Pulled(Struct):
    """`entries` counts those that arrived, `merged` this store's own that were joined to them.

    `untrusted` are signers of what arrived whom the user does not know. `harness` is the work folder, if it
    was brought to HEAD. `not_removed` are redacted blobs that stay in this copy, because a signer of a
    redaction is not trusted.
    """

    remote: str
    head: str | None = None
    entries: int = 0
    merged: int = 0
    set_aside_trials: int = 0
    redactions: list[PulledRedaction] = []
    not_removed: list[str] = []
    untrusted: list[str] = []
    harness: str | None = None


def clone(experiment: Experiment, source: str, signers: Collection[str] | None = None) -> Pulled:
    """The folder may be new, or a checkout that has the rsis.toml and the tasks."""
    if (experiment.folder / PACK).exists():
        raise BadInput("exists", f"{experiment.root} has a store already", "run `rsis pull` there")
    if (experiment.root / MARKER).exists():
        raise BadInput("exists", f"{experiment.root} is a remote", "name another folder to clone into")
    is_new = not experiment.root.exists()
    try:
        return pull(experiment, source, signers)
    except (BadInput, Damaged):
        if is_new:
            with suppress(OSError):
                experiment.root.rmdir()
        raise


def pull(
    experiment: Experiment,
    source: str | None = None,
    signers: Collection[str] | None = None,
    *,
    merge: bool = False,
) -> Pulled:
    """Only `signers` may have signed what arrives. By default that holds for a user who keeps a list."""
    folder, home = experiment.folder, experiment.home
    if folder.is_file():
        raise BadInput("bundle", "a bundle cannot be pulled into", "make a store of it with `rsis clone`")
    if signers is None and (home / SIGNERS_FILE).exists():
        signers = own_keys(home)
    with origin_at(chosen_address(folder, source), experiment.environ) as origin:
        work = _work_before(experiment)
        with _incoming(folder) as incoming:
            pulled = _Pull(experiment, origin, incoming, signers, Pulled(origin.address)).run(merge)
        if isinstance(origin, Remote):
            remember(folder, origin.address)
    if pulled.entries:
        pulled.harness = _bring_work_along(experiment, work)
    return pulled


@dataclass
class _Pull:
    experiment: Experiment
    origin: Origin
    incoming: Path
    required: Collection[str] | None
    pulled: Pulled

    @property
    def _trial(self) -> Path:
        return self.incoming / "trial.pack"

    def run(self, merge: bool) -> Pulled:
        folder, home, origin = self.experiment.folder, self.experiment.home, self.origin
        with ExitStack() as stack:
            own = stack.enter_context(_settled(folder, home)) if (folder / PACK).exists() else None
            if own and own.state.summary.store:
                check_related(origin.store_id, own, origin.address)
            state = own.state if own else State(Index())
            shared, theirs = origin.beyond(state)
            ahead = state.summary.entries - shared
            if theirs and ahead and not merge:
                raise diverged(origin.address, shared, ahead, len(theirs))
            if theirs and own and ahead:
                self._merge(own, shared, theirs)
            elif theirs:
                self._extend(own, shared, theirs)
        if theirs:
            (folder / PACK).parent.mkdir(exist_ok=True)
            self._trial.replace(folder / PACK)
            for changed in ((folder / PACK).parent, folder):
                sync_folder(changed)
        with _settled(folder, home) as ledger:
            ledger.witness_head()
            if ledger.standing != "matched":
                self.experiment.observer.warn(rollback_message(ledger.standing))
            self.pulled.head, self.pulled.entries = ledger.state.summary.tip, len(theirs)
            self.pulled.redactions = [
                PulledRedaction(entry.signer, event.reason, list(event.blobs))
                for entry, event in ledger.redactions()
                if shared <= entry.seq < shared + len(theirs)
            ]
        return self.pulled

    def _extend(self, own: History | None, shared: int, theirs: Sequence[str]) -> None:
        """A copy of the pack keeps its label, so the index still holds and only what is new is replayed."""
        if own:
            shutil.copyfile(own.store.pack, self._trial)
        else:
            self._trial.write_bytes(frames.new_preface())
        with self._opened(indexed=bool(own)) as store:
            self._receive(store, shared, theirs)
        with self._opened(indexed=bool(own)) as store:
            self._verify(store, theirs)

    def _merge(self, own: History, shared: int, theirs: Sequence[str]) -> None:
        entries, seen = own.state.entries.below(), set[str]()
        merging.check_redactions(own, shared, {*own_keys(self.experiment.home), *(self.required or ())})
        self._trial.write_bytes(frames.new_preface())
        with self._opened() as store:
            for one in reachable(own.store, entries[:shared], seen):
                store.copy_from(own.store, one)
            self._receive(store, shared, theirs)
        size, signer = self._trial.stat().st_size, own_signer(self.experiment.home)
        for replay in (True, False):
            os.truncate(self._trial, size)
            # The real witness hears of the new head only once the pack is in place.
            with self._opened() as store, closing(Witness(self.incoming)) as unwitnessed:
                self._verify(store, theirs, own.state)
                ledger = Ledger(store, signer, unwitnessed)
                if replay and not merging.may_replay(ledger, own, entries[shared:], theirs):
                    continue
                try:
                    merged = merging.merge(ledger, own, entries[shared:], set(seen), replay=replay)
                except Refused:
                    if replay:
                        continue
                    raise
            self.pulled.merged, self.pulled.set_aside_trials = len(merged.replaced), len(merged.receipts)
            return

    def _receive(self, store: Store, shared: int, theirs: Sequence[str]) -> None:
        with received(self.origin, shared, self.incoming, self.experiment.observer.activity) as arrived:
            copy_until(theirs[-1], arrived, store)
        store.sync()

    def _verify(self, store: Store, theirs: Sequence[str], merging: State | None = None) -> None:
        self.experiment.observer.activity("verifying")
        signers = accepted_signers(store, theirs, self.required, merging)
        if self.required is None:
            self.pulled.untrusted = protocol.untrusted_signers(signers, own_keys(self.experiment.home))

    @contextmanager
    def _opened(self, *, indexed: bool = False) -> Iterator[Store]:
        """The trial pack. Its index is never committed to disk."""
        with (
            closing(open_index(self.experiment.folder) if indexed else Index()) as index,
            closing(Store(self._trial, index, writable=True)) as store,
        ):
            yield store


@contextmanager
def _incoming(folder: Path) -> Iterator[Path]:
    """Holds the lock. What has arrived stays only after an outage or a kill, for the next try."""
    (folder / INCOMING).mkdir(parents=True, exist_ok=True)
    if not (folder / ".gitignore").exists():
        (folder / ".gitignore").write_text("*\n")
    with write_lock(folder, lengthy=True):
        (folder / INCOMING).mkdir(exist_ok=True)
        try:
            yield folder / INCOMING
        except (BadInput, Damaged, Refused):
            is_store = any(path.is_dir() and path.name != INCOMING for path in folder.iterdir())
            shutil.rmtree(folder / INCOMING if is_store else folder)
            raise
        shutil.rmtree(folder / INCOMING)


@contextmanager
def _settled(folder: Path, home: Path) -> Iterator[Ledger]:
    """A store that is behind its witness may pull, since that is how it catches up."""
    with open_ledger(folder, home) as ledger:
        if ledger.broken_tail or ledger.standing in ("matched", "absent"):
            ledger.recover(folder)
        ledger.store.commit()
        yield ledger


def _work_before(experiment: Experiment) -> tuple[str | None, bool]:
    """HEAD, and whether the work folder is just that."""
    with suppress(BadInput, Damaged), experiment.reading() as history:
        return history.state.summary.head, not uncommitted(experiment, history)
    return None, False


def _bring_work_along(experiment: Experiment, before: tuple[str | None, bool]) -> str | None:
    """A clean work folder follows HEAD, or else the next commit would undo what arrived."""
    has_config = (experiment.root / CONFIG_FILE).is_file()
    try:
        written = experiment.config().harness.path if has_config else "harness"
        with experiment.reading() as history:
            if not (head := history.state.summary.head) or head == before[0]:
                return None
            if not experiment.path(written).exists():
                check_out(history.store, tree_of(history, head), experiment.path(written))
                return written
            if has_config and not uncommitted(experiment, history):
                return written
        if before[1]:
            return restore(experiment, "HEAD").folder
    except (BadInput, Refused, Damaged) as error:
        experiment.observer.warn(f"the work folder was not brought to HEAD: {error.message}")
        return None
    experiment.observer.warn(
        "the work folder differs from HEAD; `rsis restore HEAD` saves it, and catches up"
    )
    return None
