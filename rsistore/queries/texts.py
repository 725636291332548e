"""Stored text on its way out: it may be gone from this copy of the store, and it may hold anything."""

import re
from typing import NamedTuple

import msgspec

from rsistore.queries.visibility import stored_bytes
from rsistore.records.plans import Task
from rsistore.store.objects import Store

# Controls, marks that turn the direction of text, and halves of surrogate pairs, which UTF-8 cannot hold.
_UNSEEN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """With every control character but the tab and the line break spelled out."""
    return _UNSEEN.sub(lambda found: repr(found[0])[1:-1], text.replace("\r\n", "\n"))


def shortened(text: str, most: int) -> str:
    """The beginning and the end, which is where an answer or an error usually is."""
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"


class TaskText(NamedTuple):
    """`absent` says why there is no text: withheld, redacted, lost, damaged or unreadable."""

    id: str | None = None
    input: str | None = None
    target: str | None = None
    absent: str | None = None


def task_text(store: Store, blob: str) -> TaskText:
    if (stored := stored_bytes(store, blob)).absent:
        return TaskText(absent=stored.absent)
    try:
        task = msgspec.json.decode(stored.data, type=Task)
    except (ValueError, msgspec.MsgspecError):
        return TaskText(absent="unreadable")
    as_it_is = task.target is None or isinstance(task.target, str)
    return TaskText(
        task.id, task.input, task.target if as_it_is else msgspec.json.encode(task.target).decode()
    )


def blob_text(store: Store, blob: str | None) -> str | None:
    """None if the blob is gone from this copy."""
    return None if blob and store.absence(blob) else store.text(blob)
