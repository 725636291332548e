"""Appending to the ledger, and recovering from a crash.

The order is always: write the pack, sync it, commit the index, tell the witness. So neither the
index nor the witness is ever ahead of the pack, and if one is, the pack has lost something.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from msgspec.structs import replace

from rsistore.errors import Damaged, Stopped
from rsistore.ledger.formats import FormatFinder
from rsistore.ledger.keys import own_signer
from rsistore.ledger.reader import INDEX, RESTORE_HINT, History, require_store
from rsistore.ledger.signing import Signer
from rsistore.ledger.witness import Head, Standing, Witness, standing
from rsistore.records.base import Kind, encode, object_id
from rsistore.records.charges import Charge
from rsistore.records.events import AnyEvent, Entry, Recorded, RollbackAccepted
from rsistore.records.trials import Receipt
from rsistore.rules import protocol
from rsistore.store.index import Index
from rsistore.store.locks import write_lock
from rsistore.store.objects import Store, create_store

TORN = "torn"

ROLLBACK_HINT = (
    "run `rsis pull` or go back to the newest copy, or accept this one with `rsis repair --accept-rollback`"
)


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def rollback_message(found: Standing) -> str:
    if found == "behind":
        return "the store is behind the head that the witness saw: it was cut off, rolled back or copied"
    return "the store has forked from the head that the witness saw: it was rewritten, or a copy went on"


class Ledger(History):
    """The one writer of a store."""

    def __init__(self, store: Store, signer: Signer, witness: Witness) -> None:
        super().__init__(store)
        self.witness = witness
        self._signer = signer
        self._witnessed = witness.head(self.state.summary.store)
        self._lock = threading.RLock()
        self._batch: list[str] = []
        self._half_written = False
        self._formats = FormatFinder(store)

    @property
    def public_key(self) -> str:
        return self._signer.public_key

    @property
    def standing(self) -> Standing:
        return standing(self.state, self._witnessed)

    def append(self, event: AnyEvent, *, min_format: int = 1) -> str:
        """Check the event against the rules, sign it and make it durable. Returns the entry's id.

        Pass `min_format=2` for an event that the first release can decode, but whose rules would refuse it.
        """
        with self._lock:
            if self._half_written:  # the state is ahead of the pack; only recovery can tell what stands
                raise Stopped("disk", "an entry could not be written", "run the command again")
            if self._batch:
                self.list_batch(0)  # recovery looks for receipts only after the last entry
            summary = self.state.summary
            store_id = summary.store or os.urandom(16).hex()
            parents = (summary.tip,) if summary.tip else ()
            needed = max(min_format, self._formats.of_event(event))
            entry = Entry(
                needed, store_id, summary.entries, parents, now_ms(), self._signer.public_key, event
            )
            signed = encode(entry)
            data = signed + b"\n" + self._signer.sign(signed)
            entry_id = object_id(Kind.ENTRY, data)
            protocol.apply(self.state, entry_id, entry, self.store)
            self._half_written = True
            self.store.sync()  # or a power cut could keep the entry and lose what it names
            self.store.put_bytes(data, Kind.ENTRY)
            self.store.commit()
            head = Head(entry.seq, entry_id)
            if not self.witness.advance_if_at(store_id, self._witnessed, head):
                raise Damaged("witness", rollback_message("forked"), ROLLBACK_HINT)
            self._witnessed, self._half_written = head, False
            return entry_id

    def add_to_batch(self, record: Receipt | Charge, *, min_format: int = 1) -> str:
        """From here on a kill cannot lose the record. It joins the ledger with the next batch."""
        with self._lock:
            data = encode(record)
            needed = self._formats.of_record(record, object_id(record.kind, data), min_format)
            if needed > self.state.summary.format:
                # If a kill left the record unlisted, an earlier release would take it for damage and drop it.
                self.append(Recorded((), 0), min_format=needed)
            added = self.store.put_bytes(data, record.kind)
            self.store.keep()
            self._batch.append(added)
            return added

    def list_batch(self, elapsed_ms: int) -> bool:
        """Record the batch, if there is one."""
        with self._lock:
            batch, self._batch = tuple(self._batch), []
            if batch:
                self.append(self.batch_of(batch, elapsed_ms))
            return bool(batch)

    def recover(self, folder: Path, *, accept_rollback: bool = False) -> None:
        """Trim a torn tail and adopt the receipts that a killed command left."""
        rolled_back = self.standing in ("behind", "forked")
        if not accept_rollback:
            vouched_for = self.store.indexed_end is not None or self.standing == "matched"
            if self.broken_tail and (rolled_back or not vouched_for):
                raise Damaged(self.broken_tail.kind, self.broken_tail.message, RESTORE_HINT)
            if rolled_back:
                raise Damaged("witness", rollback_message(self.standing), ROLLBACK_HINT)
        if self.broken_tail:
            self.store.trim_tail(folder / TORN)
        if rolled_back and self._witnessed:
            self.append(RollbackAccepted(*self._witnessed))
        self._adopt_receipts()
        if self.store.end != self.store.indexed_end:
            self.store.commit()

    def witness_head(self) -> None:
        """After a pull. A head that the witness saw and this store still lacks stays as it is."""
        summary = self.state.summary
        if summary.store and summary.tip and self.standing in ("matched", "absent"):
            head = Head(summary.entries - 1, summary.tip)
            if self.witness.advance_if_at(summary.store, self._witnessed, head):
                self._witnessed = head

    def _adopt_receipts(self) -> None:
        fitting = self.count_unlisted()
        self.state.revert()
        if fitting:
            batch = self.batch_of(fitting, adopted=True)
            receipts = [self.store.get(receipt_id, Receipt) for receipt_id in batch.receipts]
            last_end = max((receipt.started_ms + receipt.elapsed_ms for receipt in receipts), default=0)
            first_start = min((receipt.started_ms for receipt in receipts), default=0)
            already_counted = max(self.entry(self.state.summary.entries - 1)[1].time_ms, first_start)
            self.append(replace(batch, elapsed_ms=max(last_end - already_counted, 0)))


@contextmanager
def writing(folder: Path, home: Path, *, lengthy: bool = False, create: bool = False) -> Iterator[Ledger]:
    """Lock, open and recover. What no entry came to name is taken back at the end."""
    if create and not Index.exists(folder / INDEX):
        create_store(folder)
    require_store(folder)
    with write_lock(folder, lengthy=lengthy), open_ledger(folder, home) as ledger:
        ledger.recover(folder)
        yield ledger


@contextmanager
def open_ledger(folder: Path, home: Path) -> Iterator[Ledger]:
    """The caller holds the write lock."""
    with ExitStack() as stack:
        signer = own_signer(home)
        witness = stack.enter_context(closing(Witness(home, create=True)))
        index = stack.enter_context(closing(Index(folder / INDEX)))
        store = stack.enter_context(closing(Store(require_store(folder), index, writable=True)))
        stack.callback(store.discard_provisional)
        yield Ledger(store, signer, witness)
