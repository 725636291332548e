"""What lies behind a decision: its evidence pair by pair, and the tasks on which the arms differed."""

from collections import defaultdict
from itertools import accumulate
from statistics import fmean
from typing import Literal, NamedTuple

from rsistore.gates.base import Curve, Outcome, pair_rewards
from rsistore.ledger.reader import History
from rsistore.queries.timeline import Timeline, TimelineDecision
from rsistore.records.base import ONE
from rsistore.records.trials import Receipt, Slot

Change = Literal["lost", "won", "tied", "unpaired"]


class EvidenceTrial(NamedTuple):
    id: str
    receipt: Receipt
    outcome: Outcome


class TaskResult(NamedTuple):
    """The arms' mean rewards on a task, and the pair of trials that shows their difference best."""

    name: str
    change: Change
    before: float | None
    after: float | None
    pairs: int
    trials: tuple[EvidenceTrial | None, EvidenceTrial]


class Evidence:
    """`reference` is the arm that the candidate was measured against, if there was one."""

    def __init__(self, history: History, timeline: Timeline, answer: TimelineDecision) -> None:
        self.answer = answer
        self._asked = history.asked(answer.decision.question)
        gate, arms = self._asked.gate, answer.question.arms
        self.reference = gate.reference_arm(self._asked.case) if answer.arm else None
        # By tree: a deterministic harness's receipt may come from a question in which it was another arm.
        self._before: dict[tuple[str, int], EvidenceTrial] = {}
        self._after: dict[tuple[str, int], EvidenceTrial] = {}
        for receipt_id in answer.decision.receipts:
            receipt = timeline.receipts.get(receipt_id) or history.store.get(receipt_id, Receipt)
            key = receipt.slot.task, receipt.slot.draw
            trial = EvidenceTrial(receipt_id, receipt, gate.classify(receipt))
            if receipt.tree == arms[answer.arm].tree:
                self._after[key] = trial
            elif self.reference is not None and receipt.tree == arms[self.reference].tree:
                self._before[key] = trial

    def tasks(self) -> list[TaskResult]:
        """The largest differences first."""
        by_task: dict[str, list[tuple[EvidenceTrial | None, EvidenceTrial]]] = defaultdict(list)
        for key, after in self._after.items():
            by_task[key[0]].append((self._before.get(key), after))
        results = [_task_result(name, pairs) for name, pairs in sorted(by_task.items())]
        return sorted(
            results, key=lambda task: -abs((task.after or 0) - task.before) if task.before is not None else 0
        )

    def curve(self) -> Curve | None:
        """The gate's own measure of the evidence, or else the candidate's running lead."""
        if own := self._asked.gate.curve(self._asked.case, self.answer.decision.verdict.figures, self._lead):
            return own
        pairs = (key for key in self._after if key in self._before)
        differences = [_difference(self._before[key], self._after[key]) for key in pairs]
        return Curve(list(accumulate(differences, initial=0.0))) if differences else None

    def _lead(self, slot: Slot) -> float | None:
        before, after = (trials.get((slot.task, slot.draw)) for trials in (self._before, self._after))
        return _difference(before, after) if before and after else None


def _difference(before: EvidenceTrial, after: EvidenceTrial) -> float:
    old, new = pair_rewards(before.outcome, after.outcome)
    return (new - old) / ONE


def _task_result(name: str, trials: list[tuple[EvidenceTrial | None, EvidenceTrial]]) -> TaskResult:
    pairs = [(before, after) for before, after in trials if before]
    if not pairs:
        mean = fmean(after.outcome.reward for _, after in trials) / ONE
        return TaskResult(name, "unpaired", None, mean, len(trials), trials[0])
    rewards = [pair_rewards(before.outcome, after.outcome) for before, after in pairs]
    old, new = (fmean(side) / ONE for side in zip(*rewards, strict=True))
    change: Change = "won" if new > old else "lost" if new < old else "tied"
    clearest = max(pairs, key=lambda pair: _difference(*pair) * (new - old))
    return TaskResult(name, change, old, new, len(pairs), clearest)
