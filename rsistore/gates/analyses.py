"""The further trials that declared analyses add to the holdout's one attempt."""

from typing import Literal

from rsistore.gates.base import INCUMBENT, Case, Gate, Need, Outcome, Steps
from rsistore.gates.presets.frontier import Frontier
from rsistore.gates.presets.repeats import SelfJudged, ThreeRepeat
from rsistore.gates.sweep import Sweep
from rsistore.records.plans import Plan
from rsistore.records.trials import Receipt, Slot

Usual = Literal["checkpoints", "finalists"]

_USUAL: dict[str, tuple[Usual, ...]] = {
    ThreeRepeat.name: ("checkpoints",),
    SelfJudged.name: ("checkpoints",),
    Frontier.name: ("finalists",),
}


def usual_analyses(plan: Plan) -> tuple[Usual, ...]:
    """Those that are part of the plan's protocol, and that `freeze` declares unless told not to."""
    return _USUAL.get(plan.protocol, ())


class Analysed(Gate, frozen=True):
    """The holdout's gate on its first `compared` arms, and then as many sweeps of each other arm.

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
