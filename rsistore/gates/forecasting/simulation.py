"""A campaign without a store or a sandbox: real gates, fed with trials that are drawn by chance."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rsistore.gates.base import Case, Estimate, Gate, Outcome
from rsistore.gates.forecasting.worlds import Chances
from rsistore.records.base import ONE
from rsistore.records.claims import Claim
from rsistore.records.plans import JUDGE, TaskRef
from rsistore.records.trials import Arm, Decision, Question, Slot, Verdict

_FAILED, _PASSED = Outcome("scored", 0), Outcome("scored", ONE)


class SimulatedHarness(NamedTuple):
    tree: str
    chances: Chances


def task_refs(count: int, suite: str = "tasks") -> list[TaskRef]:
    names = [f"{suite}/{number:06d}" for number in range(count)]
    return [TaskRef(name, name, name) for name in names]


class Simulation:
    """`trials` counts what a real campaign would run one at a time: a filled slot costs nothing more."""

    def __init__(self, rng: np.random.Generator, tasks: Sequence[TaskRef], deterministic: bool = False):
        self._tasks, self._deterministic = tasks, deterministic
        self._positions = {task.name: position for position, task in enumerate(tasks)}
        self._seed, self._uniforms = rng.bytes(8).hex(), _uniforms(rng)
        self._read: dict[str, dict[Slot, Outcome]] = {}
        self._first_runs: dict[tuple[str, str], Outcome] = {}
        self._harnesses = 0
        self.decided: list[tuple[Question, Decision]] = []
        self.trials = self.slots_read = 0

    def harness(self, chances: Chances) -> SimulatedHarness:
        self._harnesses += 1
        return SimulatedHarness(str(self._harnesses), chances)

    def ask(
        self,
        gate: Gate,
        arms: Sequence[SimulatedHarness],
        stage: str = JUDGE,
        tasks: Sequence[TaskRef] | None = None,
        quick: bool = False,
        claim: Claim | None = None,
        stored: Mapping[Slot, Outcome] | None = None,
    ) -> Verdict:
        """With `quick`, a gate may use its `simulate`, which keeps no trials. `stored` ones are free."""
        question, tasks = self._question(stage, arms), tasks or self._tasks
        quick = quick and not self._deterministic
        if quick and (verdict := gate.simulate(question.number, self._differences(arms, tasks))):
            return self._decide(question, verdict)
        case = self._case = Case(
            question.seed,
            tasks,
            len(arms),
            self._deterministic,
            earlier=lambda: self.decided,
            trials_of=lambda decision: self._read[decision.question].items(),
            number=question.number,
            trees=[arm.tree for arm in arms],
            claim=claim,
            stored_incumbent=stored is not None,
        )
        read = self._read[question.seed]
        read.update(stored or {})
        steps = gate.steps(case)
        try:
            need = next(steps)
            while True:
                outcomes = [
                    read.get(slot) or read.setdefault(slot, self.trial(arms[slot.arm], slot))
                    for slot in need.slots
                ]
                self.slots_read += len(outcomes)
                need = steps.send(outcomes)
        except StopIteration as done:
            return self._decide(question, done.value)

    def estimate(self, gate: Gate) -> Estimate | None:
        """What the last question's pairs show. It must not have been `quick`."""
        return gate.estimate(self._case, self.decided[-1][1].verdict.figures, self._read[self._case.seed].get)

    def _differences(self, arms: Sequence[SimulatedHarness], tasks: Sequence[TaskRef]) -> Iterator[int]:
        """The candidate's reward less the incumbent's, in one random pair after another."""
        positions, uniform = [self._positions[task.name] for task in tasks], self._uniforms.__next__
        before, after = (arm.chances[positions].tolist() for arm in arms)
        while True:
            task = int(uniform() * len(tasks))
            self.trials += 2
            yield (uniform() < after[task]) - (uniform() < before[task])

    def _question(self, stage: str, arms: Sequence[SimulatedHarness]) -> Question:
        number = 1 + sum(question.stage == stage for question, _ in self.decided)
        seed = f"{self._seed}/{len(self._read)}"
        self._read[seed] = {}
        return Question("", 1, stage, number, tuple(Arm(arm.tree, arm.tree) for arm in arms), seed)

    def _decide(self, question: Question, verdict: Verdict) -> Verdict:
        self.decided.append((question, Decision(question.seed, verdict, ())))
        return verdict

    def trial(self, harness: SimulatedHarness, slot: Slot) -> Outcome:
        shared = self._deterministic and slot.draw == 0
        if shared and (known := self._first_runs.get((harness.tree, slot.task))):
            return known
        self.trials += 1
        passed = next(self._uniforms) < harness.chances.item(self._positions[slot.task])
        outcome = _PASSED if passed else _FAILED
        if shared:
            self._first_runs[harness.tree, slot.task] = outcome
        return outcome


def _uniforms(rng: np.random.Generator) -> Iterator[float]:
    while True:
        yield from rng.random(256).tolist()
