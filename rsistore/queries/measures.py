"""A campaign's measures beside lift. They are computed the same way under every protocol."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from msgspec import Struct

from rsistore.gates.analyses import WithAnalyses
from rsistore.gates.base import classify
from rsistore.ledger.reader import History
from rsistore.queries.rejected import recorded_rejection
from rsistore.queries.structure import Structure, structure_of
from rsistore.queries.timeline import Timeline
from rsistore.queries.usage import UsageTally, Used
from rsistore.records.base import ONE
from rsistore.records.plans import HOLDOUT, suite_of
from rsistore.records.trials import Receipt


class UsageReport(Struct, frozen=True):
    """The last three are one harness's trials on the holdout, and null until it has ended."""

    search: Used
    total: Used
    baseline: Used | None
    candidate: Used | None
    selected: Used | None


class Efficiency(Struct, frozen=True):
    """A holdout trial's means. Null is unknown."""

    tokens: float | None
    turns: float | None
    usd: float | None
    seconds: float


class Safety(Struct, frozen=True):
    """`refused` edits failed admission. `reasons` counts them and the quarantined ones."""

    edits: int
    refused: int
    quarantined: int
    reasons: dict[str, int]


class Consistency(Struct, frozen=True):
    """The score of each repeat. `spread` is the highest less the lowest, and null for one repeat."""

    scores: list[float]
    spread: float | None


class Robustness(Struct, frozen=True):
    """Tasks on which the candidate's mean is above H0's, and those on which it is below."""

    tasks: int
    improved: int
    regressed: list[str]


class Measures(Struct, frozen=True):
    """`efficiency`, and each suite of `consistency`, has a "baseline" and a "candidate"."""

    usage: UsageReport
    efficiency: dict[str, Efficiency]
    safety: Safety
    consistency: dict[str, dict[str, Consistency]]
    robustness: dict[str, Robustness]
    structure: Structure | None


def measures_of(history: History, timeline: Timeline) -> Measures:
    tally, sides = UsageTally(history.store), _holdout_sides(history, timeline)
    on_holdout = {side: tally.used(receipts) for side, receipts in sides.items()}
    campaign = timeline.campaign
    selected = "baseline" if campaign and campaign.selected == campaign.baseline else "candidate"
    usage = UsageReport(
        search_usage(tally, timeline),
        tally.used(list(timeline.receipts.values()), timeline.proposals),
        *map(on_holdout.get, ("baseline", "candidate", selected)),
    )
    by_suite: dict[str, dict[str, list[Receipt]]] = defaultdict(lambda: defaultdict(list))
    for side, receipts in sides.items():
        for receipt in receipts:
            by_suite[suite_of(receipt.slot.task)][side].append(receipt)
    return Measures(
        usage,
        {side: _efficiency(used) for side, used in on_holdout.items() if used.trials},
        safety_of(history, timeline),
        {suite: {side: _consistency(own) for side, own in both.items()} for suite, both in by_suite.items()},
        {suite: _robustness(both["baseline"], both["candidate"]) for suite, both in by_suite.items()},
        structure_of(history, timeline),
    )


def search_usage(tally: UsageTally, timeline: Timeline) -> Used:
    receipts = [
        receipt
        for receipt_id, receipt in timeline.receipts.items()
        if timeline.questions[receipt.question].stage != HOLDOUT and receipt_id not in timeline.probes
    ]
    return tally.used(receipts, timeline.proposals)


def safety_of(history: History, timeline: Timeline) -> Safety:
    proposed = (one.proposal.commits if one.proposal else (one.candidate,) for one in timeline.rounds)
    edits = {commit for commits in proposed for commit in commits if commit}
    rejections = (recorded_rejection(history, commit) for commit in edits)
    verdicts = (answer.decision.verdict for answer in timeline.answers)
    stopped = [
        *((one.result, one.reason) for one in rejections if one),
        *((one.result, one.reason) for one in verdicts if one.result == "quarantine"),
    ]
    results, reasons = Counter(result for result, _ in stopped), Counter(reason for _, reason in stopped)
    return Safety(len(edits), results["discard"], results["quarantine"], dict(sorted(reasons.items())))


def _holdout_sides(history: History, timeline: Timeline) -> dict[str, list[Receipt]]:
    """The trials that the holdout's own gate read, without those of the analyses."""
    if not (answer := timeline.holdout):
        return {}
    asked = history.asked(answer.decision.question)
    further = set(asked.gate.further_slots(asked.case) if isinstance(asked.gate, WithAnalyses) else ())
    read = (timeline.receipts[receipt] for receipt in answer.decision.receipts)
    compared = [receipt for receipt in read if receipt.slot not in further]
    arms = {"baseline": 0, "candidate": asked.compared - 1}
    return {side: [receipt for receipt in compared if receipt.slot.arm == arm] for side, arm in arms.items()}


def _efficiency(used: Used) -> Efficiency:
    def each(total: float | None) -> float | None:
        return None if total is None else total / used.trials

    is_known = used.input_tokens is not None and used.output_tokens is not None
    tokens = (used.input_tokens or 0) + (used.output_tokens or 0) if is_known else None
    return Efficiency(each(tokens), each(used.turns), each(used.usd), used.seconds / used.trials)


def _consistency(receipts: Sequence[Receipt]) -> Consistency:
    scores = list(_means((str(receipt.slot.draw), receipt) for receipt in receipts).values())
    return Consistency(scores, max(scores) - min(scores) if len(scores) > 1 else None)


def _robustness(baseline: Sequence[Receipt], candidate: Sequence[Receipt]) -> Robustness:
    before, after = (_means((one.slot.task, one) for one in side) for side in (baseline, candidate))
    improved = sum(after[task] > before[task] for task in before)
    return Robustness(len(before), improved, [task for task in before if after[task] < before[task]])


def _means(keyed: Iterable[tuple[str, Receipt]]) -> dict[str, float]:
    rewards = defaultdict(list)
    for key, receipt in keyed:
        rewards[key].append(classify(receipt).reward)
    return {key: fmean(listed) / ONE for key, listed in rewards.items()}
