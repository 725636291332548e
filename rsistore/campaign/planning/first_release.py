"""A plan of the first release may pin litter, or a grader without some files that Git would take."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from rsistore.campaign.planning.planner import LivePlan
from rsistore.errors import BadInput
from rsistore.records.base import record_id
from rsistore.records.plans import Plan, TaskRef
from rsistore.records.settings import SPLITS
from rsistore.records.snapshots import File, Tree
from rsistore.store.folders import Found, find_files, is_litter
from rsistore.store.objects import Store
from rsistore.store.snapshots import hash_tree


def keep_pinned_trees(store: Store, pinned: Plan, live: LivePlan) -> None:
    """Give each folder that has not changed the id under which it was pinned."""
    renamed: dict[str, str] = {}

    def as_pinned(now: str | None, before: str | None) -> str | None:
        if now and before and now != before and (files := _unchanged(store, live, now, before)):
            live.trees[before], renamed[now] = files, before
            return before
        return now

    def tasks(refs: list[TaskRef]) -> Iterator[TaskRef]:
        for ref in refs:
            yield replace(ref, files=as_pinned(ref.files, folders.get(ref.content))) if ref.files else ref

    for name in pinned.suites.keys() & live.plan.suites.keys():
        before, suite = pinned.suites[name], live.plan.suites[name]
        folders = {ref.content: ref.files for ref in before.tasks()}
        splits = {split: tuple(tasks(suite.tasks(split))) for split in SPLITS}
        live.plan.suites[name] = replace(suite, grader=as_pinned(suite.grader, before.grader), **splits)
    for key in list(live.plan.images):
        role, _, tree = key.partition(":")
        if tree in renamed:
            live.plan.images[f"{role}:{renamed[tree]}"] = live.plan.images.pop(key)


def _unchanged(store: Store, live: LivePlan, now: str, before: str) -> dict[str, Found] | None:
    """The folder's files as the first release selects them, if they are the pinned ones but for litter."""
    path, selection = live.sources[now]
    selection = replace(selection, first_release=True)
    if before in store:
        files = find_files(path, replace(selection, skip_litter=True))
        return files if hash_tree(files).files == _without_litter(store.get(before, Tree)) else None
    # The tree of a sealed task is not stored yet, so only its id can be compared.
    with suppress(BadInput):
        if record_id(hash_tree(files := find_files(path, selection))) == before:
            return files
    return None


def _without_litter(tree: Tree) -> dict[str, File]:
    return {name: file for name, file in tree.files.items() if not is_litter(name)}
