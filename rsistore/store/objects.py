"""The object store: put and get by id."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path

from rsistore import limits
from rsistore.errors import Damaged, Refused
from rsistore.records.base import Kind, R, Record, decode, encode, hasher, object_id, short
from rsistore.store import frames
from rsistore.store.codecs import Dictionaries
from rsistore.store.durable import create_once, sync_folder
from rsistore.store.files import file_frames, hash_file
from rsistore.store.index import Index
from rsistore.version import __version__

PACK = Path("packs", "000001.pack")

_OBJECT = "o/"
_EVIDENCE = (Kind.RECEIPT, Kind.DECISION)
_END = "end"
# Each release rebuilds the index of any other: its tables may differ, and it may hide a later format's entry.
_LABEL = f"label/{__version__}"


class Absent(Refused):
    """A blob of which the store holds only a tombstone."""

    def __init__(self, blob: str, absence: frames.Absence) -> None:
        hint = {
            "redacted": "it was removed on purpose, under a signed entry",
            "withheld": "ask whoever made the bundle for one that holds it",
            "lost": "if a copy of the store has it, run `rsis repair --from REMOTE`",
        }
        super().__init__(absence, f"blob {short(blob)} was {absence}", hint[absence])
        self.blob, self._absence = blob, absence

    def __reduce__(self) -> tuple[type["Absent"], tuple[str, frames.Absence]]:
        return Absent, (self.blob, self._absence)  # so that it can be sent to a Ray worker


def create_store(folder: Path) -> None:
    if (folder / PACK).exists():
        return
    (folder / PACK).parent.mkdir(parents=True, exist_ok=True)
    (folder / ".gitignore").write_text("*\n")
    create_once(folder / PACK, frames.new_preface(), 0o666)
    sync_folder(folder)
    sync_folder(folder.parent)


class Store:
    """Reads check every object against its id. Writes are provisional until `keep` or `commit`."""

    def __init__(self, pack: Path, index: Index, *, writable: bool = False) -> None:
        self.pack = pack
        self.index = index
        self.fd = os.open(pack, os.O_RDWR if writable else os.O_RDONLY | getattr(os, "O_BINARY", 0))
        self.preface = frames.read_preface(self.fd)
        self._dictionaries = Dictionaries(partial(frames.sound_payloads, self.fd, self.preface.dictionaries))
        try:
            if self.preface.label and index.get(_LABEL) != self.preface.label.encode():
                index.reset()  # it is another release's, or describes the pack that this one replaced
                index.put(_LABEL, self.preface.label.encode())
            mark = index.get(_END)
        except BaseException:
            self.close()
            raise
        self.indexed_end = None if mark is None else int(mark)
        self.end = self._kept_end = self._last_entry_end = self.indexed_end or self.preface.end
        self._provisional: list[str] = []
        self._append_lock = threading.RLock()
        self._cached = lru_cache(maxsize=64)(self._load)
        # A writer reads and hashes evidence afresh each time, so that a sign-off rests on what is on disk.
        self._evidence = self._load if writable else lru_cache(maxsize=4096)(self._load)

    def close(self) -> None:
        os.close(self.fd)

    @property
    def size(self) -> int:
        return os.fstat(self.fd).st_size

    def kind_of(self, object_id: str) -> Kind | None:
        """The object's kind, or None if it is not stored."""
        location = self.index.get(_OBJECT + object_id)
        return None if location is None else frames.KINDS[location[0]]

    def __contains__(self, object_id: str) -> bool:
        """Whether the object, or its tombstone, is stored."""
        return self.index.get(_OBJECT + object_id) is not None

    def absence(self, blob: str) -> frames.Absence | None:
        """Why a tombstone stands for this blob, if one does."""
        location = self.index.get(_OBJECT + blob)
        return None if location is None else frames.ABSENCES.get(location[1])

    def wants(self, object_id: str) -> bool:
        """Whether a put would write it. A withheld or lost blob can come back, but not a redacted one."""
        location = self.index.get(_OBJECT + object_id)
        return location is None or frames.ABSENCES.get(location[1]) in ("withheld", "lost")

    def starting_with(self, prefix: str) -> list[str]:
        return [key.removeprefix(_OBJECT) for key in self.index.scan(_OBJECT + prefix)]

    def count(self) -> int:
        return len(self.index.scan(_OBJECT))

    def size_of(self, object_id: str) -> int:
        """What the object's frames declare. Its content is not read."""
        location = self.index.get(_OBJECT + object_id)
        if location is None:
            raise Damaged("missing", f"object {short(object_id)} is not in the store")
        return sum(header.size for header in frames.headers_of(self.fd, int.from_bytes(location[2:])))

    def stream(self, object_id: str, kind: Kind = Kind.BLOB) -> Iterator[bytes]:
        """The object's bytes. The last piece is held back until the whole has matched its id."""
        location = self.index.get(_OBJECT + object_id)
        if location is not None and location[1]:
            raise Absent(object_id, frames.ABSENCES[location[1]])
        if location is None or location[0] != kind:
            raise Damaged("missing", f"{kind.label} {short(object_id)} is not in the store")
        return self.stream_at(int.from_bytes(location[2:]), object_id, kind)

    def stream_at(self, start: int, object_id: str, kind: Kind) -> Iterator[bytes]:
        hashed = hasher(kind)
        for header in frames.headers_of(self.fd, start):
            if header.codec in frames.ABSENCES:
                raise Absent(object_id, frames.ABSENCES[header.codec])
            chunk = frames.read_chunk(self.fd, header, self._dictionaries)
            hashed.update(chunk)
            if header.last and (actual := hashed.hexdigest()) != object_id:
                raise Damaged("hash", f"{kind.label} {short(object_id)} hashes to {short(actual)}")
            yield chunk

    def read(self, object_id: str, kind: Kind = Kind.BLOB) -> bytes:
        chunks, size = [], 0
        for chunk in self.stream(object_id, kind):
            chunks.append(chunk)
            size += len(chunk)
            if size > limits.RECORD_BYTES:
                limit = limits.size_text(limits.RECORD_BYTES)
                raise Damaged("malformed", f"{kind.label} {short(object_id)} is larger than {limit}")
        return b"".join(chunks)

    def text(self, blob: str | None) -> str:
        """A blob as it is shown to people."""
        try:
            return self.read(blob).decode(errors="replace") if blob else ""
        except Absent as absent:
            return f"[{absent.kind}]"

    def get(self, object_id: str, record_type: type[R]) -> R:
        load = self._evidence if record_type.kind in _EVIDENCE else self._cached
        record = load(object_id, record_type)
        assert isinstance(record, record_type)
        return record

    def _load(self, object_id: str, record_type: type[Record]) -> Record:
        return decode(self.read(object_id, record_type.kind), record_type, object_id)

    def put(self, record: Record) -> str:
        return self.put_bytes(encode(record), record.kind)

    def put_bytes(self, data: bytes, kind: Kind = Kind.BLOB) -> str:
        new_id = object_id(kind, data)
        if self.wants(new_id):
            chunks = (data[start : start + frames.CHUNK] for start in range(0, len(data), frames.CHUNK))
            self.append(kind, new_id, frames.object_frames(kind, new_id, chunks))
        return new_id

    def put_file(self, path: Path, inspect: Callable[[bytes], None] | None = None) -> tuple[str, int]:
        """Store a file of any size, and return its id and size. `inspect` sees each piece first."""
        blob, size = hash_file(path, inspect)
        if self.wants(blob):
            self.append(Kind.BLOB, blob, file_frames(path, blob))
        return blob, size

    def put_tombstone(self, blob: str, absence: frames.Absence) -> None:
        """Note that a blob is not there. One that is there stays: only a new pack can remove it."""
        if blob not in self:
            self.append(Kind.BLOB, blob, [frames.tombstone(blob, absence)], absence)

    def copy_from(self, source: "Store", object_id: str) -> None:
        """Store an object or tombstone of another pack, after checking it against its id."""
        kind = source.kind_of(object_id)
        if kind is None:
            raise Damaged("missing", f"object {short(object_id)} is not in the store")
        if absence := source.absence(object_id):
            self.put_tombstone(object_id, absence)
        elif self.wants(object_id):
            self.append(
                kind, object_id, frames.object_frames(kind, object_id, source.stream(object_id, kind))
            )

    def append(
        self, kind: Kind, new_id: str, packed: Iterable[bytes], absence: frames.Absence | None = None
    ) -> None:
        """Write one object's frames, all or none."""
        with self._append_lock:
            end = self.end
            try:
                for frame in packed:
                    end = self._write(frame, end)
                fills_tombstone = self.absence(new_id) is not None
                self._provisional.append(new_id)
                self.note(frames.Span(new_id, kind, self.end, end, absence))
                if fills_tombstone:  # an entry names it already
                    self.keep()
            except BaseException:
                os.ftruncate(self.fd, self.end)
                raise

    def _write(self, data: bytes, offset: int) -> int:
        view = memoryview(data)
        while view:
            written = os.pwrite(self.fd, view, offset)
            view, offset = view[written:], offset + written
        return offset

    def note(self, span: frames.Span) -> None:
        """Learn where an object lies."""
        codec = frames.TOMBSTONES[span.absence] if span.absence else 0
        self.index.put(_OBJECT + span.id, bytes((span.kind, codec)) + span.start.to_bytes(8))
        self.end = span.end

    def learn(self, span: frames.Span) -> None:
        """Note an object that was in the pack already."""
        self.note(span)
        self._kept_end = self.end
        if span.kind == Kind.ENTRY:
            self._last_entry_end = span.end

    def first_unindexed(self) -> int:
        return frames.check_preface(self.fd) if self.end == self.preface.end else self.end

    def unindexed(self) -> Iterator[frames.Span]:
        """Learn and yield the objects past the indexed end. Raises at the first broken one."""
        for span in frames.scan(self.fd, self.first_unindexed(), self.size):
            self.learn(span)
            yield span

    def keep(self) -> None:
        """What was put so far stays, even if the command fails or is killed."""
        with self._append_lock:
            self._kept_end, self._provisional = self.end, []

    def discard_provisional(self) -> None:
        """Take back what was put since `keep`, so that a refused command has written nothing."""
        with self._append_lock:
            if self.end > self._kept_end:
                os.ftruncate(self.fd, self._kept_end)
                for provisional in self._provisional:
                    self.index.forget(_OBJECT + provisional)
                self.end, self._provisional = self._kept_end, []

    def sync(self) -> None:
        self.keep()
        os.fsync(self.fd)

    def commit(self) -> None:
        """Make the pack durable, and only then the index that points into it."""
        with self._append_lock:
            self.sync()
            self.index.put(_END, str(self.end).encode())
            self.index.commit()

    def commit_to(self, index: Index) -> None:
        """Give `index` all that a replay has learnt. What follows the last entry is left to recovery."""
        self.sync()
        index.reset(like=self.index)
        index.put(_END, str(self._last_entry_end).encode())
        index.commit()

    def trim_tail(self, save_in: Path) -> Path:
        """Move the bytes past the last whole object out of the pack, into a file that is returned."""
        save_in.mkdir(exist_ok=True)
        saved = save_in / f"{self.end}-{os.urandom(4).hex()}.bytes"
        with saved.open("xb") as copy:
            for offset in range(self.end, self.size, frames.CHUNK):
                copy.write(os.pread(self.fd, frames.CHUNK, offset))
            copy.flush()
            os.fsync(copy.fileno())
        sync_folder(save_in)
        os.ftruncate(self.fd, self.end)
        return saved
