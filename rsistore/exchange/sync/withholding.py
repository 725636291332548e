"""Which blobs hold task content, outputs or trajectories."""

from collections.abc import Collection, Iterable, Iterator
from typing import Literal

from rsistore.ledger.reader import read_entry
from rsistore.records.base import Kind, Record
from rsistore.records.catalog import RECORD_TYPES
from rsistore.records.events import Entry, Labelled, Merged, Rejected
from rsistore.records.imports import ImportedJob
from rsistore.records.plans import Plan
from rsistore.records.proposals import Proposal
from rsistore.records.snapshots import Commit, Tree
from rsistore.records.trials import Receipt
from rsistore.store.objects import Store

Sort = Literal["tasks", "outputs", "feedback", "trajectories"]


def with_what_quotes(sorts: Collection[Sort]) -> list[Sort]:
    """A verifier's feedback and a trajectory quote both the task and the output."""
    implied: set[Sort] = {"feedback", "trajectories"} if {"tasks", "outputs"} & set(sorts) else set()
    return sorted({*sorts, *implied})


def blobs_to_withhold(
    store: Store, object_ids: Iterable[str], sorts: Collection[Sort]
) -> tuple[set[str], int]:
    """The blobs of those sorts, and how many more of them stay because they are also a harness's files."""
    chosen: set[str] = set()
    harness: set[str] = set()
    opened: set[str] = set()
    for object_id in object_ids if sorts else ():
        if (kind := store.kind_of(object_id)) not in (Kind.BLOB, Kind.TREE, None):
            entry = read_entry(store, object_id) if kind == Kind.ENTRY else None
            record = entry or store.get(object_id, RECORD_TYPES[kind])
            if isinstance(record, Commit):
                harness.update(_blobs(store, record.tree, set()))
            for sort, links in _content(record):
                if sort in sorts:
                    chosen.update(blob for link in links if link for blob in _blobs(store, link, opened))
    return chosen - harness, len(chosen & harness)


def _content(record: Record) -> Iterator[tuple[Sort, Iterable[str | None]]]:
    match record:
        case Plan():
            yield "tasks", (link for task in record.tasks() for link in task.links())
        case Receipt():
            yield "outputs", (record.output, record.stderr, record.files)
            if record.change:
                yield "tasks", (record.change.before,)
                yield "outputs", (record.change.after,)
            if record.environment:
                yield "outputs", (record.environment.state, record.environment.log)
            yield "feedback", (record.feedback,)
            yield "trajectories", (record.trajectory,)
        case Proposal():
            yield "trajectories", (record.prompt, record.reply, record.trajectory, record.reports)
        case ImportedJob():
            yield "trajectories", record.links()
        case Entry(event=Rejected(detail=detail)):
            yield "feedback", (detail,)
        case Entry(event=Labelled(note=note)):
            yield "feedback", (note,)
        case Entry(event=Merged(others=others)):
            yield "feedback", others


def _blobs(store: Store, link: str, opened: set[str]) -> Iterator[str]:
    """A tree in `opened` is passed over, since workspaces share most of their parts."""
    match store.kind_of(link):
        case Kind.TREE if link not in opened:
            opened.add(link)
            tree = store.get(link, Tree)
            yield from (file.blob for file in tree.files.values())
            for part in tree.parts or ():
                yield from _blobs(store, part, opened)
        case Kind.BLOB:
            yield link
