"""The object store: put and get by id."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial
from pathlib import Path

from rsistore import limits
from rsistore.errors import BadInput, Damaged
from rsistore.records.base import Kind, R, Record, decode, encode, hasher, object_id, short
from rsistore.store import frames
from rsistore.store.durable import create_once, sync_folder
from rsistore.store.index import Index

PACK = Path("packs", "000001.pack")

_OBJECT = "o/"
_END = "end"


def create_store(folder: Path) -> None:
    if (folder / PACK).exists():
        return
    (folder / PACK).parent.mkdir(parents=True, exist_ok=True)
    (folder / ".gitignore").write_text("*\n")
    create_once(folder / PACK, b"")
    (folder / PACK).chmod(0o644)
    sync_folder(folder)
    sync_folder(folder.parent)


class Store:
    """Reads check every object against its id. Writes are provisional until `keep` or `commit`."""

    def __init__(self, pack: Path, index: Index, *, writable: bool = False) -> None:
        self.pack = pack
        self.index = index
        self._fd = os.open(pack, os.O_RDWR if writable else os.O_RDONLY)
        mark = index.get(_END)
        self.indexed_end = None if mark is None else int(mark)
        self.end = self._kept_end = self.indexed_end or 0
        self._provisional: list[str] = []
        self._append_lock = threading.RLock()
        self._cached = lru_cache(maxsize=64)(self._load)

    def close(self) -> None:
        os.close(self._fd)

    @property
    def size(self) -> int:
        return os.fstat(self._fd).st_size

    def kind_of(self, object_id: str) -> Kind | None:
        """The object's kind, or None if it is not stored."""
        location = self.index.get(_OBJECT + object_id)
        return None if location is None else Kind(location[0])

    def __contains__(self, object_id: str) -> bool:
        return self.kind_of(object_id) is not None

    def starting_with(self, prefix: str) -> list[str]:
        return [key.removeprefix(_OBJECT) for key in self.index.scan(_OBJECT + prefix)]

    def stream(self, object_id: str, kind: Kind = Kind.BLOB) -> Iterator[bytes]:
        """The object's bytes. The last piece is held back until the whole has matched its id."""
        location = self.index.get(_OBJECT + object_id)
        if location is None or location[0] != kind:
            raise Damaged("missing", f"{kind.label} {short(object_id)} is not in the store")
        return self.stream_at(int.from_bytes(location[1:]), object_id, kind)

    def stream_at(self, start: int, object_id: str, kind: Kind) -> Iterator[bytes]:
        hashed = hasher(kind)
        for header in frames.headers_of(self._fd, start):
            chunk = frames.read_chunk(self._fd, header)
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
        return self.read(blob).decode(errors="replace") if blob else ""

    def get(self, object_id: str, record_type: type[R]) -> R:
        # Evidence is read and hashed afresh each time, so that a sign-off rests on what is on disk.
        load = self._load if record_type.kind in (Kind.RECEIPT, Kind.DECISION) else self._cached
        record = load(object_id, record_type)
        assert isinstance(record, record_type)
        return record

    def _load(self, object_id: str, record_type: type[Record]) -> Record:
        return decode(self.read(object_id, record_type.kind), record_type, object_id)

    def put(self, record: Record) -> str:
        return self.put_bytes(encode(record), record.kind)

    def put_bytes(self, data: bytes, kind: Kind = Kind.BLOB) -> str:
        new_id = object_id(kind, data)
        if new_id not in self:
            starts = range(0, len(data) or 1, frames.CHUNK)
            self._append(kind, new_id, (data[start : start + frames.CHUNK] for start in starts))
        return new_id

    def put_file(self, path: Path, inspect: Callable[[bytes], None] | None = None) -> tuple[str, int]:
        """Store a file of any size, and return its id and size. `inspect` sees each piece first."""
        blob, size = hash_file(path, inspect)
        if blob not in self:
            self._append(Kind.BLOB, blob, _unchanged_chunks(path, blob))
        return blob, size

    def _append(self, kind: Kind, new_id: str, chunks: Iterator[bytes]) -> None:
        with self._append_lock:
            end, chunk = self.end, next(chunks, b"")
            try:
                for following in chunks:
                    end = self._write(frames.pack_frame(kind, new_id, chunk, last=False), end)
                    chunk = following
                end = self._write(frames.pack_frame(kind, new_id, chunk, last=True), end)
                self._provisional.append(new_id)
                self.note(frames.Span(new_id, kind, self.end, end))
            except BaseException:
                os.ftruncate(self._fd, self.end)
                raise

    def _write(self, data: bytes, offset: int) -> int:
        view = memoryview(data)
        while view:
            written = os.pwrite(self._fd, view, offset)
            view, offset = view[written:], offset + written
        return offset

    def note(self, span: frames.Span) -> None:
        """Learn where an object lies."""
        self.index.put(_OBJECT + span.id, bytes([span.kind]) + span.start.to_bytes(8))
        self.end = span.end

    def unindexed(self) -> Iterator[frames.Span]:
        """Learn and yield the objects past the indexed end. Raises at the first broken one."""
        for span in frames.scan(self._fd, self.end, self.size):
            self.note(span)
            self.keep()
            yield span

    def keep(self) -> None:
        """What was put so far stays, even if the command fails or is killed."""
        with self._append_lock:
            self._kept_end, self._provisional = self.end, []

    def discard_provisional(self) -> None:
        """Take back what was put since `keep`, so that a refused command has written nothing."""
        with self._append_lock:
            if self.end > self._kept_end:
                os.ftruncate(self._fd, self._kept_end)
                for provisional in self._provisional:
                    self.index.forget(_OBJECT + provisional)
                self.end, self._provisional = self._kept_end, []

    def sync(self) -> None:
        self.keep()
        os.fsync(self._fd)

    def commit(self) -> None:
        """Make the pack durable, and only then the index that points into it."""
        with self._append_lock:
            self.sync()
            self.index.put(_END, str(self.end).encode())
            self.index.commit()

    def trim_tail(self, save_in: Path) -> Path:
        """Move the bytes past the last whole object out of the pack, into a file that is returned."""
        save_in.mkdir(exist_ok=True)
        saved = save_in / f"{self.end}-{os.urandom(4).hex()}.bytes"
        with saved.open("xb") as copy:
            for offset in range(self.end, self.size, frames.CHUNK):
                copy.write(os.pread(self._fd, frames.CHUNK, offset))
            copy.flush()
            os.fsync(copy.fileno())
        sync_folder(save_in)
        os.ftruncate(self._fd, self.end)
        return saved


def file_chunks(path: Path) -> Iterable[bytes]:
    with path.open("rb") as file:
        yield from iter(partial(file.read, frames.CHUNK), b"")


def hash_file(path: Path, inspect: Callable[[bytes], None] | None = None) -> tuple[str, int]:
    hashed, size = hasher(Kind.BLOB), 0
    for chunk in file_chunks(path):
        if inspect:
            inspect(chunk)
        hashed.update(chunk)
        size += len(chunk)
    return hashed.hexdigest(), size


def _unchanged_chunks(path: Path, blob: str) -> Iterator[bytes]:
    hashed = hasher(Kind.BLOB)
    for chunk in file_chunks(path):
        hashed.update(chunk)
        yield chunk
    if hashed.hexdigest() != blob:
        raise BadInput("file", f"{path} changed while it was being read", "let its writer end, and try again")
