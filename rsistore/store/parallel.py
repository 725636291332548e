"""Hashing and compressing on several cores, in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from typing import TYPE_CHECKING, TypeVar

from rsistore.limits import MIB

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

T = TypeVar("T")
U = TypeVar("U")

_BATCH_BYTES = 1 * MIB
_BATCH_ITEMS = 64  # if this many do not fill a batch, a thread would cost more than it saves
_BYTES_AHEAD = 24 * MIB
_MOST_THREADS = 8


def in_order(work: Callable[[T], U], items: Iterable[T], size_of: Callable[[T], int]) -> Generator[U]:
    """`map`, with large items on threads. It pays for work that frees the GIL, as BLAKE3 and zstd do."""
    waiting: deque[Callable[[], list[U]]] = deque()
    sizes: deque[int] = deque()
    with ExitStack() as stack:

        @cache
        def pool() -> "ThreadPoolExecutor":
            from concurrent.futures import ThreadPoolExecutor

            threads = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
            stack.callback(threads.shutdown, cancel_futures=True)
            return threads

        for batch, size in _batches(items, size_of):
            job: Callable[[], list[U]] = partial(list, map(work, batch))
            waiting.append(pool().submit(job).result if size >= _BATCH_BYTES else job)
            sizes.append(max(size, _BATCH_BYTES))
            while sum(sizes) > _BYTES_AHEAD:
                sizes.popleft()
                yield from waiting.popleft()()
        while waiting:
            yield from waiting.popleft()()


def _batches(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[tuple[list[T], int]]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += size_of(item)
        if size >= _BATCH_BYTES or len(batch) == _BATCH_ITEMS:
            yield batch, size
            batch, size = [], 0
    if batch:
        yield batch, size
