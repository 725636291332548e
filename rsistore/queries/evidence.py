"""What lies behind a question: its evidence pair by pair, and the tasks on which the arms differed."""

from collections import defaultdict
from itertools import accumulate
from statistics import fmean
from typing import Literal, NamedTuple

from rsistore.gates.base import Curve, Outcome, pair_rewards
from rsistore.gates.betting.stored import AFRESH
from rsistore.ledger.reader import History
from rsistore.queries.explanations import estimate_of
from rsistore.queries.visibility import check_unsealed
from rsistore.records.base import DOLLAR, ONE
from rsistore.records.trials import FIRST_FRESH_DRAW, Decision, Receipt, Slot, Verdict
from rsistore.rules.questions import AskedQuestion

Change = Literal["lost", "won", "tied", "unpaired"]
_WON_OR_LOST: tuple[Change, ...] = ("won", "lost")


class EvidenceTrial(NamedTuple):
    id: str
    receipt: Receipt
    outcome: Outcome


TrialPair = tuple[EvidenceTrial | None, EvidenceTrial]


class TaskResult(NamedTuple):
    """The arms' mean rewards on a task. `trials` is the one of its `runs` that shows their difference best.

    `after` is None while no trial of the candidate has a result.
    """

    name: str
    change: Change
    before: float | None
    after: float | None
    pairs: int
    trials: TrialPair
    runs: list[TrialPair]


class Evidence:
    """The trials that a question's gate read, or all of them so far if it has no verdict.

    `arm` is the candidate's, and `reference` the arm that it was measured against, if there was one.
    """

    def __init__(self, history: History, question_id: str) -> None:
        check_unsealed(history, question_id)
        self.asked = asked = history.asked(question_id)
        self.decision_id = asked.decision_id
        decision = history.store.get(self.decision_id, Decision) if self.decision_id else None
        self.verdict = decision.verdict if decision else None
        self.arm = candidate_arm(self.verdict, asked.compared)
        self.reference = asked.gate.reference_arm(asked.case) if self.arm else None
        listed = decision.receipts if decision else None
        trials = (
            [_trial(history, asked, one) for one in listed] if listed is not None else _so_far(history, asked)
        )
        self.done = sum(trial.outcome.fills_slot for trial in trials)
        usages = (usage for one in trials for usage in one.receipt.usages)
        costs = [usage.nano_usd for usage in usages if usage.calls]
        self.usd = sum(cost or 0 for cost in costs) / DOLLAR if costs and None not in costs else None
        self._before: dict[tuple[str, int], EvidenceTrial] = {}
        self._after: dict[tuple[str, int], EvidenceTrial] = {}
        for trial in trials:
            key = self._pair_of(trial.receipt.slot)
            if self._is_of(self.arm, trial.receipt):
                self._after[key] = trial
            elif self.reference is not None and self._is_of(self.reference, trial.receipt):
                self._before[key] = trial

    @property
    def commits(self) -> tuple[str | None, str]:
        """The reference's and the candidate's."""
        arms = self.asked.question.arms
        return None if self.reference is None else arms[self.reference].commit, arms[self.arm].commit

    def tasks(self) -> list[TaskResult]:
        """The largest differences first."""
        by_task: dict[str, list[TrialPair]] = defaultdict(list)
        for key, after in self._after.items():
            by_task[key[0]].append((self._before.get(key), after))
        # A gate that compares with earlier trials has no pairs, but may name the tasks won and lost.
        named = self.verdict.tasks if self.verdict else {}
        said: dict[str, Change] = {name: way for way in _WON_OR_LOST for name in named.get(way, ())}
        results = [_task_result(name, runs, said.get(name)) for name, runs in sorted(by_task.items())]
        return sorted(
            results, key=lambda task: -abs((task.after or 0) - task.before) if task.before is not None else 0
        )

    def curve(self) -> Curve | None:
        """The gate's own measure of the evidence, or else the candidate's running lead."""
        asked = self.asked
        so_far = self.verdict or estimate_of(asked, None)
        if so_far and (own := asked.gate.curve(asked.case, so_far.figures, self._lead)):
            return own
        leads = [self._lead(trial.receipt.slot) for trial in self._after.values()]
        differences = [lead for lead in leads if lead is not None]
        return Curve(list(accumulate(differences, initial=0.0))) if differences else None

    def _pair_of(self, slot: Slot) -> tuple[str, int]:
        """Where stored trials failed their check, each fresh one takes the place of its stored one."""
        is_afresh = self.verdict and AFRESH in self.verdict.figures
        return slot.task, slot.draw % FIRST_FRESH_DRAW if is_afresh else slot.draw

    def _is_of(self, arm: int, receipt: Receipt) -> bool:
        """A deterministic harness's receipt may come from a question in which it was another arm."""
        if self.asked.plan.harness.deterministic:
            return receipt.tree == self.asked.question.arms[arm].tree
        return receipt.slot.arm == arm

    def _lead(self, slot: Slot) -> float | None:
        before, after = (trials.get(self._pair_of(slot)) for trials in (self._before, self._after))
        return _difference(before, after) if before and after and _have_results(before, after) else None


def candidate_arm(verdict: Verdict | None, compared: int) -> int:
    """The arm that stands for "the candidate" where there are several."""
    return (verdict.winner if verdict else 0) or min(1, compared - 1)


def trials_done(history: History, asked: AskedQuestion) -> int:
    """A count is all that may be known of a sealed question."""
    return sum(trial.outcome.fills_slot for trial in _so_far(history, asked))


def _trial(history: History, asked: AskedQuestion, receipt_id: str) -> EvidenceTrial:
    receipt = history.store.get(receipt_id, Receipt)
    return EvidenceTrial(receipt_id, receipt, asked.gate.classify(receipt))


def _so_far(history: History, asked: AskedQuestion) -> list[EvidenceTrial]:
    """The latest attempt at each slot, in the order in which they began."""
    found = {known.receipt for known in asked.slot_states()}
    trials = (_trial(history, asked, receipt_id) for receipt_id in found)
    own = (trial for trial in trials if trial.receipt.slot.task in asked.tasks)
    return sorted(own, key=lambda trial: (trial.receipt.started_ms, trial.receipt.slot.draw, trial.id))


def _have_results(*trials: EvidenceTrial) -> bool:
    return all(trial.outcome.fills_slot for trial in trials)


def _difference(before: EvidenceTrial, after: EvidenceTrial) -> float:
    old, new = pair_rewards(before.outcome, after.outcome)
    return (new - old) / ONE


def _task_result(name: str, runs: list[TrialPair], said: Change | None) -> TaskResult:
    pairs = [(before, after) for before, after in runs if before and _have_results(before, after)]
    if not pairs:
        finished = [run for run in runs if _have_results(run[1])]
        mean = fmean(after.outcome.reward for _, after in finished) / ONE if finished else None
        worst = min(finished or runs, key=lambda run: run[1].outcome.reward)
        return TaskResult(name, said or "unpaired", None, mean, len(runs), worst, runs)
    rewards = [pair_rewards(before.outcome, after.outcome) for before, after in pairs]
    old, new = (fmean(side) / ONE for side in zip(*rewards, strict=True))
    change: Change = "won" if new > old else "lost" if new < old else "tied"
    clearest = max(pairs, key=lambda pair: _difference(*pair) * (new - old))
    return TaskResult(name, change, old, new, len(pairs), clearest, runs)
