"""Hashing and compressing on several cores, in bounded memory."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

from rsistore.limits import KIB, MIB

T = TypeVar("T")
U = TypeVar("U")

_BATCH_BYTES = 1 * MIB  # handing less to a thread costs more than it saves
_LEAST_BYTES = 1 * KIB
_BYTES_AHEAD = 24 * MIB
_MOST_THREADS = 8


def in_order(
    work: Callable[[T], U], items: Iterable[T], size_of: Callable[[T], int]
) -> Generator[U, None, None]:
    """`map`, on threads. It pays for work that frees the GIL, as BLAKE3, zstd and reading files do."""
    batches = _batches(items, size_of)
    first = deque(islice(batches, 2))
    if len(first) < 2:
        yield from (work(item) for batch, _ in first for item in batch)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
    running: deque[tuple[Future[list[U]], int]] = deque()
    try:
        for batch, size in chain((first.popleft() for _ in range(2)), batches):
            running.append((pool.submit(list, map(work, batch)), size))
            while sum(ahead for _, ahead in running) > _BYTES_AHEAD:
                yield from running.popleft()[0].result()
        while running:
            yield from running.popleft()[0].result()
    finally:
        pool.shutdown(cancel_futures=True)


def _batches(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[tuple[list[T], int]]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += max(size_of(item), _LEAST_BYTES)
        if size >= _BATCH_BYTES:
            yield batch, size
            batch, size = [], 0
    if batch:
        yield batch, size
