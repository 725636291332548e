"""One pass over a pack: every hash, link and signature, and every entry through the rules."""

from collections import Counter

from msgspec import Struct

from rsistore.audit.trees import check_harness_size, check_tree
from rsistore.errors import UPGRADE_HINT, Damaged, Refused, RsisError
from rsistore.ledger.reach import event_links
from rsistore.ledger.reader import read_entry
from rsistore.records.base import Kind, short
from rsistore.records.catalog import RECORD_TYPES
from rsistore.records.events import HoldoutOpened, Merged
from rsistore.records.snapshots import Commit, Tree
from rsistore.rules import protocol
from rsistore.rules.state import State
from rsistore.store.checking import Checked, checked_objects
from rsistore.store.frames import Span
from rsistore.store.objects import Store

MOST_PROBLEMS = 100


class Problem(Struct, frozen=True):
    kind: str
    object: str | None
    message: str


class Replay:
    """It begins where the store's index ends. A bundle's signed cover is what allows `withholding`.

    `merging` is a history whose redactions are still to be added to this one.
    """

    def __init__(self, store: Store, *, withholding: bool = False, merging: State | None = None) -> None:
        self.store, self.state = store, State(store.index)
        self.problems: list[Problem] = []
        self.signers: set[str] = set()
        self.counts: Counter[str] = Counter()
        self.absent: dict[str, list[str]] = {"withheld": [], "redacted": [], "lost": []}
        self.broken_tail: Damaged | None = None
        self._tombstones: dict[str, None] = {}
        self._recent_sizes: dict[str, int] = {}  # of the blobs since the last entry
        self._file_sizes: dict[str, int] = {}  # of those that a tree names
        self._chain_holds = True
        try:
            for checked in checked_objects(store):
                self._check(checked)
        except Damaged as damage:
            self.broken_tail = damage
        self._check_tombstones(withholding, [self.state, *filter(None, [merging])])

    @property
    def stopped_early(self) -> bool:
        """Whether the pack may hold entries that the state lacks."""
        return bool(self.broken_tail) or not self._chain_holds

    def check_format(self) -> None:
        """Raises if a later release wrote some of the pack. Any other problem may follow from that."""
        faults: list[Problem | Damaged | None] = [*self.problems, self.broken_tail]
        for found in faults:
            if found and found.kind == "format":
                raise Damaged("format", found.message, UPGRADE_HINT)

    def _check(self, checked: Checked) -> None:
        span = checked.span
        if span.absence:
            self._tombstones[span.id] = None
            return
        self.counts[span.kind.label] += 1
        try:
            if span.kind == Kind.ENTRY:
                self._check_entry(span.id)
            elif span.kind == Kind.BLOB:
                if checked.fault:
                    raise checked.fault
                self._recent_sizes[span.id] = checked.size
            else:
                self._check_record(span)
        except RsisError as error:
            self._report(Problem(error.kind, span.id, error.message))

    def _check_record(self, span: Span) -> None:
        record = self.store.get(span.id, RECORD_TYPES[span.kind])
        for link in record.links():
            if link and link not in self.store:
                message = f"{span.kind.label} {short(span.id)} names {short(link)}, which is missing"
                raise Damaged("missing", message)
        if isinstance(record, Tree):
            check_tree(self.store, record, self._size_of)
        elif isinstance(record, Commit) and not self.store.absence(record.tree):
            check_harness_size(self.store.get(record.tree, Tree))

    def _size_of(self, blob: str) -> int:
        if blob not in self._file_sizes:
            self._file_sizes[blob] = self._recent_sizes.get(blob) or sum(map(len, self.store.stream(blob)))
        return self._file_sizes[blob]

    def _check_entry(self, entry_id: str) -> None:
        self._recent_sizes.clear()
        # After one broken link, every later entry would fail for that same reason.
        chain_held, self._chain_holds = self._chain_holds, False
        entry = read_entry(self.store, entry_id, check_signature=True)
        self.signers.add(entry.signer)
        if chain_held:
            try:
                protocol.apply(self.state, entry_id, entry, self.store)
            except Refused as broken:
                raise Damaged("protocol", f"entry {entry.seq} breaks a rule: {broken.message}") from broken
            self._chain_holds = True
            if isinstance(entry.event, HoldoutOpened | Merged):
                for link in event_links(self.store, entry.event):
                    if link and link not in self.store:
                        raise Damaged("missing", f"entry {entry.seq} opens {short(link)}, which is missing")

    def _check_tombstones(self, withholding: bool, states: list[State]) -> None:
        """Last, since the entry that redacts a blob comes after its place in the pack."""
        for blob in self._tombstones:
            if not (absence := self.store.absence(blob)):
                continue  # its content was stored again
            self.absent[absence].append(blob)
            redacted = any(state.redactions.get(blob) is not None for state in states)
            allowed = withholding if absence == "withheld" else redacted
            if not allowed and self._chain_holds:
                message = f"blob {short(blob)} is marked as {absence}, and nothing signed says so"
                self._report(Problem("missing", blob, message))

    def _report(self, problem: Problem) -> None:
        if len(self.problems) < MOST_PROBLEMS:
            self.problems.append(problem)
        elif problem.kind == "format":  # it may explain all the others
            self.problems[-1] = problem
