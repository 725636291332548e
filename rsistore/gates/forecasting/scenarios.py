"""A policy's first rounds, played on simulated tasks."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rsistore.gates.base import Gate, Policy
from rsistore.gates.forecasting import worlds
from rsistore.gates.forecasting.simulation import SimulatedHarness, Simulation, task_refs
from rsistore.gates.forecasting.worlds import Chances
from rsistore.gates.power import LIFT
from rsistore.gates.registry import gate_of
from rsistore.records.settings import Split
from rsistore.records.trials import Verdict

ROUNDS = 10
_MOST_TASKS = 500


class World(NamedTuple):
    """An incumbent, and for each round one edit of either kind."""

    incumbent: Chances
    useless: list[Chances]
    useful: list[Chances]


class SimulatedRound(NamedTuple):
    kept: bool
    trials: int


class Scenario:
    """The tasks and edits that every policy meets.

    `trials` is what the budget leaves for comparisons, and `baseline` is H0's score if it is known.
    """

    def __init__(
        self,
        train: int,
        validation: int,
        trials: int | None = None,
        deterministic: bool = False,
        baseline: float | None = None,
    ) -> None:
        sizes: dict[Split, int] = {"train": train, "validation": validation}
        self.trials, self.deterministic, self.baseline = trials, deterministic, baseline
        self._sizes = {split: min(size, _MOST_TASKS) for split, size in sizes.items() if size}
        self.tasks = task_refs(sum(self._sizes.values()))
        unplaced = iter(self.tasks)
        self.splits = {split: list(islice(unplaced, size)) for split, size in self._sizes.items()}
        self.world = cache(self._world)

    def suits(self, policy: Policy) -> bool:
        stages = [stage for stage in policy.stages().values() if "holdout" not in stage.splits]
        has_tasks = all(split in self.splits for stage in stages for split in stage.splits)
        return policy.reads_only_scores and has_tasks

    def lowest(self, seed: int) -> Chances:
        """The incumbent that leaves a candidate the most room, for all that is known."""
        return np.zeros(len(self.tasks)) if self.baseline is None else self.world(seed).incumbent

    def _world(self, seed: int) -> World:
        rng = np.random.default_rng(seed)
        parts = [self._incumbent(rng, size) for size in self._sizes.values()]
        incumbent = np.concatenate(parts)

        def in_each_split(edit: Callable[[Chances], Chances]) -> Chances:
            return np.concatenate([edit(part) for part in parts])

        if self.deterministic:
            broad = narrow = in_each_split(lambda part: worlds.repaired(part, LIFT, to=1).round())
        else:
            broad = in_each_split(lambda part: worlds.shifted(part, LIFT))
            narrow = in_each_split(lambda part: worlds.repaired(part, LIFT))
        useless = [
            in_each_split(lambda part: worlds.reshuffled(rng, part)) if number % 2 else incumbent
            for number in range(ROUNDS)
        ]
        return World(incumbent, useless, [broad, narrow] * (ROUNDS // 2))

    def _incumbent(self, rng: np.random.Generator, size: int) -> Chances:
        chances = worlds.typical(rng, size)
        if self.deterministic:
            score = chances.mean() if self.baseline is None else self.baseline
            return rng.permutation(np.arange(size) < round(score * size)).astype(np.float64)
        if self.baseline is None:
            return chances
        return worlds.uncertain(worlds.shifted(chances, self.baseline - float(chances.mean())))


class SimulatedCampaign:
    """One simulated campaign, in which every edit is made to the same incumbent."""

    def __init__(self, policy: Policy, scenario: Scenario, incumbent: Chances, seed: int) -> None:
        self._policy, self._scenario = policy, scenario
        self._stages = {
            name: (_without_must_pass(gate_of(stage.gate)), stage.splits)
            for name, stage in policy.stages().items()
        }
        rng = np.random.default_rng([1, seed])
        self.simulation = Simulation(rng, scenario.tasks, scenario.deterministic)
        self._arms: list[SimulatedHarness] = [self.simulation.harness(incumbent)]
        policy.simulate_start(self._ask)
        self.start_trials = self.simulation.trials

    def round(self, candidate: Chances, *, forget: bool = False) -> SimulatedRound:
        simulation, budget = self.simulation, self._scenario.trials
        before, decisions = simulation.trials, len(simulation.decided)
        self._arms[1:] = [simulation.harness(candidate)]
        kept = self._policy.simulate_round(self._ask)
        if kept or forget:
            del simulation.decided[decisions:]
        trials = simulation.trials - before
        return SimulatedRound(kept and (budget is None or self.start_trials + trials <= budget), trials)

    def _ask(self, stage: str, arms: Sequence[int]) -> Verdict:
        gate, splits = self._stages[stage]
        tasks = [task for split, tasks in self._scenario.splits.items() if split in splits for task in tasks]
        return self.simulation.ask(gate, [self._arms[arm] for arm in arms], stage, tasks, quick=True)


def _without_must_pass(gate: Gate) -> Gate:
    """The user's tasks are not among the simulated ones."""
    return replace(gate, must_pass=()) if hasattr(gate, "must_pass") else gate
