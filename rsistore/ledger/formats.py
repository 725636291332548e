"""Which format an entry needs: 1 if the first release can decode it and all that it names, or else 2."""

from collections.abc import Iterable

from rsistore.ledger.reach import event_links
from rsistore.records import format_one
from rsistore.records.base import Kind, Record, encode
from rsistore.records.catalog import RECORD_TYPES
from rsistore.records.events import AnyEvent, HoldoutOpened, Merged
from rsistore.records.plans import Plan
from rsistore.records.snapshots import Commit
from rsistore.records.trials import Receipt
from rsistore.store.objects import Store

_PLAN = "format/"  # in the index, since a plan's answer takes a pass over its tasks


class FormatFinder:
    """Looks at each object once. What is missing is left for the rules to refuse."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, int] = {}

    def of_event(self, event: AnyEvent) -> int:
        if not format_one.fits(str(event.__struct_config__.tag), encode(event)):
            return 2
        named = self._of_links(event.links())
        if isinstance(event, HoldoutOpened | Merged) and all(link in self._store for link in event.links()):
            return max(named, self._of_tasks(set(event_links(self._store, event)) - set(event.links())))
        return named

    def of_record(self, record: Record, record_id: str, min_format: int = 1) -> int:
        self._known[record_id] = found = max(min_format, self._examine(record))
        return found

    def _examine(self, record: Record) -> int:
        if not format_one.fits(record.kind.label, encode(record)):
            return 2
        match record:
            case Commit():  # its parents have entries of their own
                return self._of_links([record.tree])
            case Plan():
                tasks = self._of_tasks(task.content for task in record.tasks(*record.open_splits()))
            case Receipt():
                tasks = self._of_tasks([record.task])
            case _:
                tasks = 1
        return max(tasks, self._of_links(record.links()))

    def _of_links(self, links: Iterable[str | None]) -> int:
        return max((self._known.get(link) or self._of_stored(link) for link in links if link), default=1)

    def _of_stored(self, object_id: str) -> int:
        store = self._store
        match kind := store.kind_of(object_id):
            case None | Kind.BLOB | Kind.ENTRY:
                return 1
            case Kind.TREE:  # it may be large, and names only blobs
                return self._of_bytes("tree", object_id, Kind.TREE)
            case Kind.PLAN:
                if not (noted := store.index.get(_PLAN + object_id)):
                    noted = bytes([self._examine(store.get(object_id, Plan))])
                    store.index.put(_PLAN + object_id, noted)
                return noted[0]
        return self.of_record(store.get(object_id, RECORD_TYPES[kind]), object_id)

    def _of_tasks(self, parts: Iterable[str | None]) -> int:
        """A task's content is a blob, which the release decodes as strictly as a record."""
        return max((self._known.get(part) or self._of_task(part) for part in parts if part), default=1)

    def _of_task(self, part: str) -> int:
        if self._store.kind_of(part) == Kind.BLOB and not self._store.absence(part):
            return self._of_bytes("task", part, Kind.BLOB)
        return self._of_stored(part)

    def _of_bytes(self, shape: str, object_id: str, kind: Kind) -> int:
        found = 1 if format_one.fits(shape, self._store.read(object_id, kind)) else 2
        self._known[object_id] = found
        return found
