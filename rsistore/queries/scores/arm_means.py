"""What a trial of each of two harnesses took and measured, on average."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from rsistore.experiment.means import ArmMeans
from rsistore.ledger.reader import History
from rsistore.queries.evidence import candidate_arm
from rsistore.queries.trials import metrics_of
from rsistore.records.base import DOLLAR
from rsistore.records.plans import suite_of
from rsistore.records.trials import Decision, Receipt, Usage


def means_in(history: History, decision: Decision, suite: str | None = None) -> list[ArmMeans]:
    """The reference's and the candidate's, or one harness's if it ran alone."""
    asked = history.asked(decision.question)
    receipts = (history.store.get(receipt, Receipt) for receipt in decision.receipts)
    candidate = candidate_arm(decision.verdict, asked.compared)
    trees = [asked.question.arms[arm].tree for arm in (asked.gate.reference_arm(asked.case), candidate)]
    return _paired_means((one for one in receipts if suite in (None, suite_of(one.slot.task))), trees)


def _paired_means(receipts: Iterable[Receipt], trees: Sequence[str]) -> list[ArmMeans]:
    """By tree, over the trials that have a partner in each of the others. Empty if there is none."""
    pairs: dict[tuple[str, int], dict[str, Receipt]] = defaultdict(dict)
    for receipt in receipts:
        if receipt.ending != "closed":
            pairs[receipt.slot.task, receipt.slot.draw][receipt.tree] = receipt
    whole = [pair for pair in pairs.values() if pair.keys() >= set(trees)]
    return [_means([pair[tree] for pair in whole]) for tree in dict.fromkeys(trees)] if whole else []


def _means(receipts: Sequence[Receipt]) -> ArmMeans:
    called = [receipt.usage for receipt in receipts if receipt.usage and receipt.usage.calls]
    is_metered = any(receipt.usage for receipt in receipts)

    def mean(counts: list[int | None], unit: int = 1) -> float | None:
        is_known = is_metered and None not in counts
        return sum(count or 0 for count in counts) / (len(receipts) * unit) if is_known else None

    metrics = defaultdict(list)
    for receipt in receipts:
        for name, number in metrics_of(receipt).items():
            metrics[name].append(number)
    return ArmMeans(
        len(receipts),
        mean([usage.nano_usd for usage in called], DOLLAR),
        mean(list(map(_tokens, called))),
        fmean(receipt.elapsed_ms for receipt in receipts) / 1000,
        {name: fmean(numbers) for name, numbers in sorted(metrics.items())},
    )


def _tokens(usage: Usage) -> int | None:
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    return usage.input_tokens + usage.output_tokens
