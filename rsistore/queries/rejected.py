"""Edits that were turned away before any trial. `log` reads this, so it loads no gate."""

from typing import Literal, NamedTuple

from rsistore.ledger.reader import History
from rsistore.records.events import Rejected


class Rejection(NamedTuple):
    """`detail` may name a validation task, so it is for the operator and never for a proposer."""

    result: Literal["discard", "quarantine"]
    reason: str
    detail: str

    @property
    def for_proposer(self) -> str:
        return "" if self.result == "quarantine" else self.detail


def recorded_rejection(history: History, commit: str) -> Rejection | None:
    if (seq := history.state.rejections.get(commit)) is None:
        return None
    event = history.entry(seq)[1].event
    assert isinstance(event, Rejected)
    return Rejection(event.result, event.reason, history.store.text(event.detail))
