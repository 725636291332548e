"""The rule for a label: it is about a finished trial that may be shown. No other rule reads one."""

from rsistore.records.events import Labelled
from rsistore.records.trials import Receipt
from rsistore.rules.checks import expect
from rsistore.rules.questions import AskedQuestion
from rsistore.rules.state import Objects, State


def is_final(asked: AskedQuestion, receipt_id: str, receipt: Receipt) -> bool:
    """Whether the ledger has this receipt as its slot's result."""
    known = asked.slot_state(receipt.slot)
    return bool(known and known.filled and known.receipt == receipt_id)


def note_label(state: State, event: Labelled, objects: Objects) -> AskedQuestion:
    """Returns the question of the trial."""
    receipt = objects.get(event.receipt, Receipt)
    asked = AskedQuestion(state, objects, receipt.question)
    expect(is_final(asked, event.receipt, receipt), True, "a recorded result for the label")
    state.labels[event.receipt] = state.summary.entries - 1
    return asked
