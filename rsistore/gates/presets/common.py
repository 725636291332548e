"""What the presets' gates share."""

from collections.abc import Iterable, Sequence

from rsistore.gates.base import Case, Outcome
from rsistore.records.trials import Decision, Question, Receipt

NO_ERROR_RATE = "the gate has no known error rate, so a KEEP may be noise"


def latest(case: Case, stage: str, trees: Sequence[str] = ()) -> tuple[Question, Decision] | None:
    """The campaign's last decision in a stage, among those whose first arms are these trees."""
    for question, decision in reversed(case.earlier()):
        if question.stage == stage and [arm.tree for arm in question.arms[: len(trees)]] == list(trees):
            return question, decision
    return None


def is_graded_again(receipt: Receipt) -> bool:
    """A stored output gets a second grading before a preset takes an outage as final."""
    return bool(receipt.ungraded) and (receipt.failed_gradings or 0) < 2


def evidence_fault(outcomes: Iterable[Outcome]) -> str | None:
    """Why these trials can support no KEEP, whatever their scores."""
    kinds = {outcome.kind for outcome in outcomes}
    if "plumbing" in kinds:
        return "plumbing"
    return "missing_evidence" if kinds & {"ineligible", "closed"} else None


def tokens_of(outcome: Outcome) -> int | None:
    """Input and output. Cached input is part of input."""
    usage = outcome.usage
    if usage is None or not usage.calls:
        return 0 if usage else None
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    return usage.input_tokens + usage.output_tokens
