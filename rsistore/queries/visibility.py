"""What may be shown. The viewer, the report and the terminal all reach trials and their texts through here.

A holdout's trials are sealed until its last one has ended. A text may be gone from this copy of the store:
withheld from a bundle, redacted, or lost.
"""

from contextlib import suppress
from typing import NamedTuple

from rsistore.errors import Damaged, Refused
from rsistore.ledger.reader import History
from rsistore.records.trials import Question, Receipt
from rsistore.rules import protocol
from rsistore.store.objects import Store


def check_unsealed(history: History, question_id: str) -> None:
    protocol.check_visible(history.state, question_id, history.store.get(question_id, Question))


def is_sealed(history: History, question_id: str) -> bool:
    with suppress(Refused):
        check_unsealed(history, question_id)
        return False
    return True


def visible_receipt(history: History, receipt_id: str) -> Receipt:
    receipt = history.store.get(receipt_id, Receipt)
    check_unsealed(history, receipt.question)
    return receipt


class StoredBytes(NamedTuple):
    """`absent` says why there are none: withheld, redacted, lost or damaged."""

    data: bytes = b""
    absent: str | None = None

    @property
    def text(self) -> str:
        return f"[{self.absent}]" if self.absent else self.data.decode(errors="replace")


def stored_bytes(store: Store, blob: str | None) -> StoredBytes:
    """One damaged blob does not keep the rest of a page from being read."""
    if not blob:
        return StoredBytes()
    if absent := store.absence(blob):
        return StoredBytes(absent=absent)
    try:
        return StoredBytes(store.read(blob))
    except Damaged:
        return StoredBytes(absent="damaged")
