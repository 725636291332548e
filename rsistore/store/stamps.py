"""Knowing from a file's status alone that it still holds what was stored."""

import time
from collections.abc import Mapping

import msgspec

from rsistore.records.snapshots import File, Tree
from rsistore.store.folders import Found, Stamp
from rsistore.store.objects import Store

_KEY = "stamps"
_SECOND = 1_000_000_000


def unchanged_files(store: Store, files: Mapping[str, Found]) -> dict[str, File]:
    """Those files that have not been touched since they were last stored."""
    remembered = store.index.get(_KEY)
    if remembered is None:
        return {}
    tree, stamps = msgspec.msgpack.decode(remembered, type=tuple[str, dict[str, Stamp]])
    if tree not in store:
        return {}
    stored = store.get(tree, Tree).files
    return {name: stored[name] for name, found in files.items() if stamps.get(name) == found.stamp}


def settled_stamps(files: Mapping[str, Found]) -> dict[str, Stamp]:
    """Call it before reading. A file changed within one tick of its clock could change again, unseen."""
    now = time.time_ns()
    stamps = {}
    for name, found in files.items():
        changed_ns = found.stamp[0]
        tick = _SECOND // 50 if changed_ns % _SECOND else 2 * _SECOND
        if changed_ns < now - tick:
            stamps[name] = found.stamp
    return stamps


def remember(store: Store, tree: str, stamps: dict[str, Stamp]) -> None:
    store.index.put(_KEY, msgspec.msgpack.encode((tree, stamps)))
