"""`rsis repair`: rebuild the index, save what a damaged pack still holds, and say what is lost.

Nothing is given up unless the user accepts it, and then the damaged pack is kept too.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from msgspec import Struct

from rsistore.audit.covers import FRESH_COPY_HINT
from rsistore.audit.replay import Replay
from rsistore.errors import Damaged, Refused, RsisError
from rsistore.experiment.handle import Experiment
from rsistore.ledger.keys import own_keys, redacted_by
from rsistore.ledger.reader import INDEX, open_index, require_store
from rsistore.ledger.witness import Head, Witness, standing
from rsistore.ledger.writer import open_ledger
from rsistore.records import events
from rsistore.records.base import Kind, short
from rsistore.records.events import Entry
from rsistore.records.snapshots import Tree
from rsistore.records.trials import Receipt
from rsistore.rules.state import State
from rsistore.store.durable import sync_folder
from rsistore.store.index import Index
from rsistore.store.locks import write_lock
from rsistore.store.objects import PACK, Store
from rsistore.store.salvage import Salvage
from rsistore.upkeep import mending
from rsistore.upkeep.repack import drafted, install, write_index

DAMAGED = "damaged"

Fetch = Callable[[], AbstractContextManager[Store | None]]


class LostObject(Struct, frozen=True):
    id: str
    what: str


class LostEntry(Struct, frozen=True):
    """`id` and `event` are null where the entry itself cannot be read."""

    seq: int
    id: str | None
    event: str | None


class Repair(Struct):
    """If the command failed, nothing was changed, and the lists say what accepting the loss would cost."""

    damaged_bytes: int = 0
    fetched: int = 0
    lost_objects: list[LostObject] = []
    lost_entries: list[LostEntry] = []
    accepted_rollback: bool = False
    old_pack: str | None = None


@dataclass(frozen=True)
class Consent:
    loss: bool = False
    rollback: bool = False


def repair(experiment: Experiment, fetch: Fetch, consent: Consent) -> Repair:
    folder, report = experiment.folder, Repair()
    if folder.is_file():
        raise Refused("bundle", f"{folder.name} is a bundle, which can only be read", FRESH_COPY_HINT)
    pack = require_store(folder)
    with write_lock(folder, lengthy=False):
        experiment.observer.activity("reading the pack")
        known = _Known(folder, experiment.home)
        with closing(Store(pack, Index())) as store:
            replay = Replay(store, withholding=True)
            replay.check_format()
            if _is_whole(replay, known):
                _remove_index(folder)
                write_index(folder, store)
            else:
                with closing(Salvage(pack)) as salvage, fetch() as salvage.spare:
                    _mend(folder, salvage, known, consent, report)
        with open_ledger(folder, experiment.home) as ledger:
            report.accepted_rollback = ledger.standing in ("behind", "forked")
            ledger.recover(folder, accept_rollback=consent.rollback)
            if (
                report.lost_entries and not report.accepted_rollback
            ):  # only the index or the pack knew of them
                last = report.lost_entries[-1]
                ledger.append(events.RollbackAccepted(last.seq, last.id or "0" * 64))
                report.accepted_rollback = True
            if report.lost_objects:
                lost = tuple(lost.id for lost in report.lost_objects)
                ledger.append(events.Redacted(lost, "the pack was damaged", lost=True))
    return report


class _Known:
    """What the index and the witness remember of the store, and whom the user trusts."""

    def __init__(self, folder: Path, home: Path) -> None:
        self.store_id: str | None = None
        self.trusted_keys = own_keys(home)
        self.indexed: Head | None = None
        with closing(Witness(home)) as witness:
            self._witnessed = witness.heads()
        with suppress(Damaged), ExitStack() as stack:
            index = stack.enter_context(closing(open_index(folder)))
            stack.enter_context(closing(Store(folder / PACK, index)))  # which disowns another pack's index
            summary = State(index).summary
            self.store_id = summary.store
            self.indexed = Head(summary.entries - 1, summary.tip) if summary.tip else None

    def heads(self, store_id: str | None) -> list[Head]:
        return [head for head in (self.indexed, self._witnessed.get(store_id or self.store_id or "")) if head]


def _is_whole(replay: Replay, known: _Known) -> bool:
    heads = known.heads(replay.state.summary.store)
    reaches_heads = all(standing(replay.state, head) == "matched" for head in heads)
    return reaches_heads and not (replay.problems or replay.broken_tail or replay.absent["lost"])


def _remove_index(folder: Path) -> None:
    """A damaged index cannot be written to. A reader that has it open reads on."""
    with suppress(FileNotFoundError):
        shutil.rmtree(folder / INDEX)


def _mend(folder: Path, salvage: Salvage, known: _Known, consent: Consent, report: Repair) -> None:
    entries = mending.sound_entries(salvage, known.store_id)
    heads = known.heads(next((entry.store for entry in entries.values()), None))
    mending.add_missing_entries(salvage, entries, (head.entry for head in heads))
    chain, redacted = mending.longest_chain(entries), redacted_by(entries.values(), known.trusted_keys)
    report.damaged_bytes = sum(gap.end - gap.start for gap in salvage.gaps)
    while True:
        layout = mending.Layout(salvage, chain)
        with drafted(
            folder, salvage, list(layout.order), redacted, thorough=bool(salvage.dictionaries)
        ) as replay:
            replay.check_format()
            if replay.state.summary.entries < len(chain):
                chain = chain[: replay.state.summary.entries]
                continue
            report.fetched = len(salvage.fetched)
            report.lost_entries = _lost_entries(chain, entries, heads)
            report.lost_objects = [
                LostObject(blob, _describe(salvage, blob, layout.missing.get(blob)))
                for blob in replay.absent["lost"] + replay.absent["redacted"]
                if replay.state.redactions.get(blob) is None
            ]
            _check(replay, report, consent)
            # A last frame that nothing vouches for may have been an entry.
            if salvage.gaps and (report.lost_entries or report.lost_objects or not heads):
                report.old_pack = str(_keep_old_pack(folder))
            _remove_index(folder)
            return install(folder, replay)


def _lost_entries(chain: list[str], entries: dict[str, Entry], heads: list[Head]) -> list[LostEntry]:
    kept = set(chain)
    known = {head.seq: LostEntry(head.seq, head.entry, None) for head in heads if head.entry not in kept}
    for entry_id, entry in entries.items():
        if entry.seq >= len(chain):
            known[entry.seq] = LostEntry(entry.seq, entry_id, str(entry.event.__struct_config__.tag))
    numbers = sorted({*known, *range(len(chain), max(known, default=0))})
    return [known.get(seq) or LostEntry(seq, None, None) for seq in numbers]


def _describe(salvage: Salvage, lost: str, named_by: str | None) -> str:
    kind = salvage.kind_of(named_by) if named_by else None
    if not named_by or not kind:
        return "a blob"
    roles: Iterator[str] = iter(())
    with suppress(RsisError):
        if kind == Kind.TREE:
            files = salvage.get(named_by, Tree).files
            roles = (f"the file {path}" for path, file in files.items() if file.blob == lost)
        elif kind == Kind.RECEIPT:
            receipt = salvage.get(named_by, Receipt)
            roles = (f"the {field}" for field in receipt.__struct_fields__ if getattr(receipt, field) == lost)
    unnamed = f"a {salvage.damaged[lost].label}" if lost in salvage.damaged else "a part"
    return f"{next(roles, unnamed)} of {kind.label} {short(named_by)}"


def _check(replay: Replay, report: Repair, consent: Consent) -> None:
    lost = {lost.id for lost in report.lost_objects}
    elsewhere = "restore .rsis/packs from a backup, or fetch what is lost with `rsis repair --from REMOTE`"
    needed = [
        *(["--accept-rollback"] if report.lost_entries else []),
        *(["--accept-loss"] if report.lost_objects else []),
    ]
    if problem := next((found for found in replay.problems if found.object not in lost), replay.broken_tail):
        error = Damaged(problem.kind, f"this cannot be mended: {problem.message}", elsewhere)
    elif not replay.state.summary.entries:
        error = Damaged("lost", "the ledger's first entry, or what it needs, is lost", elsewhere)
    elif (report.lost_entries and not consent.rollback) or (report.lost_objects and not consent.loss):
        hint = f"{elsewhere}; or go on without it: `rsis repair {' '.join(needed)}`"
        error = Damaged("lost", "not all of this store can be saved, so nothing was changed", hint)
    else:
        return
    error.partial = report
    raise error


def _keep_old_pack(folder: Path) -> Path:
    (folder / DAMAGED).mkdir(exist_ok=True)
    kept = next(path for number in count(1) if not (path := folder / DAMAGED / f"{number}.pack").exists())
    os.link(folder / PACK, kept)
    sync_folder(kept.parent)
    sync_folder(folder)
    return kept
