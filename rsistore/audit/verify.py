"""`rsis verify`: rebuild everything from the pack alone, and compare. It writes nothing."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

from rsistore.audit.covers import replayed_bundle
from rsistore.audit.looks import OTHER_LOOK, has_other_look
from rsistore.audit.replay import Problem, Replay
from rsistore.errors import Damaged
from rsistore.ledger.reader import INDEX, open_index, read_entry, require_store
from rsistore.ledger.witness import Head, Standing, Witness, standing
from rsistore.ledger.writer import rollback_message
from rsistore.records.events import Redacted
from rsistore.rules import protocol
from rsistore.rules.state import State, Summary, ordinal
from rsistore.store.index import Index
from rsistore.store.objects import Store


class Verification(Struct, frozen=True):
    """`intact`: all recomputes. `trusted`: the reader trusts every signer. `notes` are harmless.

    `withheld`, `redacted` and `lost` are the blobs that are not there, as a signature allows.
    """

    ok: bool
    intact: bool
    trusted: bool
    witness: Standing
    problems: list[Problem]
    notes: list[str]
    signers: list[str]
    head: str | None
    counts: dict[str, int]
    withheld: list[str]
    redacted: list[str]
    lost: list[str]
    bundle: bool = False


def verify(folder: Path, home: Path, trusted_keys: Collection[str]) -> Verification:
    """Reads the witness, then the index, then the pack: the reverse of a writer, which may be at work.

    `folder` is a store's, or a bundle's file.
    """
    if folder.is_file():
        return _verify_bundle(folder, trusted_keys)
    pack, problems, notes = require_store(folder), [], []
    with ExitStack() as stack:
        witness = stack.enter_context(closing(Witness(home)))
        heads = witness.heads()
        indexed_end, indexed_summary, indexed_pack = None, Summary(), None
        try:
            with closing(open_index(folder)) as index, closing(Store(pack, index)) as indexed:
                indexed_end, indexed_summary = indexed.indexed_end, State(index).summary
                indexed_pack = indexed.preface.label
                for _ in index.committed():  # reading a value checks it
                    pass
        except Damaged as damage:
            problems.append(
                Problem(damage.kind, None, f"{damage.message}; deleting .rsis/{INDEX} loses nothing")
            )
        replay = Replay(stack.enter_context(closing(Store(pack, Index()))))
        if replay.store.preface.label != indexed_pack:  # `gc` has replaced it meanwhile
            indexed_end = None
        summary, end = replay.state.summary, replay.store.end
        found = standing(replay.state, heads.get(summary.store or indexed_summary.store or ""))
        problems += replay.problems
        lost = indexed_end is not None and indexed_end > end
        if damage_at_end := replay.broken_tail:
            vouched_for = indexed_end is not None or found == "matched"
            if lost or found in ("behind", "forked") or not vouched_for or damage_at_end.kind == "format":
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
        return conclude(replay, problems, notes, found, trusted_keys)


def _verify_bundle(path: Path, trusted_keys: Collection[str]) -> Verification:
    """A bundle is a snapshot, so no witness has a say: its signed cover fixes where it ends."""
    try:
        with replayed_bundle(path) as (cover, replay):
            made = datetime.fromtimestamp(min(cover.time_ms // 1000, 2**35), UTC)
            notes = [f"the bundle is dated {made:%Y-%m-%d %H:%M} UTC, and says nothing of what came later"]
            if cover.withheld:
                notes.append(f"its signer withheld: {', '.join(cover.withheld)}")
            return conclude(replay, replay.problems, notes, "absent", trusted_keys, bundle=True)
    except Damaged as damage:
        problems = [Problem(damage.kind, None, damage.message)]
        return Verification(False, False, False, "absent", problems, [], [], None, {}, [], [], [], True)


def conclude(
    replay: Replay,
    problems: list[Problem],
    notes: list[str],
    found: Standing,
    trusted_keys: Collection[str],
    *,
    bundle: bool = False,
) -> Verification:
    intact, tip = not problems, replay.state.summary.tip
    strangers = protocol.untrusted_signers(replay.signers, trusted_keys)
    problems = problems + [
        Problem("untrusted", None, f"signed by a key that you do not trust: {key}") for key in strangers
    ]
    # A ledger that cannot be read to its end falls short of the witness without any rollback.
    if found == "forked" or (found == "behind" and not replay.stopped_early):
        problems.append(Problem("witness", tip, rollback_message(found)))
    notes = notes + list(_remarks(replay))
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
        **replay.absent,
        bundle=bundle,
    )


def _remarks(replay: Replay) -> Iterator[str]:
    summary, store = replay.state.summary, replay.store
    if summary.accepted_rollbacks:
        yield "this store was rolled back, and the user accepted that"
    if summary.set_aside_trials:
        yield f"a merge set {summary.set_aside_trials:,} trials aside: they are stored, and decide nothing"
    for campaign in filter(None, (*replay.state.past_campaigns.below(), summary.campaign)):
        if has_other_look(replay.state, store, campaign):
            yield f"in campaign {campaign.number}, {OTHER_LOOK}"
    for seq in sorted(set(replay.state.redactions.below())) if summary.redactions else ():
        event = read_entry(store, replay.state.entries.get(ordinal(seq)) or "").event
        assert isinstance(event, Redacted)
        blobs = f"{len(event.blobs):,} blob{'s' * (len(event.blobs) != 1)}"
        yield f"entry {seq} {'accepts the loss of' if event.lost else 'redacts'} {blobs}: {event.reason}"
        if not event.lost and any(blob in store and not store.absence(blob) for blob in event.blobs):
            yield f"what entry {seq} redacts is still in the pack; `rsis gc` removes it, if trusted"


def _index_problems(state: State, indexed: Summary) -> list[Problem]:
    same_history = standing(state, Head(indexed.entries - 1, indexed.tip or "")) == "matched"
    if same_history and (indexed.entries < state.summary.entries or indexed == state.summary):
        return []
    return [Problem("index", indexed.tip, "the index tells another history than the pack does")]
