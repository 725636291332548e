"""A bundle is a pack whose first object is a signed cover.

The entries vouch for what they name. The cover vouches for the rest: where the history ends, that nothing
was added, and that what is withheld was withheld by its signer.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import msgspec
from blake3 import blake3

from rsistore.audit.bounds import check_bounds
from rsistore.audit.replay import Problem, Replay
from rsistore.errors import UPGRADE_HINT, BadInput, Damaged
from rsistore.ledger.reader import refuse_if_signed, split_entry
from rsistore.ledger.signing import Signer, signature_holds
from rsistore.limits import KIB
from rsistore.records.base import FORMAT, Count, Id, Kind, Part, encode
from rsistore.store import frames
from rsistore.store.index import Index
from rsistore.store.objects import Store

FRESH_COPY_HINT = "get a fresh copy of the bundle from whoever made it"

_COVER_BYTES = 64 * KIB


class Cover(Part, frozen=True):
    """`contents` is one hash of the ids that follow, in order, and of which are tombstones."""

    format: int
    head: Id
    contents: Id
    withheld: tuple[str, ...]  # the sorts of content
    time_ms: Count
    signer: str

    def signed_by(self, signer: Signer) -> bytes:
        return encode(self) + b"\n" + signer.sign(encode(self))


def contents_of(objects: Iterable[tuple[str, frames.Absence | None]]) -> str:
    hashed = blake3()
    for object_id, absence in objects:
        hashed.update(f"{object_id} {absence or 'present'}\n".encode())
    return hashed.hexdigest()


@contextmanager
def replayed_bundle(path: Path) -> Iterator[tuple[Cover, Replay]]:
    """Raises if the file cannot even be gone through. All else that is wrong is in the replay's problems."""
    if not path.is_file():
        raise BadInput("file", f"{path} is not a file", "give the file that `rsis bundle` wrote")
    with path.open("rb") as file, closing(Store(path, Index())) as store:
        if file.read(len(frames.MAGIC)) != frames.MAGIC:
            raise Damaged("bundle", f"{path.name} is not a bundle, or its start is damaged", FRESH_COPY_HINT)
        check_bounds(file.fileno())
        spans = frames.scan(file.fileno(), 0, store.size)
        cover = _read_cover(store, next(spans))
        if contents_of((span.id, span.absence) for span in spans) != cover.contents:
            message = "the bundle's objects are not those that its cover lists: it was cut off or changed"
            raise Damaged("bundle", message, FRESH_COPY_HINT)
        replay = Replay(store, withholding=bool(cover.withheld))
        replay.signers.add(cover.signer)
        if replay.broken_tail:
            raise replay.broken_tail
        if not replay.problems and replay.state.summary.tip != cover.head:
            replay.problems.append(
                Problem("bundle", cover.head, "the ledger ends elsewhere than the cover says")
            )
        yield cover, replay


def _read_cover(store: Store, span: frames.Span) -> Cover:
    data = b"" if span.kind != Kind.BLOB or span.absence else next(store.stream_at(0, span.id, Kind.BLOB))
    signed, signature = split_entry(data[:_COVER_BYTES])
    try:
        cover = msgspec.json.decode(signed, type=Cover)
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        refuse_if_signed(signed, signature, "the bundle's cover")
        raise Damaged("bundle", "the file is not a bundle: it has no cover", FRESH_COPY_HINT) from error
    if not signature_holds(cover.signer, signed, signature):
        raise Damaged("signature", "the signature on the bundle's cover does not hold", FRESH_COPY_HINT)
    if not 1 <= cover.format <= FORMAT:
        raise Damaged("format", f"the bundle has format {cover.format}", UPGRADE_HINT)
    return cover
