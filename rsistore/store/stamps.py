"""Knowing from a file's status alone that it still holds what was stored."""

import time
from collections.abc import Mapping

import msgspec

from rsistore.records.snapshots import File, Tree
from rsistore.store.folders import Found
from rsistore.store.objects import Store

_KEY = "stamps/3"  # the number changes with the layout of its value, or with what a commit takes in
_SECOND = 1_000_000_000


def remembered(store: Store) -> tuple[str, dict[str, int]]:
    """The tree of the last commit, and the stamps that its files had."""
    known = store.index.get(_KEY)
    return ("", {}) if known is None else msgspec.msgpack.decode(known, type=tuple[str, dict[str, int]])


def unchanged_files(store: Store, files: Mapping[str, Found]) -> dict[str, File]:
    """Those files that have not been touched since they were last stored."""
    tree, stamps = remembered(store)
    if not tree or tree not in store:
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
