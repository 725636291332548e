"""All that ledger entries reach. It is what `gc` keeps, and what a bundle or a remote holds."""

from collections.abc import Iterable, Iterator

from rsistore.errors import Damaged
from rsistore.ledger.reader import read_entry
from rsistore.records.base import Kind, short
from rsistore.records.catalog import RECORD_TYPES
from rsistore.records.events import AnyEvent, HoldoutOpened, Merged
from rsistore.records.plans import HOLDOUT, Plan
from rsistore.records.trials import Question
from rsistore.store.objects import Store


def reachable(store: Store, entry_ids: Iterable[str], seen: set[str] | None = None) -> Iterator[str]:
    """Each object or tombstone once, after all that it names. So an entry closes its group.

    What is in `seen` is passed over with all below it, and what is yielded joins `seen`.
    """
    seen = set() if seen is None else seen
    for entry_id in entry_ids:
        path = [(entry_id, links_of(store, entry_id))]
        while path:
            parent, links = path[-1]
            link = next((link for link in links if link and link not in seen), None)
            if link is None:
                seen.add(path.pop()[0])
                yield parent
            elif link in store:
                path.append((link, links_of(store, link)))
            else:
                raise Damaged("missing", f"{short(parent)} names {short(link)}, which is missing")


def links_of(store: Store, object_id: str) -> Iterator[str | None]:
    match kind := store.kind_of(object_id):
        case Kind.BLOB:
            return iter(())
        case Kind.ENTRY | None:
            return event_links(store, read_entry(store, object_id).event)
    return store.get(object_id, RECORD_TYPES[kind]).links()


def event_links(store: Store, event: AnyEvent) -> Iterator[str | None]:
    """A plan does not link its sealed tasks. The entry that opens them does."""
    yield from event.links()
    match event:
        case HoldoutOpened(sign_off=sign_off):
            yield from _sealed_tasks(store, sign_off.new)
        case Merged(questions=questions):
            for question in questions:
                yield from _sealed_tasks(store, question)


def _sealed_tasks(store: Store, question_id: str) -> Iterator[str | None]:
    question = store.get(question_id, Question)
    if question.stage == HOLDOUT:
        for task in store.get(question.plan, Plan).tasks("holdout"):
            yield from task.links()
