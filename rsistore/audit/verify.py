"""`rsis verify`: rebuild everything from the pack alone, and compare. It writes nothing."""

from collections import Counter
from collections.abc import Collection
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec import Struct

from rsistore.errors import Damaged, Refused
from rsistore.ledger.reader import INDEX, open_index, read_entry, require_store
from rsistore.ledger.witness import Head, Standing, Witness, standing
from rsistore.ledger.writer import rollback_message
from rsistore.records.base import Kind, short
from rsistore.records.catalog import RECORD_TYPES
from rsistore.rules import protocol
from rsistore.rules.state import State, Summary
from rsistore.store.frames import Span
from rsistore.store.index import Index
from rsistore.store.objects import Store

MOST_PROBLEMS = 100


class Problem(Struct, frozen=True):
    kind: str
    object: str | None
    message: str


class Verification(Struct, frozen=True):
    """`intact`: all recomputes. `trusted`: the reader trusts every signer. `notes` are harmless."""

    ok: bool
    intact: bool
    trusted: bool
    witness: Standing
    problems: list[Problem]
    notes: list[str]
    signers: list[str]
    head: str | None
    counts: dict[str, int]


class Replay:
    """One pass over a pack: every hash, link and signature, and every entry through the rules."""

    def __init__(self, store: Store) -> None:
        self.store, self.state = store, State(store.index)
        self.problems: list[Problem] = []
        self.signers: set[str] = set()
        self.counts: Counter[str] = Counter()
        self.broken_tail: Damaged | None = None
        self._chain_holds = True
        try:
            for span in store.unindexed():
                self._check(span)
        except Damaged as damage:
            self.broken_tail = damage

    def _check(self, span: Span) -> None:
        self.counts[span.kind.label] += 1
        try:
            if span.kind == Kind.ENTRY:
                self._check_entry(span.id)
            elif span.kind == Kind.BLOB:
                for _ in self.store.stream(span.id):
                    pass
            else:
                for link in self.store.get(span.id, RECORD_TYPES[span.kind]).links():
                    if link and link not in self.store:
                        raise Damaged(
                            "missing",
                            f"{span.kind.label} {short(span.id)} names {short(link)}, which is missing",
                        )
        except (Damaged, Refused) as error:
            if len(self.problems) < MOST_PROBLEMS:
                self.problems.append(Problem(error.kind, span.id, error.message))

    def _check_entry(self, entry_id: str) -> None:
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


def verify(folder: Path, home: Path, trusted_keys: Collection[str]) -> Verification:
    """Reads the witness, then the index, then the pack: the reverse of a writer, which may be at work."""
    pack, problems, notes = require_store(folder), [], []
    with ExitStack() as stack:
        witness = stack.enter_context(closing(Witness(home)))
        heads = witness.heads()
        indexed_end, indexed_summary = None, Summary()
        try:
            with closing(open_index(folder)) as index, closing(Store(pack, index)) as indexed:
                indexed_end, indexed_summary = indexed.indexed_end, State(index).summary
        except Damaged as damage:
            problems.append(
                Problem(damage.kind, None, f"{damage.message}; deleting .rsis/{INDEX} loses nothing")
            )
        replay = Replay(stack.enter_context(closing(Store(pack, Index()))))
        summary, end = replay.state.summary, replay.store.end
        found = standing(replay.state, heads.get(summary.store or indexed_summary.store or ""))
        problems += replay.problems
        lost = indexed_end is not None and indexed_end > end
        if damage_at_end := replay.broken_tail:
            vouched_for = indexed_end is not None or found == "matched"
            if lost or found in ("behind", "forked") or not vouched_for:
                problems.append(Problem(damage_at_end.kind, None, damage_at_end.message))
            else:
                notes.append("the pack ends in an unfinished write, which the next command will trim")
        elif lost:
            problems.append(
                Problem(
                    "cut_off",
                    None,
                    f"the pack is cut off: it ends at byte {end:,}, the index at {indexed_end:,}",
                )
            )
        if not problems and indexed_summary.tip:
            problems += _index_problems(replay.state, indexed_summary)
    if not summary.entries and not problems:
        problems.append(Problem("cut_off", None, "the pack holds no ledger entry"))
    if summary.accepted_rollbacks:
        notes.append("this store was rolled back, and the user accepted that")
    return conclude(replay, problems, notes, found, trusted_keys)


def conclude(
    replay: Replay, problems: list[Problem], notes: list[str], found: Standing, trusted_keys: Collection[str]
) -> Verification:
    intact, tip = not problems, replay.state.summary.tip
    strangers = protocol.untrusted_signers(replay.signers, trusted_keys)
    problems = problems + [
        Problem("untrusted", None, f"signed by a key that you do not trust: {key}") for key in strangers
    ]
    if found in ("behind", "forked"):
        problems.append(Problem("witness", tip, rollback_message(found)))
    trusted = bool(replay.signers) and not strangers
    return Verification(
        not problems,
        intact,
        trusted,
        found,
        problems,
        notes,
        sorted(replay.signers),
        tip,
        dict(replay.counts),
    )


def _index_problems(state: State, indexed: Summary) -> list[Problem]:
    same_history = standing(state, Head(indexed.entries - 1, indexed.tip or "")) == "matched"
    if same_history and (indexed.entries < state.summary.entries or indexed == state.summary):
        return []
    return [Problem("index", indexed.tip, "the index tells another history than the pack does")]
