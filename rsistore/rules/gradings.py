"""Rule 5 within one slot: attempts are numbered in order, and a stored output is graded, never replaced."""

from operator import attrgetter

from rsistore.records.trials import Receipt
from rsistore.rules.checks import expect
from rsistore.rules.state import Objects, SlotState

# What the harness did. `files` is not among them, since a verifier may add to RSIS_OUTPUT.
_run_of = attrgetter(
    "attempt", "reuses", "seed", "isolation", "started_ms", "ending", "exit_code",
    "usage", "output", "stderr", "trajectory", "flags", "change", "environment"
)  # fmt: skip


def check_attempt(receipt: Receipt, before: SlotState | None, objects: Objects, what: str) -> None:
    """`before` is the state of the receipt's slot."""
    failed_before = 0
    if before and before.ungraded and receipt.ending != "closed":
        last = objects.get(before.receipt, Receipt)
        expect(receipt.grades or None, last.grades or before.receipt, f"{what} stored output")
        expect(_run_of(receipt), _run_of(last), f"{what} account of the harness's run")
        # Any other receipt would leave the slot open to a second run.
        expect(bool(receipt.ungraded) or _has_grade(receipt), True, f"{what} grade")
        failed_before = last.failed_gradings or 0
    else:
        attempts = before.attempts if before else 0
        expect((receipt.attempt, receipt.grades or None), (attempts, None), f"{what} attempt")
    failed = failed_before + bool(receipt.ungraded and receipt.faults)
    expect(receipt.failed_gradings or 0, failed, f"{what} count of failed gradings")


def _has_grade(receipt: Receipt) -> bool:
    return receipt.reward is not None and all(fault.source == "plumbing" for fault in receipt.faults)
