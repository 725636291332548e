"""`rsis diff`: between two commits, or a commit and the work folder."""

import os

from msgspec import Struct

from rsistore.experiment.handle import Experiment
from rsistore.ledger.reader import History
from rsistore.ledger.revisions import resolve_commit, tree_of
from rsistore.records.snapshots import Commit, File, Tree
from rsistore.store.diffs import FileDiff, diff_trees
from rsistore.store.snapshots import hash_tree


class Changes(Struct, frozen=True):
    """`after` is null for the work folder."""

    before: str
    after: str | None
    files: list[FileDiff]


def between(history: History, before: str, after: str) -> Changes:
    old, new = resolve_commit(history, before), resolve_commit(history, after)
    return Changes(old, new, diff_trees(history.store, tree_of(history, old), tree_of(history, new)))


def since(experiment: Experiment, history: History, rev: str) -> Changes:
    commit, files = resolve_commit(history, rev), experiment.harness_files(experiment.config(), history)

    def read(name: str, file: File) -> bytes:
        path = files[name].path
        return os.fsencode(os.readlink(path)) if file.mode == "link" else path.read_bytes()

    work = hash_tree(files, history.store)
    return Changes(commit, None, diff_trees(history.store, tree_of(history, commit), work, read))


def made_by(history: History, commit: str) -> list[FileDiff]:
    parents = history.store.get(commit, Commit).parents
    before = tree_of(history, parents[0]) if parents else Tree({})
    return diff_trees(history.store, before, tree_of(history, commit))
