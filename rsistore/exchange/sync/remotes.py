"""How a history lies at a remote.

    steps/N.json   one push: the entries from number N on, and the parts that hold all that is new in them
    parts/HASH     a piece of that push's pack, named by its BLAKE3 hash

A push writes its parts and then creates its step. Only one push can create step N, which is how the head
moves by compare-and-swap. Until then nothing names the parts, so a killed push leaves the remote as it was.
"""

import os
from collections.abc import Callable, Iterator
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated

from blake3 import blake3
from msgspec import Meta

from rsistore.errors import UPGRADE_HINT, BadInput, Damaged
from rsistore.ledger.places import DAMAGED_HINT, Place, address_of, numbered
from rsistore.limits import MIB, size_text
from rsistore.records.base import FORMAT, Count, Id, Part, encode
from rsistore.rules.state import State, ordinal
from rsistore.store.durable import replace_whole

PART_BYTES = 8 * MIB

_STEPS = "steps"
_REMEMBERED = "remote"


class PackPart(Part, frozen=True):
    hash: Id
    size: Annotated[int, Meta(gt=0, le=PART_BYTES)]

    @property
    def name(self) -> str:
        return f"parts/{self.hash}"


class PushStep(Part, frozen=True):
    """`redacted` counts the tombstones of redacted blobs in its parts."""

    format: int
    store: str
    entries: Annotated[tuple[Id, ...], Meta(min_length=1)]
    parts: tuple[PackPart, ...]
    redacted: Count


class Remote:
    """A remote as it stood when it was first looked at. Nothing that it says is believed before a replay."""

    def __init__(self, place: Place) -> None:
        self.place, self.address = place, place.address
        self.step = cache(self._read_step)
        self.sent = 0  # bytes

    @cached_property
    def starts(self) -> list[int]:
        return self.place.numbers(_STEPS)

    @property
    def store_id(self) -> str | None:
        return self.step(self.starts[-1]).store if self.starts else None

    def beyond(self, state: State) -> tuple[int, list[str]]:
        """How many entries both have, and the remote's entries after those."""
        later: list[str] = []
        for start in reversed(self.starts):
            entries = self.step(start).entries
            for offset in reversed(range(len(entries))):
                if state.entries.get(ordinal(start + offset)) == entries[offset]:
                    return start + offset + 1, later[::-1]
                later.append(entries[offset])
        return 0, later[::-1]

    def download(self, since: int, folder: Path, tell: Callable[[str], None]) -> Iterator[bytes]:
        """A pack that holds the entries from number `since` on. Parts wait in `folder` for a later try."""
        first = max((start for start in self.starts if start <= since), default=0)
        steps = [(start, self.step(start)) for start in self.starts if start >= first]
        pieces = [piece for start, step in steps if start + len(step.entries) > since for piece in step.parts]
        if len(set(pieces)) != len(pieces):
            raise Damaged("malformed", f"{self.address} names one part twice", DAMAGED_HINT)
        done, total = 0, size_text(sum(piece.size for piece in pieces))
        for piece in pieces:
            tell(f"receiving: {size_text(done)} of {total}")
            kept = folder / piece.hash
            if not (kept.is_file() and _matches(data := kept.read_bytes(), piece)):
                if not _matches(data := self.place.read(piece.name, piece.size), piece):
                    message = f"{piece.name} at {self.address} does not have its stated hash and length"
                    raise Damaged("hash", message, DAMAGED_HINT)
                kept.write_bytes(data)
            done += piece.size
            yield data

    def upload(self, pack: int, tell: Callable[[str], None]) -> tuple[PackPart, ...]:
        """The same entries make the same parts, so a push that is run again skips what has arrived."""
        pieces, total = [], os.fstat(pack).st_size
        for done in range(0, total, PART_BYTES):
            tell(f"sending: {size_text(done)} of {size_text(total)}")
            data = os.pread(pack, PART_BYTES, done)
            pieces.append(piece := PackPart(blake3(data).hexdigest(), len(data)))
            if self.place.size(piece.name) != piece.size:
                self.place.replace(piece.name, data)
                self.sent += piece.size
        return tuple(pieces)

    def append_if_at(self, start: int, step: PushStep) -> bool:
        """Compare and swap: false if another push has moved the head on from `start` entries."""
        return self.place.create(numbered(_STEPS, start), encode(step))

    def rewrite(self, start: int, step: PushStep) -> None:
        """Give a step other parts for the same entries, and delete its old ones."""
        old = set(self.step(start).parts) - set(step.parts)
        self.place.replace(numbered(_STEPS, start), encode(step))
        for piece in old:
            self.place.delete(piece.name)

    def _read_step(self, start: int) -> PushStep:
        step = self.place.document(_STEPS, start, PushStep)
        if not 1 <= step.format <= FORMAT:
            raise Damaged("format", f"{self.address} has format {step.format}", UPGRADE_HINT)
        return step


def _matches(data: bytes, piece: PackPart) -> bool:
    return len(data) == piece.size and blake3(data).hexdigest() == piece.hash


def remembered(folder: Path) -> str | None:
    """The remote that a store was cloned from, or first exchanged with."""
    path = folder / _REMEMBERED
    return path.read_text("utf-8", "surrogateescape").removesuffix("\n") if path.is_file() else None


def remember(folder: Path, address: str, *, replace: bool = False) -> None:
    if replace or not remembered(folder):
        replace_whole(folder / _REMEMBERED, f"{address}\n".encode("utf-8", "surrogateescape"))


def chosen_address(folder: Path, written: str | None) -> str:
    if not (written := written or remembered(folder)):
        raise BadInput("remote", "this store has no remote yet", "name one: a folder, or s3://bucket/path")
    return address_of(written, Path.cwd())
