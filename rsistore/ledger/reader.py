"""Opening a store and reading its ledger. A reader takes no lock and writes nothing."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from rsistore.errors import UPGRADE_HINT, BadInput, Damaged, Refused
from rsistore.ledger.signing import signature_holds
from rsistore.records.base import FORMAT, Kind, decode, short
from rsistore.records.events import Entry, Recorded, Redacted
from rsistore.rules.state import State, ordinal
from rsistore.store.index import Index
from rsistore.store.objects import PACK, Store

if TYPE_CHECKING:  # `status` and `log` load no rules, unless the index is behind the pack
    from rsistore.rules.questions import AskedQuestion

INDEX = "index"

RESTORE_HINT = "restore .rsis/packs from a backup, or see `rsis repair --help`"


def split_entry(data: bytes) -> tuple[bytes, bytes]:
    """The signed line of a stored entry, and its signature."""
    signed, _, signature = data.partition(b"\n")
    return signed, signature


class _Signed(msgspec.Struct):
    signer: str


def refuse_if_signed(signed: bytes, signature: bytes, what: str) -> None:
    """For a line that this release cannot read. If it is as its signer wrote it, it is no damage."""
    with suppress(ValueError, msgspec.MsgspecError, RecursionError):
        if signature_holds(msgspec.json.decode(signed, type=_Signed).signer, signed, signature):
            raise Damaged("format", f"{what} is signed, and in the format of a later release", UPGRADE_HINT)


def read_entry(store: Store, entry_id: str, *, check_signature: bool = False) -> Entry:
    signed, signature = split_entry(store.read(entry_id, Kind.ENTRY))
    try:
        entry = decode(signed, Entry, entry_id)
    except Damaged:
        refuse_if_signed(signed, signature, f"entry {short(entry_id)}")
        raise
    if entry.format > FORMAT:
        refuse_if_signed(signed, signature, f"entry {entry.seq}")
    if check_signature and not signature_holds(entry.signer, signed, signature):
        message = f"entry {entry.seq} ({short(entry_id)}) has a signature that does not hold"
        raise Damaged("signature", message)
    return entry


class History:
    """The store and its state, up to the last whole entry in the pack."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.state = State(store.index)
        self.unlisted: list[str] = []  # whole receipts and charges that no entry lists yet
        self.broken_tail: Damaged | None = None
        self._check_index()
        self._read_tail()

    def entry(self, seq: int) -> tuple[str, Entry]:
        entry_id = self.state.entries.get(ordinal(seq)) or ""
        return entry_id, read_entry(self.store, entry_id)

    def redactions(self) -> Iterator[tuple[Entry, Redacted]]:
        """The entries that remove blobs on purpose, oldest first."""
        summary, latest = self.state.summary, sorted(set(self.state.redactions.below()))
        # The state has only the latest entry for each blob.
        for seq in latest if len(latest) == summary.redactions else range(summary.entries):
            _, entry = self.entry(seq)
            if isinstance(entry.event, Redacted) and not entry.event.lost:
                yield entry, entry.event

    def asked(self, question_id: str) -> "AskedQuestion":
        from rsistore.rules.questions import AskedQuestion

        return AskedQuestion(self.state, self.store, question_id)

    def batch_of(self, object_ids: Sequence[str], elapsed_ms: int = 0, *, adopted: bool = False) -> Recorded:
        """The event that lists these receipts and charges."""
        charges = [listed for listed in object_ids if self.store.kind_of(listed) == Kind.CHARGE]
        receipts = [listed for listed in object_ids if self.store.kind_of(listed) == Kind.RECEIPT]
        return Recorded(tuple(receipts), elapsed_ms, adopted, tuple(charges))

    def count_unlisted(self) -> list[str]:
        """Take what a running or killed command has left into the unsaved state. Returns what fitted."""
        if not self.unlisted:
            return []
        from rsistore.rules import protocol

        fitting = []
        for object_id in self.unlisted:
            try:
                protocol.apply_event(self.state, self.batch_of([object_id]), self.store)
            except Refused:
                continue
            except Damaged as damage:
                if damage.kind != "missing":  # after a repair, a receipt may have outlived its question
                    raise
                continue
            fitting.append(object_id)
        self.unlisted = []
        return fitting

    def _check_index(self) -> None:
        if self.store.end > self.store.size:
            message = (
                f"the pack is cut off: it has {self.store.size:,} bytes, the index saw {self.store.end:,}"
            )
            raise Damaged("cut_off", message, RESTORE_HINT)
        if self.state.summary.tip:
            read_entry(self.store, self.state.summary.tip)

    def _read_tail(self) -> None:
        spans = self.store.unindexed()
        while True:
            try:
                span = next(spans, None)
            except Damaged as damage:
                if damage.kind == "format":  # a writer would trim it as a torn tail
                    raise
                self.broken_tail = damage
                return
            if span is None:
                return
            if span.kind in (Kind.RECEIPT, Kind.CHARGE):
                self.unlisted.append(span.id)
            elif span.kind == Kind.ENTRY:
                self._apply(span.id)
                self.unlisted.clear()

    def _apply(self, entry_id: str) -> None:
        from rsistore.rules import protocol

        entry = read_entry(self.store, entry_id, check_signature=True)
        try:
            protocol.apply(self.state, entry_id, entry, self.store)
        except Refused as broken:
            raise Damaged("protocol", f"entry {entry.seq} breaks a rule: {broken.message}") from broken


def require_store(folder: Path) -> Path:
    if not (folder / PACK).is_file():
        if folder.is_dir() and Index.exists(folder / INDEX):
            raise Damaged("pack", f"{folder / PACK} is missing", "restore it from a backup")
        raise BadInput("empty", "nothing has been committed yet", 'run `rsis commit -m "baseline"`')
    return folder / PACK


def open_index(folder: Path) -> Index:
    """A snapshot of the index, or an empty one in memory if it was deleted."""
    return Index(folder / INDEX, snapshot=True) if Index.exists(folder / INDEX) else Index()


@contextmanager
def reading(folder: Path) -> Iterator[History]:
    pack = require_store(folder)
    with ExitStack() as stack:
        index = stack.enter_context(closing(open_index(folder)))
        history = History(stack.enter_context(closing(Store(pack, index))))
        # A cut-off frame may be one that is being written. Other damage would hide the rest of history.
        damage = history.broken_tail
        if damage and damage.kind != "cut_off" and history.store.indexed_end is None:
            raise damage
        history.count_unlisted()
        yield history
