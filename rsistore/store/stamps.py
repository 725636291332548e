"""Knowing from a file's status alone that it still holds what was stored."""

import time
from collections.abc import Mapping

import msgspec

from rsistore.records.snapshots import File, Tree
from rsistore.store.folders import Found
from rsistore.store.objects import Store

_KEY = "stamps/2"  # the number is the layout of its value
_SECOND = 1_000_000_000


def unchanged_files(store: Store, files: Mapping[str, Found]) -> dict[str, File]:
    """Those files that have not been touched since they were last stored."""
    remembered = store.index.get(_KEY)
    if remembered is None:
        return {}
    tree, stamps = msgspec.msgpack.decode(remembered, type=tuple[str, dict[str, int]])
    if tree not in store:
        return {}
    stored = store.get(tree, Tree).files
    return {name: stored[name] for name, found in files.items() if stamps.get(name) == found.stamp}


def settled_stamps(files: Mapping[str, Found]) -> dict[str, int]:
    """Call it before reading. A file changed within one tick of its clock could change again, unseen."""
    now = time.time_ns()
    fine, coarse = now - _SECOND // 50, now - 2 * _SECOND
    return {
        name: found.stamp
        for name, found in files.items()
        if found.changed_ns < coarse or (found.changed_ns < fine and found.changed_ns % _SECOND)
    }


def remember(store: Store, tree: str, stamps: dict[str, int]) -> None:
    store.index.put(_KEY, msgspec.msgpack.encode((tree, stamps)))
