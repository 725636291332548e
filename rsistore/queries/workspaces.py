"""What a trial's harness changed in its workspace, as a diff."""

from typing import NamedTuple

from rsistore.records.snapshots import Tree
from rsistore.records.trials import Receipt
from rsistore.store.diffs import FileDiff, diff_trees
from rsistore.store.objects import Store

MOST_DIFFED = 200  # files; of any others, only the name is given


class _ShownBlobs(NamedTuple):
    store: Store

    def read(self, object_id: str) -> bytes:
        absence = self.store.absence(object_id)
        return f"[{absence}]\n".encode() if absence else self.store.read(object_id)


def change_diffs(store: Store, receipt: Receipt) -> list[FileDiff]:
    if not (change := receipt.change) or store.absence(change.before) or store.absence(change.after):
        return []
    before, after = store.get(change.before, Tree), store.get(change.after, Tree)
    paths = before.changed_paths(after)
    old, new = (Tree({p: t.files[p] for p in paths[:MOST_DIFFED] if p in t.files}) for t in (before, after))
    return diff_trees(_ShownBlobs(store), old, new) + [
        FileDiff(
            path,
            "added" if path not in before.files else "changed" if path in after.files else "removed",
            0,
            0,
            f"Files a/{path} and b/{path} differ\n",
        )
        for path in paths[MOST_DIFFED:]
    ]
