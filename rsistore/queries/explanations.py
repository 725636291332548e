"""What a verdict's pairs show: the lift's interval, the kind of DISCARD, and what to do next."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from rsistore.experiment.results import DiscardKind, Judgement, SuiteTally, fall_past_margin
from rsistore.gates.base import Estimate, Outcome
from rsistore.gates.power import LIFT
from rsistore.queries.wording import SEE_LOST, paths_text
from rsistore.records.trials import Receipt, Slot, Verdict
from rsistore.rules.questions import AskedQuestion

_REPEATS_ALIKE, _PAIRS_ALIKE = 10, 25  # either makes a harness look deterministic
_SUITE_LEAD = 4  # wins over losses that make one suite worth a question of its own


def estimate_of(asked: AskedQuestion, verdict: Verdict | None) -> Estimate | None:
    def outcome_of(slot: Slot) -> Outcome | None:
        filled = asked.filled(slot)
        return asked.gate.classify(filled[1]) if filled else None

    return asked.gate.estimate(asked.case, verdict.figures if verdict else None, outcome_of)


def explained(judged: Judgement, estimate: Estimate, *, deterministic: bool, cap: object) -> Judgement:
    """`cap` is the gate's setting of that name, if it has one."""
    low, high = estimate.interval
    suites = {name: SuiteTally(*pairs) for name, pairs in sorted(estimate.suites.items())}
    judged = replace(judged, interval=(round(low, 9), round(high, 9)), suites=suites)
    if judged.reason == "suite_worse":
        judged = replace(judged, detail=paths_text([name for name, tally in suites.items() if tally.worse]))
    if not (finding := _finding(judged, high, deterministic)):
        return judged
    # A test that stopped short of its cap would stop there under a higher one too.
    raise_cap = "raise `gate.cap`" if judged.figures.get("pairs") == cap else ""
    more = "add tasks" if deterministic else raise_cap
    return replace(judged, finding=finding, next=_next_step(judged, finding, more))


def _finding(judged: Judgement, high: float, deterministic: bool) -> DiscardKind | None:
    if judged.reason not in ("futile", "cap", "not_as_good", "worse", "suite_worse"):
        return None
    if judged.reason in ("worse", "suite_worse") or high < 0:
        return "worse"
    if judged.reason == "not_as_good" or (deterministic and judged.figures["won"] > judged.figures["lost"]):
        return "too_few_trials"
    return "little_gain" if high < (2 * LIFT if judged.reason == "futile" else LIFT) else "too_few_trials"


def _next_step(judged: Judgement, finding: DiscardKind, more: str) -> str:
    if finding == "worse" or fall_past_margin(judged):
        return f"{SEE_LOST} with `rsis show {(judged.decision or '')[:7]}`"
    or_more = more and f"; or {more} in a new campaign"
    if judged.reason == "not_as_good":
        return f"a wider `--margin` needs fewer trials{or_more}"
    leads = {name: tally.won - tally.lost for name, tally in judged.suites.items()}
    if len(leads) > 1 and not judged.suite and max(leads.values()) >= _SUITE_LEAD:
        return f"ask `--suite {max(leads, key=leads.__getitem__)}`, where it did best, or `--no-worse`"
    if finding == "too_few_trials":
        return f'ask `--no-worse`, or keep it with `judge --accept "why"`{or_more}'
    return "if it was not meant to score higher, ask `--no-worse`"


def looks_deterministic(receipts: Sequence[Receipt]) -> bool:
    """No harness ever gave two outputs for one task, although it had many chances to."""
    own, shared = defaultdict[tuple[str, str], set[object]](set), defaultdict[str, set[object]](set)
    for receipt in receipts:
        if receipt.ending != "exited":
            return False
        result = receipt.output, receipt.change, receipt.state, receipt.reward
        own[receipt.tree, receipt.slot.task].add(result)
        shared[receipt.slot.task].add(result)
    if any(len(results) > 1 for results in own.values()):
        return False
    # Among many tasks none is drawn twice, but two harnesses that always agree are no less telling.
    always_agree = len(receipts) >= 2 * _PAIRS_ALIKE and all(len(results) == 1 for results in shared.values())
    return always_agree or len(receipts) - len(own) >= _REPEATS_ALIKE
