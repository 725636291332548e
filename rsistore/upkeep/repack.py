"""Putting a new pack in the place of the old one.

The new pack is written beside the old, synced, read back and replayed, and only then renamed over it.
A reader that has the old one open reads on. The index names its pack's label, so a crash before the
index follows costs one replay and nothing else.
"""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from rsistore.audit.replay import Replay
from rsistore.ledger.reader import INDEX
from rsistore.records.base import Kind
from rsistore.store import frames
from rsistore.store.codecs import compress_quickly
from rsistore.store.durable import sync_folder
from rsistore.store.index import Index
from rsistore.store.objects import PACK, Store
from rsistore.store.parallel import in_order
from rsistore.store.training import Training, train

DRAFT = PACK.with_name("draft")


@contextmanager
def drafted(
    folder: Path, source: Store, object_ids: Sequence[str], redacted: Collection[str], *, thorough: bool
) -> Iterator[Replay]:
    """Write these objects to a draft and replay it. It is deleted at the end, unless it was installed."""
    try:
        with (folder / DRAFT).open("wb") as draft:
            draft.writelines(_pack(source, object_ids, redacted, thorough))
            draft.flush()
            os.fchmod(draft.fileno(), source.pack.stat().st_mode)
            os.fsync(draft.fileno())
        with closing(Store(folder / DRAFT, Index())) as written:
            yield Replay(written, withholding=True)
    finally:
        (folder / DRAFT).unlink(missing_ok=True)


def install(folder: Path, replay: Replay) -> None:
    os.replace(folder / DRAFT, folder / PACK)
    sync_folder((folder / PACK).parent)
    write_index(folder, replay.store)


def write_index(folder: Path, replayed: Store) -> None:
    with closing(Index(folder / INDEX)) as index:
        replayed.commit_to(index)


def _pack(
    source: Store, object_ids: Sequence[str], redacted: Collection[str], thorough: bool
) -> Iterator[bytes]:
    absent = {blob: "redacted" if blob in redacted else source.absence(blob) for blob in object_ids}
    # Dictionaries quote what they were trained on, so they are trained afresh on what stays.
    trained = (
        train(source, [kept for kept in object_ids if not absent[kept]]) if thorough else Training([], {})
    )

    def pieces() -> Iterator[tuple[str, Kind, bytes, bool]]:
        for object_id in object_ids:
            kind = source.kind_of(object_id) or Kind.BLOB
            chunks = () if absent[object_id] else source.stream(object_id, kind)
            yield from ((object_id, kind, chunk, last) for chunk, last in frames.with_last(chunks))

    def frame(piece: tuple[str, Kind, bytes, bool]) -> bytes:
        object_id, kind, chunk, last = piece
        if absence := absent[object_id]:
            return frames.tombstone(object_id, absence)
        return frames.pack_frame(
            kind, object_id, chunk, last, trained.compressors.get(object_id, compress_quickly)
        )

    yield frames.new_preface(trained.dictionaries)
    yield from in_order(frame, pieces(), lambda piece: len(piece[2]))
