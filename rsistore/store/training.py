"""Choosing how hard to compress each object of a new pack, and training dictionaries for it."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from random import Random
from typing import NamedTuple

import zstandard

from rsistore.limits import KIB, MIB
from rsistore.records.base import Kind
from rsistore.store.codecs import Compress, Compressor
from rsistore.store.objects import Store

_LEVEL = 9
_SMALL_BLOB = 16 * KIB
_PIECE = 32 * KIB
_PIECES_OF_ONE_OBJECT = 8
_SAMPLE_BYTES = 32 * MIB
_SAMPLE_PIECES = 20_000
_DICTIONARY_BYTES = range(2 * KIB, 384 * KIB)
_FIRST_NUMBER = 32768  # zstd reserves the dictionary ids below this


class Training(NamedTuple):
    dictionaries: list[bytes]
    compressors: dict[str, Compress]  # by object


def train(store: Store, object_ids: Iterable[str]) -> Training:
    """Objects of a like sort share a dictionary, if it saves more than it takes up."""
    sorts: dict[str, dict[str, int]] = defaultdict(dict)
    for object_id in object_ids:
        size = store.size_of(object_id)
        sorts[_sort_of(store.kind_of(object_id), size)][object_id] = size
    trained = Training([], {})
    for sizes in sorts.values():
        number = _FIRST_NUMBER + len(trained.dictionaries)
        if dictionary := _dictionary(_sample(store, sizes), sum(sizes.values()), number):
            trained.dictionaries.append(dictionary)
        trained.compressors.update(dict.fromkeys(sizes, Compressor(_LEVEL, dictionary)))
    return trained


def _sort_of(kind: Kind | None, size: int) -> str:
    if kind == Kind.BLOB:
        return "small blobs" if size < _SMALL_BLOB else "large blobs"
    return "trees" if kind == Kind.TREE else "records"


def _sample(store: Store, object_ids: Collection[str]) -> list[bytes]:
    random, pieces, size = Random(0), list[bytes](), 0
    for object_id in random.sample(list(object_ids), min(len(object_ids), _SAMPLE_PIECES)):
        chunk = next(store.stream(object_id, store.kind_of(object_id) or Kind.BLOB))
        starts = range(0, len(chunk), _PIECE)
        for start in sorted(random.sample(starts, min(len(starts), _PIECES_OF_ONE_OBJECT))):
            pieces.append(chunk[start : start + _PIECE])
            size += len(pieces[-1])
        if size >= _SAMPLE_BYTES:
            break
    return pieces


def _dictionary(pieces: list[bytes], total: int, number: int) -> bytes | None:
    room = min(total // 100, _DICTIONARY_BYTES.stop - 1)
    cut = len(pieces) * 9 // 10
    if room not in _DICTIONARY_BYTES:
        return None
    try:
        trained = zstandard.train_dictionary(
            room, list(pieces[:cut]), k=1024, d=8, dict_id=number, level=_LEVEL
        )
    except zstandard.ZstdError:  # too few pieces, or nothing in common
        return None
    dictionary, unseen = trained.as_bytes(), pieces[cut:]
    without, shared = Compressor(_LEVEL), Compressor(_LEVEL, dictionary)
    saved = sum(len(without(piece)[1]) - len(shared(piece)[1]) for piece in unseen)
    return dictionary if saved * total > 2 * len(dictionary) * sum(map(len, unseen)) else None
