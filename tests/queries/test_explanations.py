import pytest
from msgspec.structs import replace

from rsistore.queries.explanations import looks_deterministic
from rsistore.records.trials import Isolation, Receipt, Slot


def receipts(tasks, output_of, ending="exited"):
    """A pair for each of these tasks. `output_of` is given the arm and the draw."""
    slots = [Slot(arm, draw, str(task)) for draw, task in enumerate(tasks) for arm in (0, 1)]
    plain = Receipt("", "", slots[0], 0, "", "", 0, Isolation("process"), 0, 0, ending, reward=0)
    return [
        replace(plain, slot=slot, tree=str(slot.arm), output=str(output_of(slot.arm, slot.draw)))
        for slot in slots
    ]


@pytest.mark.parametrize(
    ("trials", "expected"),
    [
        (receipts([0] * 6, lambda arm, _: arm), True),
        (receipts([0] * 5, lambda arm, _: arm), False),
        (receipts([0] * 30, lambda _, draw: draw == 29), False),
        (receipts([0] * 30, lambda *_: None, "timeout"), False),
        (receipts(range(25), lambda _, draw: draw), True),
        (receipts(range(24), lambda _, draw: draw), False),
        (receipts(range(25), lambda arm, _: arm), False),
    ],
)
def test_a_harness_looks_deterministic_only_after_many_chances_to_differ(trials, expected):
    assert looks_deterministic(trials) == expected
