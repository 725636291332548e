"""Reading a file of any size in chunks, to hash it or to make its frames."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

from rsistore.errors import BadInput
from rsistore.limits import KIB
from rsistore.records.base import Kind, hasher
from rsistore.store import frames
from rsistore.store.parallel import in_order


def file_chunks(path: Path | str) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        # To ask for a whole CHUNK is to allocate one, which costs more than reading a small file.
        size = min(max(os.fstat(file.fileno()).st_size, 4 * KIB), frames.CHUNK)
        yield from iter(partial(file.read, size), b"")


def hash_chunks(chunks: Iterable[bytes], inspect: Callable[[bytes], None] | None = None) -> tuple[str, int]:
    hashed, size = hasher(Kind.BLOB), 0
    for chunk in chunks:
        if inspect:
            inspect(chunk)
        hashed.update(chunk)
        size += len(chunk)
    return hashed.hexdigest(), size


def hash_file(path: Path | str, inspect: Callable[[bytes], None] | None = None) -> tuple[str, int]:
    return hash_chunks(file_chunks(path), inspect)


def file_frames(path: Path | str, blob: str) -> Iterator[bytes]:
    """The frames of a file that was hashed before. Raises if it has changed since."""
    return in_order(
        lambda piece: frames.pack_frame(Kind.BLOB, blob, *piece),
        frames.with_last(_unchanged_chunks(path, blob)),
        lambda piece: len(piece[0]),
    )


def _unchanged_chunks(path: Path | str, blob: str) -> Iterator[bytes]:
    hashed = hasher(Kind.BLOB)
    for chunk in file_chunks(path):
        hashed.update(chunk)
        yield chunk
    if hashed.hexdigest() != blob:
        raise BadInput("file", f"{path} changed while it was being read", "let its writer end, and try again")
