"""Reading a pack for `verify`: large blobs are expanded and hashed ahead, on other cores."""

from collections.abc import Iterator
from contextlib import closing

from msgspec import Struct

from rsistore.errors import Damaged
from rsistore.records.base import Kind
from rsistore.store import frames
from rsistore.store.objects import Store
from rsistore.store.parallel import in_order


class Checked(Struct, frozen=True):
    """A blob has been hashed, and has a `size` or a `fault`. A record is hashed when it is read."""

    span: frames.Span
    size: int = 0
    fault: Damaged | None = None


def checked_objects(store: Store) -> Iterator[Checked]:
    """Learn and yield the objects past the indexed end. Raises at the first broken frame."""

    def check(item: Checked | Damaged) -> Checked | Damaged:
        if isinstance(item, Damaged):
            return item
        span, fault = item.span, None
        if span.kind == Kind.BLOB and not span.absence:
            try:
                for _ in store.stream_at(span.start, span.id, span.kind):
                    pass
                return item
            except Damaged as damage:
                fault = damage
        try:
            return Checked(frames.read_span(store.fd, span.start), fault=fault)
        except Damaged as damage:
            return damage

    with closing(in_order(check, _declared(store), _work_in)) as results:
        for result in results:
            if isinstance(result, Damaged):
                raise result
            store.learn(result.span)
            yield result


def _declared(store: Store) -> Iterator[Checked | Damaged]:
    """What the headers alone say. Damage is yielded, since it must wait for what lies before it."""
    try:
        start, end = store.first_unindexed(), store.size
        while start < end:
            size = 0
            for header in frames.headers_of(store.fd, start):
                size += header.size
            yield Checked(frames.span_to(start, header), size)
            start = header.end
    except Damaged as damage:
        yield damage


def _work_in(item: Checked | Damaged) -> int:
    return item.size if isinstance(item, Checked) and item.span.kind == Kind.BLOB else 0
