"""Reading what is still sound in a damaged pack."""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from rsistore.errors import Damaged
from rsistore.limits import MIB
from rsistore.records.base import Kind, object_id
from rsistore.store import frames
from rsistore.store.codecs import PLAIN, WITH_DICTIONARY, ZSTD, Dictionaries
from rsistore.store.index import Index
from rsistore.store.objects import Store


class Gap(NamedTuple):
    """Bytes of a pack that are not what was written."""

    start: int
    end: int


class Salvage(Store):
    """A pack's sound objects, wherever they lie. It looks for any other in `spare`, and writes nothing."""

    def __init__(self, pack: Path) -> None:
        super().__init__(pack, Index())
        self.spare: Store | None = None
        self.fetched: set[str] = set()
        self.gaps: list[Gap] = []
        self.sound: dict[str, Kind] = {}
        self.damaged: dict[str, Kind] = {}  # those whose header still says what they were
        self.dictionaries: list[frames.Header] = []
        self._dictionaries = Dictionaries(partial(frames.sound_payloads, self.fd, self.dictionaries))
        self._rescued: dict[str, bytes] = {}
        offset = 0
        while offset < self.size:
            offset = self._survey(offset)

    def give_up(self, object_id: str) -> None:
        """Let a tombstone stand for an object that is nowhere."""
        self.note(frames.Span(object_id, Kind.BLOB, 0, 0, "lost"))

    def is_guess(self, object_id: str) -> bool:
        """Whether this id is only what some bytes would have, if they were of its kind."""
        return object_id in self._rescued

    def kind_of(self, object_id: str) -> Kind | None:
        return (
            spare.kind_of(object_id)
            if (spare := self._transfer_source(object_id))
            else super().kind_of(object_id)
        )

    def __contains__(self, object_id: str) -> bool:
        return self.kind_of(object_id) is not None

    def absence(self, blob: str) -> frames.Absence | None:
        return spare.absence(blob) if (spare := self._transfer_source(blob)) else super().absence(blob)

    def size_of(self, object_id: str) -> int:
        if object_id in self._rescued:
            return len(self._rescued[object_id])
        return (
            spare.size_of(object_id)
            if (spare := self._transfer_source(object_id))
            else super().size_of(object_id)
        )

    def stream(self, object_id: str, kind: Kind = Kind.BLOB) -> Iterator[bytes]:
        if object_id in self._rescued and kind == self.sound[object_id]:
            return iter([self._rescued[object_id]])
        if spare := self._transfer_source(object_id):
            self.fetched.add(object_id)
            return spare.stream(object_id, kind)
        return super().stream(object_id, kind)

    def _transfer_source(self, object_id: str) -> Store | None:
        if self.spare is None or not self.wants(object_id) or object_id not in self.spare:
            return None
        return self.spare if self.spare.absence(object_id) in (None, "redacted") else None

    def _survey(self, offset: int) -> int:
        """Take in what lies at `offset`, and return where the next thing does."""
        try:
            header = frames.read_header(self.fd, offset)
        except Damaged:
            end = self._next_header(offset + 1)
            self._rescue(offset + frames.HEADER_SIZE, end)
            return self._gap(offset, end)
        try:
            if header.type not in frames.KINDS:
                frames.read_payload(self.fd, header)
                if header.type == frames.DICTIONARY:
                    self.dictionaries.append(header)
                return header.end
            span = frames.read_span(self.fd, offset)
            if not span.absence:
                for _ in self.stream_at(offset, span.id, span.kind):
                    pass
        except Damaged:
            if header.type in frames.KINDS:
                self.damaged[header.id] = frames.KINDS[header.type]
            # Bytes may have been cut out as well as changed, so a length counts only if it leads somewhere.
            whole = header.end == self.size or self._next_header(header.end) == header.end < self.size
            return self._gap(offset, header.end if whole else self._next_header(offset + 1))
        if not span.absence or span.id not in self.sound:
            self.note(span)
        if not span.absence:
            self.sound[span.id] = span.kind
            self._rescued.pop(span.id, None)
        return span.end

    def _gap(self, start: int, end: int) -> int:
        if self.gaps and self.gaps[-1].end == start:
            start = self.gaps.pop().start
        self.gaps.append(Gap(start, end))
        return end

    def _next_header(self, start: int) -> int:
        for base in range(start, self.size, MIB):
            block, at = os.pread(self.fd, MIB + len(frames.MAGIC) - 1, base), -1
            while (at := block.find(frames.MAGIC, at + 1)) >= 0:
                with suppress(Damaged):
                    return frames.read_header(self.fd, base + at).offset
        return self.size

    def _rescue(self, start: int, end: int) -> None:
        """The payload behind a broken header may be whole. It gets the id of every kind that it might be."""
        if not 0 <= end - start <= frames.CHUNK:
            return
        payload = os.pread(self.fd, end - start, start)
        for codec in (ZSTD, WITH_DICTIONARY, PLAIN):
            try:
                data = self._dictionaries.expand(codec, payload, range(frames.CHUNK + 1))
            except ValueError:
                continue
            for kind in Kind:
                if (guess := object_id(kind, data)) not in self.sound:
                    self._rescued[guess], self.sound[guess] = data, kind
                    self.note(frames.Span(guess, kind, 0, 0))
            return
