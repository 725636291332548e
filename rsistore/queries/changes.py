"""The files that differ between two commits, some of which may be gone from this copy of the store."""

from rsistore.records.snapshots import Commit, Tree
from rsistore.store.diffs import FileDiff, diff_trees
from rsistore.store.objects import Store


def changed_files(store: Store, before: str | None, after: str, most: int) -> tuple[list[FileDiff], int]:
    """The first files that differ, and how many more do. Without `before`, every file is new."""
    old, new = (store.get(store.get(one, Commit).tree, Tree) if one else Tree({}) for one in (before, after))
    paths, diffs = old.changed_paths(new), []
    for path in paths[:most]:
        sides = [Tree({path: tree.files[path]} if path in tree.files else {}) for tree in (old, new)]
        gone = (store.absence(file.blob) for side in sides for file in side.files.values())
        if absent := next(filter(None, gone), None):
            diffs.append(FileDiff(path, "changed", 0, 0, f"[{absent}]\n"))
        else:
            diffs += diff_trees(store, sides[0], sides[1])
    return diffs, len(paths) - len(diffs)
