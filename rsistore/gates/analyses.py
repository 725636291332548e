"""The further trials that declared analyses add to the holdout's one attempt."""

from rsistore.gates.base import INCUMBENT, Case, Gate, Need, Outcome, Steps
from rsistore.gates.sweep import Sweep
from rsistore.records.trials import Receipt, Slot


class WithAnalyses(Gate, frozen=True):
    """Runs the holdout's gate on the first `compared` arms, then sweeps each other arm as often.

    That gate is shown no other arm, so no analysis can change its verdict.
    """

    gate: Gate
    compared: int
    control_sweeps: int = 0

    def classify(self, receipt: Receipt) -> Outcome:
        return self.gate.classify(receipt)

    def most_trials(self, case: Case) -> int:
        return self.gate.most_trials(self._own(case)) + len(self.further_slots(case))

    def steps(self, case: Case) -> Steps:
        verdict = yield from self.gate.steps(self._own(case))
        yield Need(self.further_slots(case))
        return verdict

    def sweeps(self, case: Case) -> int:
        """How often each arm runs each task."""
        return self.gate.most_trials(case._replace(arms=1)) // len(case.tasks)

    def further_slots(self, case: Case) -> list[Slot]:
        sweeps = self.sweeps(case)
        others = [slot for slot in Sweep(sweeps).slots(case) if slot.arm >= self.compared]
        draws = range(sweeps, sweeps + self.control_sweeps)
        return others + [Slot(INCUMBENT, draw, task.name) for draw in draws for task in case.tasks]

    def _own(self, case: Case) -> Case:
        return case._replace(arms=self.compared, trees=case.trees[: self.compared])
